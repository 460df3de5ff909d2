// A task's page: its status, the directives that it allows, and its tabs.

import { call, listAll } from "../api/calls.js";
import { keepFresh, onTask } from "../api/live.js";
import { h, render } from "../ui/dom.js";
import { capital, count, labelledCost, word } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { inline, withMarkdown } from "../ui/markdown.js";
import { diffstat, isUnverified, statusBadge, statusOf, taskRow } from "../ui/status.js";
import { badge, button, notice, outsideLink, titleBlock } from "../ui/widgets.js";
import { checksTab } from "./checks.js";
import { Comments } from "./comments.js";
import { diffTab } from "./diff.js";
import { Steering } from "./directives.js";
import { logTab } from "./log.js";
import { overviewTab } from "./overview.js";
import { planTab } from "./plan.js";
import { questionsPanel } from "./questions.js";
import { raceTab } from "./race.js";
import { Reading, subjectOf } from "./reading.js";
import { timelineTab } from "./timeline.js";

/** @import { Page } from "../shell.js" */
/** @import { Child } from "../ui/dom.js" */
/** @typedef {(task: Task, jobs: Job[]) => Promise<void>} Show */
/** @typedef {(panel: HTMLElement, signal: AbortSignal, comments: Comments, maySteer: boolean) => Show} Tab */

/** @type {Map<string, Tab>} Each tab fills its panel when it is given the task, and again as the task changes. */
const TABS = new Map([
  ["overview", overviewTab],
  ["log", logTab],
  ["plan", planTab],
  ["diff", diffTab],
  ["checks", checksTab],
  ["timeline", timelineTab],
  ["race", raceTab],
]);

const MOST_AWAITED = 5;

/** The tasks that this one waits for, except any that the token may not see. */
async function awaitedBy(/** @type {Task} */ task) {
  const reads = task.waitsFor.slice(0, MOST_AWAITED).map((id) => call("TaskService/GetTask", { id }));
  return (await Promise.allSettled(reads)).flatMap((read) => (read.status === "fulfilled" ? [read.value] : []));
}

/** Returns the tab that a person most likely came to see. */
function firstTab(/** @type {Task} */ task) {
  const code = task.reason?.code ?? "";
  if (task.race?.reasons.length === 0) return "race";
  if (code === "AWAITING_APPROVAL") return "plan";
  if (["PROTECTED_PATH", "AWAITING_MERGE"].includes(code)) return "diff";
  if (["CHECKS_FAILED", "REVIEW_UNMET"].includes(code)) return "checks";
  return ["running", "queued"].includes(word(task.state)) || code === "TRIES_SPENT" ? "log" : "overview";
}

/** @param {Task} task */
function stepper(task) {
  const steps = task.phases.map(({ name, state }) => {
    const mark = /** @type {const} */ ({
      complete: "complete",
      running: "running",
      blocked: "alert",
      skipped: "cancelled",
    })[word(state)];
    return h("li", { class: word(state), title: `${name}: ${word(state)}` }, icon(mark ?? "queued"), capital(name));
  });
  return h("ol", { class: "stepper", "aria-label": "Phases" }, steps);
}

/** @type {(task: Task, buttons: Child, hasAnswerForm: boolean) => Child} */
function header(task, buttons, hasAnswerForm) {
  const notes = [
    statusBadge(task),
    isUnverified(task) && badge("warn", "Unverified"),
    [h("a", { href: `#/projects/${task.project}` }, task.project), `\u00a0#${task.id}`],
    task.campaign && h("a", { href: `#/campaigns/${task.campaign}` }, `Campaign ${task.campaign}`),
    task.raceTaskId && h("a", { href: `#/tasks/${task.raceTaskId}/race` }, `Candidate of #${task.raceTaskId}`),
    task.round > 1 && `Round ${task.round}`,
    task.prNumber > 0 && outsideLink(task.prUrl, `Pull request ${task.prNumber}`),
    task.change && diffstat(task.change),
    labelledCost(task),
  ];
  const { reason } = task;
  const isTold = reason && reason.code !== "STARTING" && !(hasAnswerForm && reason.code === "OPEN_QUESTIONS");
  return [
    titleBlock(task.title, notes, buttons),
    stepper(task),
    isTold &&
      notice(
        statusOf(task).tone,
        h("p", { class: "summary", tabindex: 0 }, inline(reason.summary)),
        reason.advice && h("p", "muted", inline(reason.advice)),
      ),
  ];
}

