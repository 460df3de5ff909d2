// The form for a new task. Its draft outlasts a reload and a logout.

import { call, listProjects } from "../api/calls.js";
import { keepFresh } from "../api/live.js";
import { h, render } from "../ui/dom.js";
import { form } from "../ui/forms.js";
import { empty, field, heading, toast } from "../ui/widgets.js";

/** @import { Page } from "../shell.js" */

const PLAN_BYTES = 2 * 1024 * 1024;

/**
 * Reads a file as editors save it: UTF-8, UTF-16 with its mark, or Windows-1252.
 * @param {File} file
 */
async function textOf(file) {
  if (file.size > PLAN_BYTES) throw new Error(`${file.name} is over 2 MiB. Shorten the plan.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

/** @type {import("../ui/forms.js").Action} */
async function submit({ project, title, body, plan, base, model, priority, quick }, requestId) {
  const what = /^https?:\/\/\S+\/issues\/\d+$/.test(title.trim()) ? { issueUrl: title.trim() } : { title };
  const options = { base: base.trim(), model: model.trim(), priority: Number(priority), quick: Boolean(quick) };
  const task = await call("TaskService/CreateTask", { project, ...what, body, plan, ...options, requestId });
  sessionStorage.removeItem("draft");
  location.hash = `#/tasks/${task.id}`;
}

/** @param {Page} page */
export function submitPage(page) {
  if (!page.maySteer) return empty("Your token only reads", "To submit a task, log in with an operator's token.");
  const projects = h("select", { name: "project", required: true });
  const title = h("input", { name: "title", required: true, placeholder: "Keep the time zone when parsing dates" });
  const body = h("textarea", {
    name: "body",
    rows: 9,
    placeholder: "What is wrong, and how to tell that it is mended",
  });
  const plan = h("textarea", { name: "plan", rows: 4, class: "mono" });
  const file = h("input", { type: "file", "aria-label": "Read the plan from a file" });
  file.onchange = async () => {
    const chosen = file.files?.[0];
    if (!chosen) return;
    plan.value = await textOf(chosen).catch((error) => {
      toast(error.message, "bad");
      return plan.value;
    });
  };
  const options = h(
    "details",
    {},
    h("summary", {}, "More options"),
    h(
      "div",
      "form",
      h(
        "div",
        "columns",
        field("Base branch", h("input", { name: "base", placeholder: "The project's" })),
        field("Model", h("input", { name: "model", placeholder: "The project's" })),
        field("Priority", h("input", { name: "priority", type: "number", min: -100, max: 100, value: 0 })),
      ),
      field("Plan", plan, "Markdown or a context.json. The task then starts at implement."),
      file,
    ),
  );
  const element = form(
    { label: "Submit task", action: submit },
    field("Project", projects),
    field("Title", title, "One line that says what to do, or the address of an issue."),
    field("Description", body),
    h("label", "choice", h("input", { name: "quick", type: "checkbox" }), "Quick: only implement, verify and deliver"),
    options,
  );
  [title.value = "", body.value = ""] = JSON.parse(sessionStorage.getItem("draft") ?? "[]");
  for (const input of [title, body]) {
    input.oninput = () => sessionStorage.setItem("draft", JSON.stringify([title.value, body.value]));
  }

  keepFresh(async () => {
    const [names, chosen] = [(await listProjects()).map(({ name }) => name), projects.value || page.project];
    if (!names.length) throw new Error("There is no project yet. An admin adds one with drover project add.");
    render(
      projects,
      names.map((name) => h("option", {}, name)),
    );
    projects.value = chosen || names[0];
  }, page);
  queueMicrotask(() => title.focus());
  page.setTitle("New task");
  return h("div", "narrow", heading("New task"), h("div", "card", element));
}
