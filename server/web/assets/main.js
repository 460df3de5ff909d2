// Logs in, and then hands over to the shell.

import { ApiError, login } from "./api/calls.js";
import { feed } from "./api/live.js";
import { loginPage } from "./pages/login.js";
import { applyTheme, shell } from "./shell.js";
import { onKey } from "./ui/keys.js";

let visit = new AbortController();

/** @param {User} user */
function enter(user) {
  visit.abort();
  visit = new AbortController();
  document.body.replaceChildren(shell(user, visit.signal));
}

function askForToken(notice = "") {
  visit.abort();
  document.title = "Log in · Drover";
  document.body.replaceChildren(loginPage(notice, enter));
}

async function start() {
  const [, code, rest = ""] = /^#login=([^/]*)(.*)/.exec(location.hash) ?? [];
  if (code !== undefined) history.replaceState(null, "", `#${rest || "/"}`);
  try {
    enter(await (code ? login("POST", { code }).catch(() => login("GET")) : login("GET")));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const spent = code ? "That link was used already, or is over a minute old. Run drover open again." : "";
    askForToken(error.needsLogin ? spent : error.message);
  }
}

applyTheme();
document.addEventListener("keydown", onKey);
feed.addEventListener("logout", () => visit.signal.aborted || askForToken("You are logged out."));
addEventListener("hashchange", () => location.hash.startsWith("#login=") && start());
start();
