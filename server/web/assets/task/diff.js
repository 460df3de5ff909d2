// The round's change, file by file. Lines are drawn only as they are asked for, so a large diff opens at once.

import { artefactText } from "../api/calls.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { diffstat } from "../ui/status.js";
import { badge, button, empty } from "../ui/widgets.js";

/** @typedef {{kind: string, text: string, before?: number, after?: number}} Line */
/** @typedef {{path: string, note: string, lines: Line[], insertions: number, deletions: number}} FileDiff */

const LINES_AT_ONCE = 1500;

/** The path of "diff --git a/PATH b/PATH". A renamed file's path comes from its "rename to" line. */
function pathOf(/** @type {string} */ header) {
  const both = header.slice("diff --git ".length);
  return unquote(both.slice((both.length + 1) / 2)).slice(2);
}

/** Git quotes an unusual path, with its bytes in octal. */
function unquote(/** @type {string} */ path) {
  if (!path.startsWith('"')) return path;
  const bytes = path
    .slice(1, -1)
    .replace(/\\([0-7]{3}|["\\])/g, (_, code) =>
      code.length > 1 ? String.fromCharCode(Number.parseInt(code, 8)) : code,
    );
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}

/** Makes bidirectional control characters visible, since they could make code read differently from how it runs. */
const unmasked = (/** @type {string} */ text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `<U+${mark.charCodeAt(0).toString(16).toUpperCase()}>`);

/** @param {string} diff */
function parse(diff) {
  /** @type {FileDiff[]} */
  const files = [];
  let [before, after] = [0, 0];
  for (const text of diff.split("\n")) {
    const file = files.at(-1);
    if (text.startsWith("diff --git ")) {
      files.push({ path: pathOf(text), note: "", lines: [], insertions: 0, deletions: 0 });
    } else if (!file || !text) {
    } else if (/^(@@ |Binary files |\\ |\[cut: |(old|new) mode )/.test(text)) {
      const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
      if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
      const cut = /^\[cut: \+(\d+) -(\d+) lines]$/.exec(text);
      if (cut) [file.insertions, file.deletions] = [Number(cut[1]), Number(cut[2])];
      file.lines.push({ kind: "hunk", text });
    } else if (text.startsWith("rename from ")) {
      file.note = `renamed from ${unquote(text.slice("rename from ".length))}`;
    } else if (text.startsWith("rename to ")) {
      file.path = unquote(text.slice("rename to ".length));
    } else if (!file.lines.some((line) => line.text.startsWith("@@"))) {
      file.note ||= /^(new|deleted) file/.exec(text)?.[1] ?? "";
    } else if (text.startsWith("+")) {
      file.insertions++;
      file.lines.push({ kind: "added", text, after: after++ });
    } else if (text.startsWith("-")) {
      file.deletions++;
      file.lines.push({ kind: "removed", text, before: before++ });
    } else {
      file.lines.push({ kind: "", text, before: before++, after: after++ });
    }
  }
  return files;
}

/** @type {(file: FileDiff, change: Change | undefined, open: boolean) => HTMLElement} */
function fileView(file, change, open) {
  const lines = h("div", "lines");
  const more = h(
    "div",
    { class: "more", hidden: true },
    button("Show more lines", () => extend(), "plain"),
  );
  function extend() {
    const next = file.lines.slice(lines.childElementCount, lines.childElementCount + LINES_AT_ONCE);
    lines.append(
      ...next.map(({ kind, text, before, after }) =>
        h("div", kind, h("i", {}, before), h("i", {}, after), h("span", {}, unmasked(text))),
      ),
    );
    more.hidden = lines.childElementCount === file.lines.length;
  }
  const summary = h(
    "summary",
    {},
    h("span", "mono", file.path),
    file.note && badge("quiet", file.note),
    change?.protectedFiles.includes(file.path) && badge("bad", "protected"),
    change?.editedTests.includes(file.path) && badge("warn", "edits a test"),
    change?.unplannedFiles.includes(file.path) && badge("warn", "not in the plan"),
    diffstat(file),
  );
  return h(
    "details",
    { class: "file", open, ontoggle: () => lines.childElementCount || extend() },
    summary,
    lines,
    more,
  );
}

/** @type {import("./page.js").Tab} */
export function diffTab(panel) {
  /** @type {string | undefined} */
  let shown;
  return async ({ change, ...task }) => {
    if ((change?.commit ?? "") === shown) return;
    const diff = (await artefactText(task, "change.diff")) ?? "";
    shown = change?.commit ?? "";
    let budget = LINES_AT_ONCE;
    const files = parse(diff).map((file) => {
      const open = budget > 0;
      budget -= file.lines.length;
      return fileView(file, change, open);
    });
    if (!files.length || !change) {
      return panel.replaceChildren(
        empty("No change yet", "The diff appears here when the implement phase has made a commit."),
      );
    }
    const summary = `${count(change.filesChanged, "file")} changed against ${task.base}, at ${change.commit.slice(0, 10)}`;
    const cut =
      /^\[cut: /m.test(diff) &&
      h("p", "notice warn", "The diff is too large to show whole. Read the rest on the branch.");
    panel.replaceChildren(h("div", "stack tight", h("p", "muted", summary), cut, files));
  };
}
