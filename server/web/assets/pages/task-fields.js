// The fields that describe a task, in any form that submits one.

import { h } from "../ui/dom.js";
import { checkbox, field, toast } from "../ui/widgets.js";

const PLAN_BYTES = 2 * 1024 * 1024;

/**
 * Reads a file as editors save it: UTF-8, UTF-16 with a byte order mark, or Windows-1252.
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

function planField() {
  const plan = h("textarea", { name: "plan", rows: 4, class: "mono" });
  const file = h("input", { type: "file", "aria-label": "Read the plan from a file" });
  file.onchange = async () => {
    const chosen = file.files?.[0];
    if (!chosen) return;
    plan.value = await textOf(chosen).catch((error) => {
      toast(error.message, "bad");
      return plan.value;
    });
    plan.dispatchEvent(new Event("input", { bubbles: true }));
  };
  return [field("Plan", plan, "Markdown or a context.json. The task then starts at implement."), file];
}

/** @type {(name: string) => HTMLElement} */
const override = (name) => h("input", { name, placeholder: "The project's" });

/** @param {string} titleHint */
export function taskFields(titleHint) {
  const title = h("input", { name: "title", required: true, placeholder: "Keep the time zone when parsing dates" });
  const body = h("textarea", {
    name: "body",
    rows: 7,
    placeholder: "What is wrong, and how to tell that it is fixed",
  });
  const priority = h("input", { name: "priority", type: "number", min: -100, max: 100, value: 0 });
  const race = Object.assign(override("race"), { type: "number", min: 1, max: 8 });
  const options = h(
    "div",
    "columns",
    field("Base branch", override("base")),
    field("Model", override("model")),
    field("Priority", priority),
    field("Candidates to race", race),
  );
  return [
    field("Title", title, titleHint),
    field("Description", body),
    checkbox("quick", "Quick: only implement, verify and deliver"),
    h("details", {}, h("summary", {}, "More options"), h("div", "form", options, planField())),
  ];
}

/**
 * Converts the values of the task fields to a `CreateTaskRequest`.
 * @param {Record<string, string>} values
 */
export function taskOf({ title, body, plan, base, model, priority, quick, race }) {
  return {
    title,
    body,
    plan,
    base: base.trim(),
    model: model.trim(),
    priority: Number(priority),
    race: Number(race),
    quick: Boolean(quick),
  };
}
