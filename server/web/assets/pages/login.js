// Asks for a token.

import { login } from "../api/calls.js";
import { h } from "../ui/dom.js";
import { form } from "../ui/forms.js";
import { commands, field } from "../ui/widgets.js";

/** @type {(notice: string, enter: (user: User) => void) => HTMLElement} */
export function loginPage(notice, enter) {
  const token = h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" });
  return h(
    "main",
    "login",
    h("img", { src: "/assets/icon.svg", alt: "" }),
    h("h1", {}, "Log in to Drover"),
    notice && h("p", "notice warn", notice),
    h(
      "div",
      "card",
      form(
        { label: "Log in", action: ({ token }) => login("POST", { token }).then(enter) },
        field("Token", token, "The first one is admin.token in the server's data folder."),
      ),
    ),
    h("p", "muted", "Or let the command log you in:"),
    commands("drover open"),
  );
}
