// The checks tab: the results of the project's checks, and the review of each criterion.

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
  const items = checks.map(({ command, status, seconds, output, fails_on_base, timed_out }) => {
    const verdict = timed_out ? "Timed out after" : `${capital(status)} in`;
    const note = `${verdict} ${duration(seconds)}${fails_on_base ? ". It fails on the base too." : ""}`;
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

/** @param {NonNullable<Task["evidence"]>} evidence */
function evidenceCard({ concerns, findings }) {
  return card(
    "What the tests prove",
    concerns.map((concern) => h("p", "notice warn", concern)),
    h(
      "ul",
      "bullets",
      findings.map((finding) => h("li", {}, inline(finding))),
    ),
  );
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
  const ignored = task.change?.ignoredFiles.join(", ");
  const cards = [
    ignored && h("p", "notice warn", `Git ignores these files of the agent's, so the commit lacks them: ${ignored}`),
    isUnverified(task) &&
      h("p", "notice warn", inline("No check applies to this change. Set `checks` in the project's `drover.toml`.")),
    task.evidence && evidenceCard(task.evidence),
    ...(await Promise.all(evidence)),
  ].filter(Boolean);
  render(
    panel,
    cards.length
      ? cards
      : empty("No evidence yet", "Checks appear here after the verify phase, and criteria after the review."),
  );
};
