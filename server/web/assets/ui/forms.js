// Forms and dialogs. A form whose request fails shows the error, and keeps what was typed.

import { ApiError, newRequestId } from "../api/calls.js";
import { h } from "./dom.js";
import { capital } from "./format.js";
import { button } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {(values: Record<string, string>, requestId: string) => Promise<void>} Action */

/**
 * @param {{label: string, action: Action, kind?: string, beside?: Child}} submit
 * @param {Child[]} fields
 */
export function form({ label, action, kind = "primary", beside }, ...fields) {
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = h("button", { type: "submit", class: `button ${kind}` }, label);
  const element = h("form", "form", fields, problem, h("div", "buttons", submit, beside));
  // A request that got no response may have taken effect, so the next attempt reuses its id.
  let requestId = newRequestId();
  element.oninput = () => {
    requestId = newRequestId();
  };
  element.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit.click();
  };
  element.onsubmit = async (event) => {
    event.preventDefault();
    [submit.disabled, problem.textContent] = [true, ""];
    const values = Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]));
    await action(values, requestId).catch((error) => {
      if (error instanceof ApiError && !error.passes) requestId = newRequestId();
      problem.textContent = capital(error.message);
    });
    submit.disabled = false;
  };
  return element;
}

/** @type {(title: string, content: (close: () => void) => Child) => void} */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  element.onclose = () => element.remove();
  element.append(
    h(
      "div",
      {},
      h("h2", {}, title),
      content(() => element.close()),
    ),
  );
  document.body.append(element);
  element.showModal();
}

/** @type {(title: string, submit: {label: string, action: Action, kind?: string}, ...fields: Child[]) => void} */
export function ask(title, submit, ...fields) {
  dialog(title, (close) => {
    /** @type {Action} */
    const action = (values, requestId) => submit.action(values, requestId).then(close);
    return form({ ...submit, action, beside: button("Go back", close) }, fields);
  });
}
