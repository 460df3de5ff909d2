// The common part of Markdown, as elements. HTML and images stay text, so a plan can run and fetch nothing.

import { h } from "./dom.js";
import { outsideLink } from "./widgets.js";

/** @import { Child } from "./dom.js" */

// Every repetition in these patterns is bounded, so that a text full of opening marks takes linear time.
const SPAN = /(`[^`\n]{1,500}`|\*\*[^*\n]{1,500}\*\*|(?<!!)\[[^[\]\n]{1,200}\]\(https?:[^\s)]{1,500}\))/;
const ITEM = /^( {0,12})([-*+]|\d{1,9}[.)]) /;
const HEADING = /^#{1,6} /;
const FENCE = /^ {0,12}```/;

/** @type {(text: string) => Child} */
export function inline(text) {
  return text.split(SPAN).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    if (part.startsWith("*")) return h("strong", {}, inline(part.slice(2, -2)));
    const middle = part.indexOf("](");
    return outsideLink(part.slice(middle + 2, -1), part.slice(1, middle));
  });
}

/** @type {(line: string) => Child} */
function item(line) {
  const [mark = "", indent = "", bullet = ""] = ITEM.exec(line) ?? [];
  const attributes = { style: `margin-left: ${indent.length / 2}em`, "data-mark": /\d/.test(bullet) ? bullet : "•" };
  return h("li", attributes, inline(line.slice(mark.length)));
}

/** @param {string} text */
export function markdown(text) {
  const lines = text.split(/\r?\n/);
  let at = 0;
  /** @param {(line: string) => boolean} holds */
  const takeWhile = (holds) => {
    const start = at;
    while (at < lines.length && holds(lines[at])) at++;
    return lines.slice(start, at);
  };
  /** @param {string} line */
  const isPlain = (line) => line.trim() !== "" && ![ITEM, HEADING, FENCE, /^\|/].some((mark) => mark.test(line));
  const blocks = [];
  while (at < lines.length) {
    const line = lines[at++];
    if (FENCE.test(line)) {
      blocks.push(h("pre", {}, takeWhile((next) => !FENCE.test(next)).join("\n")));
      at++;
    } else if (HEADING.test(line)) {
      blocks.push(h("h3", {}, inline(line.replace(HEADING, ""))));
    } else if (line.startsWith("|")) {
      blocks.push(h("pre", {}, [line, ...takeWhile((next) => next.startsWith("|"))].join("\n")));
    } else if (ITEM.test(line)) {
      const items = [line, ...takeWhile((next) => ITEM.test(next) || isPlain(next))];
      blocks.push(
        h(
          "ul",
          {},
          items
            .map((next) => (ITEM.test(next) ? `\n${next}` : next))
            .join(" ")
            .split("\n")
            .slice(1)
            .map(item),
        ),
      );
    } else if (line.trim()) {
      blocks.push(h("p", {}, inline([line, ...takeWhile(isPlain)].join("\n"))));
    }
  }
  return h("div", "prose", blocks);
}
