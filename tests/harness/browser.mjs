// Chromium, for the scripts that `Server::browse` runs.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(import.meta.url)(
  "../../.tools/npm/playwright-core-1.66.1/node_modules/playwright-core",
);
const PATIENCE_MS = 40_000;

export const { DROVER_SERVER: server, DROVER_TOKEN: adminToken } = process.env;

/** Runs the CLI as the admin, and gives its stdout. */
export const drover = (...args) => execFileSync(process.env.DROVER, args, { encoding: "utf8" }).trim();

export const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});

/** What no page may do: throw, break its content security policy, open an alert, or call another server. */
export const faults = [];

/** A page with cookies of its own. */
export async function newPage() {
  const context = await browser.newContext({
    baseURL: server,
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`an alert: ${dialog.message()}`));
  page.on("request", (request) => request.url().startsWith(server) || faults.push(`a call to ${request.url()}`));
  page.on("console", (message) => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()));
  return page;
}

export async function logIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}
