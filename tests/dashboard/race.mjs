// Task 1 has raced two candidates, and the judge has chosen the second.

import { button, go, isUsable, pageAt, run, sees, staysText } from "../harness/browser.mjs";

const page = await pageAt("/#/tasks/1/race");

await run({
  async "the tab says why the winner won, beside both changes"() {
    await staysText(page.locator(".panel .card"));
    await sees(page.getByRole("region", { name: "Compare change" }), "the work of 2");
    await sees(page.getByRole("region", { name: "With change" }), "the work of 1");
    await isUsable(page, "race");
  },

  async "a candidate has a page of its own"() {
    await go(page, "Candidate 1");
    await go(page, "Candidate of #1");
  },

  async "another candidate is picked"() {
    await button(page, "Pick 1").click();
    await button(page, "Pick and close the pull request").click();
    await sees(page.locator(".panel .card"), "picked candidate 1");
  },
});
