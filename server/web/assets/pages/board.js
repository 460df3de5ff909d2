// The board: every live task, with those that need a person first.

import { call, listProjects } from "../api/calls.js";
import { keepFresh, onTask } from "../api/live.js";
import { h, oncePerFrame, render } from "../ui/dom.js";
import { word } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { needsYou, statusOf, taskRow } from "../ui/status.js";
import { button, commands, empty, heading } from "../ui/widgets.js";

/** @import { Page } from "../shell.js" */

const MOST_ROWS = 1000;

/** @type {(states: string, reason?: string) => object} */
const filter = (states, reason) => ({ states: states.split(" ").map((state) => `TASK_STATE_${state}`), reason });

/** Each section makes its own list calls, so that a long queue cannot crowd out a blocked task. */
const SECTIONS = [
  { name: "Needs you", rows: 50, filters: [{ needsPerson: true }] },
  { name: "Running", rows: 50, filters: [filter("RUNNING")] },
  {
    name: "Waiting",
    rows: 25,
    filters: [
      filter("QUEUED"),
      ...["AWAITING_DEPENDENCY", "AWAITING_OVERLAP", "AWAITING_ALLOWANCE", "TOO_MANY_PULLS"].map((reason) =>
        filter("WAITING", reason),
      ),
    ],
  },
  { name: "Ended", rows: 10, filters: [filter("COMPLETE CANCELLED")] },
];

/** @type {(task: Task) => string} */
function sectionOf(task) {
  if (needsYou(task)) return "Needs you";
  return task.endTime ? "Ended" : word(task.state) === "running" ? "Running" : "Waiting";
}

/** Live tasks keep their place as they change, so that a row does not move from under the pointer. */
const inOrder = (/** @type {Task} */ a, /** @type {Task} */ b) =>
  a.endTime && b.endTime ? Date.parse(b.endTime) - Date.parse(a.endTime) : Number(b.id) - Number(a.id);

/** @type {(page: Page, hasProjects: boolean) => HTMLElement} */
function welcome({ maySteer }, hasProjects) {
  if (!hasProjects) {
    const advice = "A project is a repository and its settings. An admin adds one with:";
    return empty("No projects yet", advice, commands("drover project add shop --repo ~/shop"));
  }
  const first = h("a", { class: "button primary", href: "#/new" }, "Submit the first task");
  return empty(
    "No tasks yet",
    "A task appears here as soon as it is submitted, or its issue is labelled.",
    maySteer && first,
  );
}

/** @param {Page} page */
export function boardPage(page) {
  const sections = SECTIONS.map((section) => ({ ...section, hasMore: false }));
  const body = h("div", "stack");
  const search = h("input", {
    type: "search",
    placeholder: "Filter, or #number",
    "aria-label": "Filter",
    "data-shortcut": "/",
  });
  /** @type {Map<string, Task> | undefined} */
  let tasks;
  /** @type {Map<string, Task>} The changes that a list call in progress may not include yet. */
  const recent = new Map();
  let hasProjects = true;

  /** @param {Task} task */
  function keep(task) {
    if (task.lastEvent >= (tasks?.get(task.id)?.lastEvent ?? 0)) tasks?.set(task.id, task);
  }

  async function load() {
    recent.clear();
    const lists = sections.map(async (section) => {
      /** @param {object} filter */
      const list = (filter) =>
        call("TaskService/ListTasks", { filter: { ...filter, project: page.project }, pageSize: section.rows });
      const answers = await Promise.all(section.filters.map(list));
      section.hasMore = answers.some((answer) => answer.nextPageToken);
      return answers.flatMap((answer) => answer.tasks);
    });
    const listed = (await Promise.all(lists)).flat();
    hasProjects = listed.length > 0 || (await listProjects()).length > 0;
    // Lists are ordered by task id, so they may lack an old task that has just ended.
    const ended = [...(tasks?.values() ?? [])]
      .filter((task) => task.endTime)
      .sort(inOrder)
      .slice(0, MOST_ROWS);
    tasks = new Map();
    for (const task of [...ended, ...listed, ...recent.values()]) keep(task);
    // The count is updated here too, because a hidden tab draws no frames.
    showCount();
    draw();
  }

  function showCount() {
    const needing = [...(tasks?.values() ?? [])].filter((task) => needsYou(task)).length;
    page.setTitle(needing ? `(${needing}) Board` : "Board");
  }

  /** @type {(section: (typeof sections)[number], all: Task[]) => HTMLElement | false} */
  function drawSection(section, all) {
    const words = search.value.toLowerCase().split(" ");
    /** @param {Task} task */
    const text = (task) =>
      `#${task.id} ${task.title} ${task.project} ${task.campaign} ${task.author} ${statusOf(task).label}`.toLowerCase();
    const rows = all.filter((task) => words.every((part) => text(task).includes(part))).sort(inOrder);
    const isCut = section.hasMore || rows.length > section.rows;
    const allClear =
      section === sections[0] && !search.value && h("p", "all-clear", icon("complete"), "Nothing needs you.");
    if (!rows.length && !allClear && !(search.value && isCut)) return false;
    const showMore = () => {
      section.rows = Math.min(section.rows * 4, MOST_ROWS);
      refresh();
    };
    const more =
      section.rows < MOST_ROWS ? button("Show more", showMore, "plain") : "The drover list command shows the rest.";
    return h(
      "section",
      { "data-key": section.name, "aria-label": section.name },
      h("h2", "section", section.name, h("span", "count", `${Math.min(rows.length, section.rows)}${isCut ? "+" : ""}`)),
      h(
        "div",
        "rows",
        rows.length ? rows.slice(0, section.rows).map((task) => taskRow(task)) : allClear,
        isCut && h("div", "more", more),
      ),
    );
  }

  const draw = oncePerFrame(() => {
    if (!tasks) return;
    const groups = Map.groupBy(tasks.values(), sectionOf);
    showCount();
    const drawn = sections.map((section) => drawSection(section, groups.get(section.name) ?? [])).filter(Boolean);
    const none = empty("No task here matches", "To open any task, type its number and press Enter.");
    render(body, tasks.size ? (drawn.length ? drawn : none) : welcome(page, hasProjects));
  });

  const refresh = keepFresh(load, page);
  onTask((task) => {
    if (page.project && task.project !== page.project) return;
    recent.set(task.id, task);
    keep(task);
    draw();
  }, page.signal);
  search.oninput = draw;
  search.onkeydown = ({ key }) => {
    const [, id] = /^#?(\d+)$/.exec(search.value.trim()) ?? [];
    if (key === "Enter" && id) location.hash = `#/tasks/${id}`;
  };
  return h("div", {}, heading("Board", search), body);
}
