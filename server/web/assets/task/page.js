// A task's page: its status, the directives that it allows, and its tabs.

import { call, listAll } from "../api/calls.js";
import { keepFresh, onTask } from "../api/live.js";
import { h, render } from "../ui/dom.js";
import { capital, money, word } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { inline } from "../ui/markdown.js";
import { diffstat, isUnverified, statusBadge, statusOf, taskRow } from "../ui/status.js";
import { badge, outsideLink, titleBlock } from "../ui/widgets.js";
import { checksTab } from "./checks.js";
import { diffTab } from "./diff.js";
import { directiveButtons } from "./directives.js";
import { logTab } from "./log.js";
import { overviewTab } from "./overview.js";
import { planTab } from "./plan.js";
import { timelineTab } from "./timeline.js";

/** @import { Page } from "../shell.js" */
/** @typedef {(panel: HTMLElement, signal: AbortSignal) => (task: Task, jobs: Job[]) => Promise<void>} Tab */

/** @type {Map<string, Tab>} Each tab fills its panel when it is given the task, and again as the task changes. */
const TABS = new Map([
  ["overview", overviewTab],
  ["log", logTab],
  ["plan", planTab],
  ["diff", diffTab],
  ["checks", checksTab],
  ["timeline", timelineTab],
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

/** @type {(task: Task, buttons: import("../ui/dom.js").Child) => import("../ui/dom.js").Child} */
function header(task, buttons) {
  const notes = [
    statusBadge(task),
    isUnverified(task) && badge("warn", "Unverified"),
    `${task.project} #${task.id}`,
    task.campaign && h("a", { href: `#/campaigns/${task.campaign}` }, `Campaign ${task.campaign}`),
    task.round > 1 && `Round ${task.round}`,
    task.prNumber > 0 && outsideLink(task.prUrl, `Pull request ${task.prNumber}`),
    task.change && diffstat(task.change),
    money(task.costUsd),
  ];
  const { reason } = task;
  return [
    titleBlock(task.title, notes, buttons),
    stepper(task),
    reason && reason.code !== "STARTING" && h("p", `notice ${statusOf(task).tone}`, inline(reason.message)),
  ];
}

/** @param {Page} page */
export function taskPage(page) {
  const [top, tabs, body] = [h("div"), h("nav", { class: "tabs", "aria-label": "Tabs" }), h("div")];
  /** @type {{name: string, show: ReturnType<Tab>, left: AbortController} | undefined} */
  let open;
  /** @type {Task[]} */
  let awaited = [];

  /** @param {Task} task */
  function openTab(task) {
    const named = location.hash.split("/")[3];
    const name = TABS.has(named) ? named : (open?.name ?? firstTab(task));
    if (open?.name !== name) {
      open?.left.abort();
      const [panel, left] = [h("div", "stack"), new AbortController()];
      body.replaceChildren(panel);
      open = { name, left, show: (TABS.get(name) ?? overviewTab)(panel, AbortSignal.any([page.signal, left.signal])) };
    }
    const links = [...TABS.keys()].map((tab, at) =>
      h(
        "a",
        { href: `#/tasks/${task.id}/${tab}`, "aria-current": tab === name && "page", "data-shortcut": at + 1 },
        capital(tab),
      ),
    );
    render(tabs, links);
    return open;
  }

  async function load() {
    const [task, jobs] = await Promise.all([
      call("TaskService/GetTask", { id: page.id }),
      listAll("TaskService/ListJobs", { taskId: page.id }, (answer) => answer.jobs),
    ]);
    page.setTitle(`#${task.id} ${task.title}`);
    // The tab is drawn before the buttons, so that Approve never applies to a newer plan than the one on the page.
    await openTab(task).show(task, jobs);
    awaited = await awaitedBy(task);
    const others =
      awaited.length > 0 &&
      h(
        "section",
        { class: "rows", "aria-label": "Waits for" },
        awaited.map((other) => taskRow(other)),
      );
    render(top, header(task, page.maySteer && directiveButtons(task, refresh)), others);
  }

  const refresh = keepFresh(load, page);
  onTask(({ id }) => (id === page.id || awaited.some((other) => other.id === id)) && refresh(), page.signal);
  addEventListener("hashchange", refresh, { signal: page.signal });
  return h("div", "task", top, tabs, body);
}
