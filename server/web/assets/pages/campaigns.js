// The list of campaigns with their progress, and a campaign's page with its tasks and directives for all of them.

import { call, listAll } from "../api/calls.js";
import { keepFresh, onTask } from "../api/live.js";
import { campaignButtons } from "../task/directives.js";
import { h, render } from "../ui/dom.js";
import { count, money, word } from "../ui/format.js";
import { needsYou, taskRow } from "../ui/status.js";
import { empty, heading, table, titleBlock, when } from "../ui/widgets.js";

/** @import { Page } from "../shell.js" */

const TONES = {
  complete: "good",
  running: "busy",
  waiting: "ready",
  blocked: "bad",
  paused: "warn",
  queued: "",
  cancelled: "quiet",
};

/** @param {Campaign} campaign */
function meter({ states }) {
  const parts = Object.entries(TONES).flatMap(([name, tone]) =>
    states.filter(({ state }) => word(state) === name).map(({ count }) => ({ name, tone, count })),
  );
  return [
    h(
      "div",
      "meter",
      parts.map(({ tone, count }) => h("i", { class: tone, style: `flex: ${count}` })),
    ),
    h("small", {}, parts.map(({ name, count }) => `${count} ${name}`).join(" · ")),
  ];
}

/** @param {Page} page */
function listPage(page) {
  const body = h("div");
  const refresh = keepFresh(async () => {
    const campaigns = await listAll("CampaignService/ListCampaigns", {}, (answer) => answer.campaigns);
    const shown = table(
      ["Campaign", "Progress", "Cost", "Begun"],
      campaigns.map((campaign) => [
        campaign.name,
        [
          h("a", { href: `#/campaigns/${campaign.name}` }, h("strong", {}, campaign.name)),
          h("small", {}, campaign.title),
        ],
        meter(campaign),
        money(campaign.costUsd),
        [when(campaign.createTime), h("small", {}, `by ${campaign.author}`)],
      ]),
    );
    render(
      body,
      campaigns.length ? shown : empty("No campaigns yet", "Begin one to submit the same task to many projects."),
    );
  }, page);
  onTask((task) => task.campaign && refresh(), page.signal);
  const add = page.maySteer && h("a", { class: "button", href: "#/new/campaign" }, "New campaign");
  return h("div", {}, heading("Campaigns", add), body);
}

/** @param {Page} page */
function onePage(page) {
  const body = h("div");
  /** @type {(a: Task, b: Task) => number} */
  const inOrder = (a, b) => Number(needsYou(b)) - Number(needsYou(a)) || a.project.localeCompare(b.project);

  async function load() {
    const [campaign, tasks] = await Promise.all([
      call("CampaignService/GetCampaign", { name: page.id }),
      listAll("TaskService/ListTasks", { filter: { campaign: page.id } }, (answer) => answer.tasks),
    ]);
    page.setTitle(campaign.name);
    const notes = [`Campaign ${campaign.name}`, count(campaign.taskCount, "project"), money(campaign.costUsd)];
    render(
      body,
      titleBlock(campaign.title, notes, page.maySteer && campaignButtons(campaign.name, tasks, refresh)),
      h(
        "div",
        "stack",
        h("div", {}, meter(campaign)),
        h(
          "div",
          "rows",
          tasks.sort(inOrder).map((task) => taskRow(task, task.project)),
        ),
      ),
    );
  }

  const refresh = keepFresh(load, page);
  onTask((task) => task.campaign === page.id && refresh(), page.signal);
  return body;
}

export const campaignsPage = (/** @type {Page} */ page) => (page.id ? onePage(page) : listPage(page));
