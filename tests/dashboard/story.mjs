// One task's way through the dashboard. `mod.rs` scripts the agent, and acts as each chapter is announced.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { adminToken, browser, drover, faults, logIn, newPage, server } from "../harness/browser.mjs";

const { MARKUP } = process.env;
const page = await newPage();

const sees = (text, within = page) => within.getByText(text).first().waitFor();
const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const go = (name) => page.getByRole("link", { name, exact: true }).click();
const shown = (id) => JSON.parse(drover("show", id, "--json"));
const needsYou = page.getByRole("region", { name: "Needs you" });
const log = page.getByRole("log");

async function staysText(within) {
  await sees(MARKUP, within);
  assert.equal(await page.locator("main :is(img, script)").count(), 0);
}

const chapters = {
  async "log in"() {
    const policy = (await page.goto("/")).headers()["content-security-policy"];
    assert.match(policy, /default-src 'none'; script-src 'self';/);
    await logIn(page, "a-wrong-token");
    await sees("The token is wrong");

    const link = drover("open", "--print");
    await page.goto(link);
    await sees("No tasks yet");
    assert.equal(page.url(), `${server}/#/`);
    const [cookie] = await page.context().cookies();
    assert.deepEqual([cookie.httpOnly, cookie.sameSite, cookie.value === adminToken], [true, "Strict", false]);

    const second = await newPage();
    await second.goto(link);
    await sees("That link was used already", second);
    await second.close();
  },

  async submit() {
    await page.keyboard.press("n");
    await page.getByLabel("Title").fill(`Mend ${MARKUP}`);
    await page.getByLabel("Description").fill(`**Soon**: ${MARKUP}\n\n[run](javascript:alert(1))`);
    await page.reload();
    await page.getByText("More options").click();
    const buffer = Buffer.from('\ufeff{"steps": [], "by": "Åsa"}', "utf16le");
    await page
      .getByLabel("Read the plan from a file")
      .setInputFiles({ name: "plan.json", mimeType: "text/plain", buffer });
    await page.waitForFunction(() => document.querySelector("[name=plan]").value === '{"steps": [], "by": "Åsa"}');
    await button("Submit task").click();
    await sees("needs at least one step", page.getByRole("alert"));
    await page.locator("[name=plan]").fill("");
    await button("Submit task").click();
    await staysText(page.getByRole("heading", { level: 1 }));
    await go("Overview");
    await staysText(page.locator(".prose"));
    assert.equal(await page.locator(".prose a").count(), 0);
  },

  async approve() {
    await go("Board");
    await sees("Approve the plan", needsYou);
    assert.equal(await page.title(), "(1) Board · Drover");
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await staysText(page.locator(".graph"));
    await staysText(page.locator(".prose"));
    const [first, second] = await Promise.all([0, 1].map((at) => page.locator(".graph button").nth(at).boundingBox()));
    assert.ok(second.x + second.width < first.x, "the first step listed depends on the second");
    assert.equal(await page.locator(".graph path").count(), 1);
    await button("Approve").click();
    await go("Log");
    await staysText(log);
  },

  async "unfold tool calls"() {
    await page.getByRole("button", { name: "3 tool calls: Read" }).click();
    await sees("Read file2.txt", log);
    await page.getByRole("button", { name: "3 tool calls: Read" }).click();
    await log.getByText("Read file2.txt").waitFor({ state: "detached" });
    await page.getByLabel("Follow").check();
  },

  async "lose the server"() {
    await sees("The connection is lost");
    await sees(MARKUP, log);
  },

  async "find the server again"() {
    await page.getByText("The connection is lost").waitFor({ state: "detached" });
    await sees("line 20000", log);
    assert.ok((await log.locator(".line").count()) < 100, "only the rows in view are drawn");
    await page.keyboard.press("Escape");
    await page.keyboard.press("/");
    await page.keyboard.type("line ");
    await sees(/^20,000 of 20,0\d\d lines$/);
  },

  async "search a long log"() {
    await page.reload();
    await sees(/^the last [\d,]+ lines$/);
    await page.getByRole("button", { name: "Load all" }).click();
    await page.getByLabel("Search the log").fill("(a.*");
    await sees(/^0 of 20,0\d\d lines$/);
    await page.getByLabel("Search the log").fill("LINE 777");
    await sees(/^11 of 20,0\d\d lines$/);
    await log.getByText("line 7775").click();
    await sees("line 7774", log);
    await sees("line 7780", log);
    assert.equal(await page.getByLabel("Follow").isChecked(), false);

    await button("Reply").click();
    await page.getByLabel("Your reply").fill("Keep it short.");
    await page.keyboard.press("Control+Enter");
    await sees("Replied to task 1.");
  },

  async "read the evidence"() {
    await sees("Ready to merge");
    assert.equal(await page.getByRole("link", { name: "Pull request 1" }).getAttribute("href"), shown("1").prUrl);
    await go("Diff");
    await staysText(page.locator(".added"));
    await sees("not in the plan", page.locator(".file", { hasText: "naïve notes.txt" }));
    await go("Checks");
    await sees("Review: 1 of 1 criteria met");
    await sees("test -s work.txt");
    await sees("$1.00", page.locator(".notes"));
  },

  async "refuse a viewer"() {
    const viewer = await newPage();
    await viewer.goto("/#/tasks/1");
    await logIn(viewer, drover("token", "create", "reader", "--role", "viewer"));
    await sees("Ready to merge", viewer);
    assert.equal(await viewer.getByRole("group", { name: "Directives" }).getByRole("button").count(), 0);
    assert.equal(await viewer.getByRole("link", { name: "New task" }).count(), 0);
    const refusal = await viewer.evaluate(async () => {
      const { call } = await import("/assets/api/calls.js");
      return call("TaskService/CancelTask", { id: "1" }).catch((error) => error.reason);
    });
    assert.equal(refusal, "ROLE_FORBIDS");
    drover("token", "revoke", "reader");
    await sees("You are logged out", viewer);
    await viewer.close();
  },

  // Another port of the host is the same site, so the browser sends the cookie along.
  async "refuse another page"() {
    const url = `${server}/dashboard/TaskService/CancelTask`;
    const form = `<form method=post enctype=text/plain action=${url}><input name='{"id":"1","text":"' value='"}'><button>Go`;
    const site = createServer((_, reply) => reply.setHeader("content-type", "text/html").end(form));
    await once(site.listen(0, "127.0.0.1"), "listening");
    const other = await page.context().newPage();
    await other.goto(`http://127.0.0.1:${site.address().port}`);
    const request = {
      method: "POST",
      credentials: "include",
      headers: { "x-drover-dashboard": "1" },
      body: '{"id":"1"}',
    };
    await assert.rejects(
      other.evaluate(([url, request]) => fetch(url, request), [url, request]),
      /Failed to fetch/,
    );
    const [answer] = await Promise.all([other.waitForResponse(url), button("Go", other).click()]);
    assert.equal(answer.status(), 403);
    assert.equal(shown("1").reason.code, "AWAITING_MERGE");
    await other.close();
    site.close();
  },

  async replan() {
    await button("Replan").click();
    await sees("This closes pull request 1.");
    await button("Go back").click();
    assert.equal(shown("1").round, 1);
    await button("Replan").click();
    await page.getByLabel("What the agent should know").fill("Try another way.");
    await button("Replan and close the pull request").click();
    await sees("Approve the plan");
    await go("Timeline");
    await page.getByRole("heading", { name: "Round 2" }).waitFor();
    const phases = await page.locator(".card", { hasText: "Round 1" }).locator(".jobs strong").allTextContents();
    assert.equal(phases.join(" "), "Refine Plan Implement Implement Verify Review Deliver");
    await button("Cancel").click();
    await button("Cancel task").click();
    await button("Restart").waitFor();
  },

  async "see the sums"() {
    await go("Insights");
    await sees("$1.50", page.locator(".figures"));
    await page.getByRole("img", { name: "0 completed, 1 cancelled" }).waitFor();
    await sees("Implement", page.locator(".card", { hasText: "Time per phase" }));
  },

  async "run a campaign"() {
    await go("Campaigns");
    await sees("No campaigns yet");
    await go("New campaign");
    await page.getByLabel("Name").fill("tidy");
    await page.getByLabel("Title").fill(MARKUP);
    await button("Begin campaign").click();
    await sees("projects", page.getByRole("alert"));
    for (const project of ["left", "right"]) await page.getByLabel(project).check();
    await button("Begin campaign").click();
    await button("Approve 2").click();
    await button("Approve 2 tasks").click();
    await sees("2 running");
    await go("Campaigns");
    await staysText(page.getByRole("table"));
  },

  async "override a wait"() {
    for (const [after, reason] of [
      ["#2", "It waits for task 2."],
      ["", "task 2, which also changes work.txt"],
    ]) {
      await go("New task");
      await page.getByLabel("Title").fill("Follow up");
      await page.locator("[name=project]").selectOption(shown("2").project);
      await page.getByLabel("After").fill(after);
      await button("Submit task").click();
      if (!after) await button("Approve").click();
      await sees(reason);
      await staysText(page.getByRole("region", { name: "Waits for" }));
      await button("Proceed").click();
      await button("Proceed with task").click();
      await page.getByRole("region", { name: "Waits for" }).waitFor({ state: "detached" });
    }
    await page.goto("/#/campaigns/tidy");
    await button("Cancel 2").click();
    await button("Cancel 2 tasks").click();
    await sees("2 cancelled");
    assert.equal(shown("4").reason.code, "AWAITING_APPROVAL");
  },

  async "keep a schedule"() {
    await go("Schedules");
    await go("New schedule");
    await page.getByLabel("Name").fill("weekly");
    await page.getByLabel("Title").fill(MARKUP);
    await page.getByLabel("Cron line").fill("61 6 * * MON");
    await button("Add schedule").click();
    await sees("cron", page.getByRole("alert"));
    await page.getByLabel("Cron line").fill("0 6 29 2 *");
    await button("Add schedule").click();
    await staysText(page.getByRole("table"));
    assert.equal(JSON.parse(drover("schedule", "list", "--json")).cron, "0 6 29 2 *");
    await button("Remove").click();
    await button("Remove schedule").click();
    await sees("No schedules yet");
  },

  async "drain a worker"() {
    drover("cancel", "5");
    await go("Fleet");
    await sees("0 of 3");
    await button("Drain").click();
    await button("Drain", page.getByRole("dialog")).click();
    await page.getByRole("dialog").waitFor({ state: "detached" });
  },

  async "fit a phone, in the dark"() {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await button("Switch theme").click();
    assert.notEqual(await background(), light);
    await page.setViewportSize({ width: 360, height: 700 });
    const pages = {
      "": ".row",
      fleet: "table",
      "campaigns/tidy": ".meter",
      insights: ".plot",
      "tasks/1/plan": ".graph",
      "tasks/1/timeline": ".jobs",
    };
    for (const [path, part] of Object.entries(pages)) {
      await page.goto(`/#/${path}`);
      await page.locator(part).first().waitFor();
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
    }
    await page.goto("/#/tasks/999");
    await sees("Nothing to show");
    await button("Log out").click();
    await sees("You are logged out");
    await page.reload();
    await page.getByLabel("Token").waitFor();
  },
};

for (const [name, chapter] of Object.entries(chapters)) {
  console.log(`chapter: ${name}`);
  await chapter();
  assert.deepEqual(faults, []);
}
await browser.close();
