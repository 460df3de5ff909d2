// The directives that a task allows, as buttons.

import { call, listAll, newRequestId } from "../api/calls.js";
import { h } from "../ui/dom.js";
import { capital, count, word } from "../ui/format.js";
import { ask } from "../ui/forms.js";
import { button, field, report, toast } from "../ui/widgets.js";

/**
 * The directives, in the order of their buttons. A directive with an `effect` asks for confirmation first.
 * @type {Record<string, {done: string, effect?: string, leads?: boolean, closesPull?: boolean}>}
 */
const DIRECTIVES = {
  approve: { done: "Approved", leads: true },
  retry: { done: "Retried", leads: true },
  resume: { done: "Resumed", leads: true },
  proceed: {
    done: "Released",
    effect: "Goes on now, without the work of the tasks that it waits for. The two may then conflict.",
  },
  reply: { done: "Replied to", effect: "The next agent that plans or implements gets your text." },
  pause: { done: "Paused" },
  refine: {
    done: "Refined",
    effect: "Goes back to the first phase, and keeps the branch, the pull request and the work.",
  },
  replan: {
    done: "Replanned",
    effect: "Drops the plan and this round's work, and begins again from the newest base.",
    closesPull: true,
  },
  restart: {
    done: "Restarted",
    effect: "Keeps the plan, drops this round's work, and begins again from the newest base.",
    closesPull: true,
  },
  cancel: { done: "Cancelled", effect: "Ends the task and stops its agent.", closesPull: true },
};

/** The verb's label when an object follows it, as in "Reply to task 12". */
const order = (/** @type {string} */ verb) => ({ reply: "Reply to", proceed: "Proceed with" })[verb] ?? capital(verb);

const hasOpenPull = (/** @type {Task} */ task) => task.prNumber > 0 && !task.endTime;

/** @type {(verb: string) => HTMLElement} */
function textField(verb) {
  const label =
    verb === "reply"
      ? "Your reply"
      : ["cancel", "pause"].includes(verb)
        ? "Why (optional)"
        : "What the agent should know (optional)";
  return field(label, h("textarea", { name: "text", rows: 4, required: verb === "reply" }));
}

/** @type {(task: Task, verb: string, changed: () => void) => unknown} */
function direct(task, verb, changed) {
  const { done, effect, closesPull } = DIRECTIVES[verb];
  /** @param {object} request */
  const give = (request) => call(`TaskService/${capital(verb)}Task`, { id: task.id, ...request }).finally(changed);
  const said = `${done} task ${task.id}.`;
  if (!effect) {
    return report(
      give({ requestId: newRequestId(), approvalDigest: verb === "approve" ? task.approvalDigest : undefined }),
      said,
    );
  }
  const closes = closesPull && hasOpenPull(task);
  const mayInterrupt = verb === "reply" && word(task.state) === "running";
  return ask(
    `${order(verb)} task ${task.id}?`,
    {
      label: closes
        ? `${capital(verb)} and close the pull request`
        : verb === "reply"
          ? "Send reply"
          : `${order(verb)} task`,
      kind: closes || verb === "cancel" ? "danger" : "primary",
      action: ({ text, now }, requestId) => give({ text, requestId, now: now && true }).then(() => toast(said)),
    },
    h("p", "muted", effect),
    closes && h("p", "notice bad", `This closes pull request ${task.prNumber}.`),
    textField(verb),
    mayInterrupt &&
      h("label", "choice", h("input", { type: "checkbox", name: "now" }), "Stop the agent and tell it now"),
  );
}

/** @type {(task: Task, changed: () => void) => HTMLElement[]} */
export function directiveButtons(task, changed) {
  const verbs = Object.keys(DIRECTIVES).filter((verb) => task.allowedDirectives.includes(verb));
  const needsWords = ["OPEN_QUESTIONS", "NO_CHANGE"].includes(task.reason?.code ?? "");
  const leader = needsWords ? "reply" : verbs.find((verb) => DIRECTIVES[verb].leads);
  return verbs.map((verb) =>
    button(capital(verb), () => direct(task, verb, changed), verb === leader ? "primary" : ""),
  );
}

/** @type {(campaign: string, verb: string, tasks: Task[], changed: () => void) => void} */
function directAll(campaign, verb, tasks, changed) {
  const { done, effect, closesPull } = DIRECTIVES[verb];
  const pulls = closesPull ? tasks.filter(hasOpenPull).length : 0;
  const label = `${order(verb)} ${count(tasks.length, "task")}`;
  /** @type {import("../ui/forms.js").Action} */
  const action = async ({ text }, requestId) => {
    const request = { filter: { campaign }, directive: verb, text, requestId };
    const taken = await listAll("TaskService/DirectTasks", request, (answer) => answer.tasks).finally(changed);
    toast(`${done} ${count(taken.length, "task")}.`);
  };
  ask(
    `${label}?`,
    { label, action, kind: pulls || verb === "cancel" ? "danger" : "primary" },
    h("p", "muted", `Goes to every task of the campaign that has not ended, and allows it by then. ${effect ?? ""}`),
    pulls > 0 && h("p", "notice bad", `This closes ${count(pulls, "pull request")}.`),
    textField(verb),
  );
}

/** @type {(campaign: string, tasks: Task[], changed: () => void) => HTMLElement[]} */
export function campaignButtons(campaign, tasks, changed) {
  return Object.keys(DIRECTIVES).flatMap((verb) => {
    const allowing = tasks.filter((task) => task.bulkDirectives.includes(verb));
    return allowing.length
      ? [button(`${capital(verb)} ${allowing.length}`, () => directAll(campaign, verb, allowing, changed))]
      : [];
  });
}
