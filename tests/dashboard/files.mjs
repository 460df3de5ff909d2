// Task 1 has two attachments, of which one is a picture, and a picture from its agent.

import assert from "node:assert/strict";
import { adminToken, browser, faults, logIn, newPage } from "../harness/browser.mjs";

const page = await newPage();
await page.goto("/");
await logIn(page, adminToken);
await page.getByText("demo #1").waitFor();
await page.goto("/#/tasks/1/overview");
await page.getByText("a trace.txt").waitFor();
for (const name of ["shot.png", "after.png"]) {
  const width = await page.getByAltText(name).evaluate((image) => image.decode().then(() => image.naturalWidth));
  assert.equal(width, 1);
}

assert.deepEqual(faults, []);
await browser.close();