/** @param {Page} page */
export function taskPage(page) {
  const [top, tabs, body] = [h("div", "stack"), h("nav", { class: "tabs", "aria-label": "Tabs" }), h("div", "panel")];
  const unsent = h("div", { class: "unsent", role: "status" });
  const [reading, comments] = [new Reading(), new Comments(page.id, drawUnsent)];
  const steering = new Steering(comments, () => refresh());
  const questions = page.maySteer ? questionsPanel(steering, comments) : undefined;
  /** @type {{name: string, show: Show, left: AbortController} | undefined} */
  let open;
  /** @type {Task | undefined} */
  let drawn;
  /** @type {Task[]} */
  let awaited = [];

  function drawUnsent() {
    const [task, { length }] = [drawn, comments.pending];
    const act = comments.isOpen
      ? task && button("Send as one reply", () => steering.reply(task), "primary")
      : button("Discard", () => comments.clear());
    render(unsent, length > 0 && task && [h("span", {}, `${count(length, "comment")} not sent`), act]);
  }

  /** @param {Task} task */
  function openTab(task) {
    const named = location.hash.split("/")[3];
    const names = [...TABS.keys()].filter((tab) => tab !== "race" || task.race);
    const name = [named, open?.name].find((tab) => tab && names.includes(tab)) ?? firstTab(task);
    if (open?.name !== name) {
      open?.left.abort();
      reading.begin(name);
      const [panel, left] = [h("div", "stack"), new AbortController()];
      body.replaceChildren(panel);
      const signal = AbortSignal.any([page.signal, left.signal]);
      open = { name, left, show: (TABS.get(name) ?? overviewTab)(panel, signal, comments, page.maySteer) };
    }
    const links = names.map((tab, at) =>
      h(
        "a",
        { href: `#/tasks/${task.id}/${tab}`, "aria-current": tab === name && "page", "data-shortcut": at + 1 },
        capital(tab),
      ),
    );
    render(tabs, links);
    return open;
  }

  /** Returns what stands between the person and Approve: a button to read with, and a warning if the text is new. */
  function unreadParts(/** @type {Task} */ task) {
    const subject = subjectOf(task);
    const state = subject && page.maySteer ? reading.stateOf(task, subject) : "read";
    if (!subject || state === "read") return [];
    const read = () => {
      reading.begin(subject);
      location.hash = `#/tasks/${task.id}/${subject}`;
      scrollTo(0, 0);
      refresh();
    };
    return [
      button(`Read the ${state === "changed" ? "new " : ""}${subject}`, read, "primary"),
      state === "changed" ? notice("warn", `The ${subject} has changed since you read it.`) : undefined,
    ];
  }

  async function load() {
    const [task, jobs] = await Promise.all([
      call("TaskService/GetTask", { id: page.id }),
      listAll("TaskService/ListJobs", { taskId: page.id }, (answer) => answer.jobs),
    ]);
    page.setTitle(`#${task.id} ${task.title}`);
    comments.isOpen = page.maySteer && task.allowedDirectives.includes("reply");
    comments.versions = [task.approvalDigest, task.change?.commit ?? ""].filter(Boolean);
    // The tab is drawn before the buttons, so that no button applies to a newer task than the one on the page.
    const { name, show } = openTab(task);
    await Promise.all([show(task, jobs), questions?.show(task)]);
    reading.drawn(task, name);
    awaited = await awaitedBy(task);
    const parts = await withMarkdown(() => {
      const [unread, warning] = unreadParts(task);
      const others = awaited.map((other) => taskRow(other));
      return [
        header(task, page.maySteer && steering.buttons(task, unread), Boolean(questions)),
        warning,
        others.length > 0 && h("section", { class: "rows", "aria-label": "Waits for" }, others),
      ];
    });
    render(top, parts);
    drawn = task;
    drawUnsent();
  }

  const refresh = keepFresh(load, page);
  // The feed leaves candidates out, but each of their changes changes their parent.
  const watched = () => [page.id, drawn?.raceTaskId, ...awaited.map((other) => other.id)];
  onTask(({ id }) => watched().includes(id) && refresh(), page.signal);
  addEventListener("hashchange", refresh, { signal: page.signal });
  return h("div", "task", h("div", {}, top, questions?.element), tabs, body, unsent);
}
