// Task 1 is unreadable, and task 2 is not.

import assert from "node:assert/strict";
import { adminToken, browser, faults, logIn, newPage } from "../harness/browser.mjs";

const page = await newPage();
await page.goto("/");
await logIn(page, adminToken);
await page.getByText("demo #2").waitFor();
await page.getByText("Unreadable", { exact: true }).click();
await page.locator(".notice", { hasText: "surprise" }).waitFor();
await page.getByRole("link", { name: "Overview", exact: true }).click();
await page.getByText("The details cannot be read").waitFor();
await page.getByRole("link", { name: "Timeline", exact: true }).click();
await page.locator("main time").first().waitFor();

assert.doesNotMatch(await page.locator("main").innerText(), /undefined|NaN|Invalid/);
assert.deepEqual(faults, []);
await browser.close();
