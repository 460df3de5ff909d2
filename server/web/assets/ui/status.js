// A task's status at a glance: its label, badge and row.

import { h } from "./dom.js";
import { capital, cost, phrase, word } from "./format.js";
import { icon } from "./icons.js";
import { badge, when } from "./widgets.js";

/** @import { IconName } from "./icons.js" */
/** @import { Tone } from "./widgets.js" */
/** @typedef {{label: string, tone: Tone, mark: IconName}} Status */

/** The server says who needs a person. The board leaves out a pull request whose CI is still running. */
export const needsYou = (/** @type {Task} */ task) =>
  task.cannotStart || (task.needsPerson && !(word(task.state) === "waiting" && task.ci === "CI_PENDING"));

/** @type {(task: Task) => Status} */
export function statusOf(task) {
  const [state, code = ""] = [word(task.state), task.reason?.code];
  if (code.endsWith("UNREADABLE")) return { label: phrase(code), tone: "bad", mark: "alert" };
  if (task.cannotStart) return { label: "Cannot start", tone: "warn", mark: "alert" };
  if (task.mergeQueuePlace && code === "AWAITING_MERGE")
    return { label: `Merge queue: ${task.mergeQueuePlace}`, tone: "busy", mark: "merge" };
  if (code === "AWAITING_APPROVAL") return { label: "Approve the plan", tone: "warn", mark: "eye" };
  if (code === "AWAITING_MERGE" && task.ci === "CI_PENDING")
    return { label: "Awaiting CI", tone: "quiet", mark: "waiting" };
  if (code === "AWAITING_MERGE" && task.allowedDirectives.includes("approve"))
    return { label: "Approve the merge", tone: "warn", mark: "eye" };
  if (code === "AWAITING_MERGE") return { label: "Ready to merge", tone: "ready", mark: "merge" };
  switch (state) {
    case "blocked":
      return { label: phrase(code), tone: "bad", mark: "alert" };
    case "running":
      if (task.race?.reasons.length === 0) return { label: "Racing", tone: "busy", mark: "running" };
      return { label: capital(task.currentPhase), tone: "busy", mark: "running" };
    case "complete":
      return { label: "Complete", tone: "good", mark: "complete" };
    case "paused":
      return { label: "Paused", tone: "quiet", mark: "paused" };
    case "queued":
    case "cancelled":
      return { label: capital(state), tone: "quiet", mark: state };
    default:
      return { label: "Waiting", tone: "quiet", mark: "waiting" };
  }
}

/** @param {Task} task */
export function statusBadge(task) {
  const { label, tone, mark } = statusOf(task);
  return badge(tone, icon(mark), label);
}

const STATES = ["queued", "running", "waiting", "blocked", "paused", "complete", "cancelled"];

/** A choice of one state, or of any. Its value is the state's word. */
export const stateChoice = () =>
  h(
    "select",
    { "aria-label": "State" },
    ["", ...STATES].map((value) => h("option", { value }, capital(value || "any state"))),
  );

/** The value of `TaskFilter.states` for some states' words. */
export const statesOf = (/** @type {string[]} */ ...words) =>
  words.filter(Boolean).map((state) => `TASK_STATE_${state.toUpperCase()}`);

export const isUnverified = (/** @type {Task} */ task) => word(task.verification) === "unverified";

export const diffstat = (/** @type {{insertions: number, deletions: number}} */ { insertions, deletions }) =>
  h("span", "diffstat", h("span", "good", `+${insertions}`), " ", h("span", "bad", `−${deletions}`));

/** @param {Task} task */
export function progress(task) {
  const label = task.phases.map(({ name, state }) => `${name}: ${word(state)}`).join(", ");
  const pips = task.phases.map(({ state }) => h("i", word(state)));
  return h("span", { class: "pips", role: "img", "aria-label": label, title: label }, pips);
}

export const taskLinks = (/** @type {string[]} */ ids) =>
  ids.length > 0 && ids.map((id) => [" ", h("a", { href: `#/tasks/${id}` }, `#${id}`)]);

/** @type {(task: Task, title?: string) => HTMLElement} */
export function taskRow(task, title = task.title) {
  const { tone, mark, label } = statusOf(task);
  const why = !task.endTime && task.reason?.summary.replaceAll("`", "").slice(0, 300);
  const notes = [
    title === task.title ? `${task.project} #${task.id}` : `#${task.id}`,
    task.round > 1 && `round ${task.round}`,
    task.prNumber > 0 && `PR ${task.prNumber}`,
    isUnverified(task) && "unverified",
    why || (word(task.state) === "running" ? `on ${task.worker}` : `by ${task.author}`),
  ];
  return h(
    "a",
    { class: "row", href: `#/tasks/${task.id}`, "data-key": task.id },
    h("span", `mark ${tone}`, icon(mark)),
    h("span", "what", h("strong", { dir: "auto" }, title), h("small", {}, notes.filter(Boolean).join(" · "))),
    h("span", "status", badge(tone, label)),
    progress(task),
    h("span", "change", task.change && diffstat(task.change)),
    h("span", "cost", cost(task)),
    when(task.endTime ?? task.updateTime),
  );
}
