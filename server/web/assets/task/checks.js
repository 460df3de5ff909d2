// The evidence: what the project's checks said, and the review of each criterion.

import { artefact } from "../api/calls.js";
import { h, render } from "../ui/dom.js";
import { capital, duration, remark } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { inline } from "../ui/markdown.js";
import { isUnverified } from "../ui/status.js";
import { card, empty } from "../ui/widgets.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { IconName } from "../ui/icons.js" */

/** @type {Record<string, [tone: string, mark: IconName]>} */
const MARKS = {
  passed: ["good", "check"],
  failed: ["bad", "cross"],
  flaky: ["warn", "alert"],
  skipped: ["quiet", "cancelled"],
};

/** @type {(status: string, label: string, ...content: Child[]) => HTMLElement} */
function item(status, label, ...content) {
  const [tone, mark] = MARKS[status];
  return h(
    "li",
    {},
    h("span", { class: `mark ${tone}`, role: "img", title: label }, icon(mark)),
    h("div", {}, content),
  );
}

/** @type {(name: string, checks: Checks, task: Task) => HTMLElement} */
function checksCard(name, { commit, checks }, task) {
  const items = checks.map(({ command, status, seconds, output, fails_on_base }) => {
    const note = `${capital(status)} in ${duration(seconds)}${fails_on_base ? ". It fails on the base too." : ""}`;
    return item(
      status,
      status,
      h("span", "mono", command),
      h("small", {}, status === "skipped" ? "Skipped" : note),
      output && h("pre", {}, output),
    );
  });
  const isOld = commit !== task.change?.commit && h("p", "notice warn", "These ran on an earlier commit.");
  return card(`${name} of ${commit.slice(0, 10)}`, isOld, h("ul", "list", items));
}

/** @type {(name: string, review: Review) => HTMLElement} */
function reviewCard(name, { criteria, findings }) {
  const judged = (criteria ?? []).map(({ criterion, met, evidence }) =>
    item(met ? "passed" : "failed", met ? "met" : "not met", inline(criterion), h("small", {}, inline(evidence))),
  );
  const found = (findings ?? []).map((finding) => item("flaky", "finding", inline(remark(finding))));
  const met = criteria?.filter((criterion) => criterion.met).length ?? 0;
  return card(`${name}: ${met} of ${judged.length} criteria met`, h("ul", "list", judged, found));
}

/** @type {import("./page.js").Tab} */
export const checksTab = (panel) => async (task) => {
  // A project's own phases leave files beside checks.json and review.json.
  const names = task.artefacts.flatMap((path) => /^review\/(.*)\.json$/.exec(path)?.[1] ?? []);
  const evidence = names.map(async (name) => {
    const found = await artefact(task, `review/${name}.json`);
    return (
      found &&
      ("verdict" in found
        ? reviewCard(capital(name), found)
        : found.checks.length > 0 && checksCard(capital(name), found, task))
    );
  });
  const cards = [
    isUnverified(task) &&
      h("p", "notice warn", inline("No check applies to this change. Set `checks` in the project's `drover.toml`.")),
    ...(await Promise.all(evidence)),
  ].filter(Boolean);
  render(
    panel,
    cards.length
      ? cards
      : empty("No evidence yet", "Checks appear here after the verify phase, and criteria after the review."),
  );
};
