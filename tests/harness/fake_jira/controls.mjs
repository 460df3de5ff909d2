// What tests do on the site, as its people would on its pages. An issue is named by its number in ENG.

import { requests } from "../fake/serve.mjs";
import { addComment, attach, createIssue, deleteIssue, edit, linkIssues, move } from "./changes.mjs";
import { typed } from "./editor.mjs";
import {
  issueNamed,
  issueToken,
  LINK_TYPES,
  markup,
  people,
  projects,
  READING,
  STATUSES,
  site,
  tokens,
  workflow,
} from "./state.mjs";
import { webhooks } from "./webhooks.mjs";

const { maintainer, drover } = people;
const [ENG, OPS] = projects;

function issue(number) {
  const found = issueNamed(`ENG-${number}`);
  if (!found) throw new Error(`there is no issue ENG-${number}`);
  return found;
}

/** Gives the text as the editor would store it. An empty one is stored as null. */
function written(markdown, attachments = []) {
  const document = typed(markdown, attachments);
  const text = markup().fromEditor(document, attachments);
  const [fault] = markup().faults(text);
  if (fault) throw new Error(fault);
  return document.content.length ? text : null;
}

function transitionTo(status) {
  const found = workflow.find((it) => it.to.name === status);
  if (!found) throw new Error(`no transition leads to ${status}`);
  return found;
}

function showComment({ id, author, body, properties }) {
  const marker = properties.find(({ key }) => key === "drover")?.value.marker;
  return [id, author.name, [marker, markup().readable(body)].filter(Boolean).join("\n")];
}

export const controls = {
  /** Chooses the edition, and gives the site's address. Tests call this first. */
  setUp(isCloud) {
    Object.assign(site, { isCloud, url: new URL(site.url).origin + (isCloud ? "" : "/jira") });
    return site.url;
  },
  /** Gives each login's id on Cloud, and its e-mail address on Data Center. */
  accounts: () =>
    Object.fromEntries(Object.values(people).map((it) => [it.name, site.isCloud ? it.accountId : it.email])),
  issueToken: (login) => issueToken(people[login]),
  issueReadOnlyToken: () => issueToken(drover, READING),
  setRevoked(token, isRevoked) {
    tokens.get(token).isRevoked = isRevoked;
  },
  limitRate(seconds) {
    site.limitedUntil = Date.now() + seconds * 1000;
  },
  requestTimes: () => requests.filter((it) => it.caller === drover.name).map((it) => [it.time, it.status === 429]),
  setPageSize(size) {
    site.pageSize = size;
  },
  addWebhook: (url, secret) => webhooks.push({ url, secret }),

  removeTransition: (status) => workflow.splice(workflow.indexOf(transitionTo(status)), 1),
  requireField(status, name) {
    transitionTo(status).requiredField = name;
  },

  openIssue: (login, summary, body, labels) =>
    createIssue(people[login], ENG, { summary, description: written(body), labels }).number,
  editIssue(login, number, body) {
    const [by, it] = [people[login], issue(number)];
    if (it.creator !== by && !by.permissions.includes("EDIT_ISSUES")) throw new Error(`${login} may not edit it`);
    edit(by, it, { description: written(body, it.attachments) });
  },
  setLabel(number, label, isSet) {
    const others = issue(number).labels.filter((it) => it !== label);
    edit(maintainer, issue(number), { labels: isSet ? [...others, label] : others });
  },
  setSecurityLevel(number, name) {
    issue(number).security = { id: "10000", name };
  },
  assign: (number, login) => edit(maintainer, issue(number), { assignee: login && people[login] }),
  close: (number) => edit(maintainer, issue(number), { status: STATUSES.at(-1) }),
  deleteIssue: (number) => deleteIssue(maintainer, issue(number)),
  block: (number, blocker) => linkIssues(maintainer, LINK_TYPES[0], issue(blocker), issue(number)),
  moveAwayAndBack(number) {
    for (const project of [OPS, ENG]) move(maintainer, issue(number), project);
    return issue(number).number;
  },
  upload: (number, name, hex) => attach(maintainer, issue(number), name, Buffer.from(hex, "hex")).url,
  /** With a `role`, only the people in that role see the comment. */
  comment(login, number, markdown, role) {
    const body = written(markdown, issue(number).attachments);
    if (!body) throw new Error("the editor saves no empty comment");
    return addComment(people[login], issue(number), { body, visibility: role && { type: "role", value: role } }).id;
  },

  status: (number) => issue(number).status.name,
  comments: (number) => issue(number).comments.map(showComment),
  remoteLinks: (number) => issue(number).remoteLinks.map((it) => it.object.url),
};
