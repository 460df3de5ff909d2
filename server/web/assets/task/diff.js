// The diff tab: the evidence, then the round's change or only its latest revision.

import { artefactText } from "../api/calls.js";
import { h, render } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { withMarkdown } from "../ui/markdown.js";
import { empty, notice } from "../ui/widgets.js";
import { fileView } from "./diff-file.js";
import { parseDiff } from "./diff-parse.js";
import { evidenceCard } from "./evidence.js";
import { fileTree } from "./file-tree.js";

const WIDE = "(width >= 1000px)";
const short = (/** @type {string} */ commit) => commit.slice(0, 10);

/** @param {AbortSignal} signal */
export function nearness(signal) {
  /** @type {WeakMap<Element, () => void>} */
  const waiting = new WeakMap();
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        waiting.get(target)?.();
      }
    },
    { rootMargin: "600px" },
  );
  signal.addEventListener("abort", () => observer.disconnect());
  /** @type {import("./diff-file.js").View["whenNear"]} */
  return (element, draw) => {
    waiting.set(element, draw);
    observer.observe(element);
  };
}

/** @type {import("./page.js").Tab} */
export function diffTab(panel, signal, comments) {
  const [evidence, extent, body] = [h("div"), h("p", "muted"), h("div", "stack tight")];
  const [recent, split] = [0, 1].map(() => h("input", { type: "checkbox" }));
  const recentChoice = h("label", "choice", recent, "Only since the last revision");
  const tools = h("div", "tools diff-tools", extent, recentChoice, h("label", "choice sides", split, "Side by side"));
  split.checked = localStorage.getItem("sides") === "2";
  tools.hidden = true;
  panel.append(evidence, tools, body);
  /** @type {Task} */
  let task;
  let [shown, drawing] = ["", new AbortController()];

  const wanted = () => `${task.change?.commit} ${recent.checked} ${split.checked} ${comments.isOpen}`;

  async function draw() {
    const { change, base } = task;
    recentChoice.hidden = !change?.revisionStart;
    if (recentChoice.hidden) recent.checked = false;
    const version = wanted();
    if (version === shown) return;
    const diff = (await artefactText(task, recent.checked ? "revision.diff" : "change.diff")) ?? "";
    if (version !== wanted() || version === shown) return;
    [shown, tools.hidden] = [version, !change];
    drawing.abort();
    drawing = new AbortController();
    if (!change) {
      return body.replaceChildren(empty("No change yet", "The diff appears here when implement has made a commit."));
    }
    const files = parseDiff(diff);
    const from = recent.checked ? short(change.revisionStart) : base;
    const total = recent.checked ? files.length : change.filesChanged;
    render(extent, `${count(total, "file")} changed from ${from} to ${short(change.commit)}`);
    const whenNear = nearness(AbortSignal.any([signal, drawing.signal]));
    const view = { change, from, isSplit: split.checked && matchMedia(WIDE).matches, comments, whenNear };
    const views = new Map(files.map((file) => [file, fileView(file, view)]));
    const tree = fileTree(files, (file) => {
      views.get(file)?.setAttribute("open", "");
      views.get(file)?.scrollIntoView();
      views.get(file)?.querySelector("summary")?.focus({ preventScroll: true });
    });
    const folded = h("details", { open: matchMedia(WIDE).matches }, h("summary", {}, "Files"), tree);
    const isCut = /^\[cut: /m.test(diff);
    body.replaceChildren(
      isCut ? notice("warn", "The diff is too large to show whole. Read the rest on the branch.") : "",
      h(
        "div",
        "review",
        h("nav", { class: "tree", "aria-label": "Files" }, folded),
        h("div", "stack tight", [...views.values()]),
      ),
    );
  }

  const redraw = () =>
    draw().catch((error) => {
      shown = "";
      body.replaceChildren(notice("bad", error.message));
    });
  recent.onchange = redraw;
  split.onchange = () => {
    localStorage.setItem("sides", split.checked ? "2" : "1");
    redraw();
  };
  return async (newest) => {
    task = newest;
    const [card] = await Promise.all([withMarkdown(() => evidenceCard(newest)), draw()]);
    render(evidence, card);
    evidence.hidden = !card;
  };
}
