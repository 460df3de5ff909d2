// Recurring tasks.

import { call, listAll } from "../api/calls.js";
import { keepFresh } from "../api/live.js";
import { h, render } from "../ui/dom.js";
import { moment } from "../ui/format.js";
import { ask } from "../ui/forms.js";
import { taskLinks } from "../ui/status.js";
import { button, empty, heading, table } from "../ui/widgets.js";

/** @param {import("../shell.js").Page} page */
export function schedulesPage(page) {
  const body = h("div");

  /** @param {string} name */
  const remove = (name) =>
    ask(
      `Remove ${name}?`,
      {
        label: "Remove schedule",
        kind: "danger",
        action: () => call("ScheduleService/DeleteSchedule", { name }).then(refresh),
      },
      h("p", {}, "It submits no more tasks. Those that it has submitted go on."),
    );

  /** @type {(name: string, author: string) => Node} */
  const pausedNotice = (name, author) =>
    h(
      "div",
      {},
      "Paused",
      h("small", {}, `${author} is revoked`),
      page.maySteer && button("Resume", () => resume(name)),
    );

  /** @param {string} name */
  const resume = (name) =>
    ask(
      `Resume ${name}?`,
      { label: "Resume schedule", action: () => call("ScheduleService/ResumeSchedule", { name }).then(refresh) },
      h("p", {}, "You become its author, and it submits tasks again."),
    );

  async function load() {
    const all = await listAll("ScheduleService/ListSchedules", {}, (answer) => answer.schedules);
    const schedules = all.filter(({ task }) => [task.project, ""].includes(page.project));
    const shown = table(
      ["Schedule", "Project", "When", "Next", "Last task", ""],
      schedules.map(({ name, task, cron, timezone, concurrent, nextTime, lastTaskId, paused, author }) => [
        name,
        [h("strong", {}, name), h("small", {}, task.title)],
        task.project,
        [h("span", "mono", cron), h("small", {}, concurrent ? `${timezone}, even beside its last task` : timezone)],
        paused ? pausedNotice(name, author) : nextTime ? moment(nextTime) : "Never",
        lastTaskId ? taskLinks([lastTaskId]) : h("span", "muted", "None yet"),
        page.maySteer && button("Remove", () => remove(name)),
      ]),
    );
    render(
      body,
      schedules.length ? shown : empty("No schedules yet", "Add one to submit a task at the times of a cron line."),
    );
  }

  const refresh = keepFresh(load, page);
  const add = page.maySteer && h("a", { class: "button", href: "#/new/schedule" }, "New schedule");
  return h("div", {}, heading("Schedules", add), body);
}
