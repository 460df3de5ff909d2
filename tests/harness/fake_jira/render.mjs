// The JSON in which the API and webhooks show things.

import { apiPath, links, site, ZONE } from "./state.mjs";

export const self = (path) => `${site.url}${apiPath()}/${path}`;

/** The offset has no colon, so this is not RFC 3339. */
const time = (milliseconds) => new Date(milliseconds + ZONE.milliseconds).toISOString().replace("Z", ZONE.offset);

/** Cloud shows an e-mail address only to its owner. */
export function user(person, viewer) {
  if (!person) return null;
  const { accountId, name, key, displayName, email } = person;
  const emailAddress = site.isCloud && person !== viewer ? undefined : email;
  const ids = site.isCloud
    ? { self: self(`user?accountId=${accountId}`), accountId, accountType: "atlassian" }
    : { self: self(`user?username=${name}`), name, key };
  return { ...ids, emailAddress, displayName, active: true, timeZone: ZONE.name };
}

export const project = ({ id, key, name }) => ({ self: self(`project/${id}`), id, key, name });
export const status = (it) => ({ self: self(`status/${it.id}`), ...it });
export const history = (it, viewer) => ({ ...it, author: user(it.author, viewer), created: time(it.created) });

export const comment = (issue, it, viewer, hasProperties) => ({
  ...it,
  self: self(`issue/${issue.id}/comment/${it.id}`),
  author: user(it.author, viewer),
  updateAuthor: user(it.updateAuthor, viewer),
  created: time(it.created),
  updated: time(it.updated),
  properties: hasProperties ? it.properties : undefined,
});

export const visibleComments = (issue, viewer) =>
  issue.comments.filter(({ visibility }) => !visibility || viewer.roles.includes(visibility.value));

export const attachment = (it, viewer) => ({
  self: self(`attachment/${it.id}`),
  id: it.id,
  filename: it.name,
  author: user(it.author, viewer),
  created: time(it.created),
  size: it.content.length,
  mimeType: it.name.endsWith(".png") ? "image/png" : "text/plain",
  content: it.url,
});

/** A link names only its other end: the one that blocks this issue is its `inwardIssue`. */
function issueLink(it, { id, type, source, destination }) {
  const [side, other] = source === it ? ["outwardIssue", destination] : ["inwardIssue", source];
  return { id, self: self(`issueLink/${id}`), type, [side]: issue(other, ["summary", "status", "issuetype"]) };
}

export const FIELDS = {
  summary: (it) => it.summary,
  description: (it) => it.description,
  labels: (it) => it.labels,
  security: (it) => it.security ?? null,
  project: (it) => project(it.project),
  issuetype: (it) => it.type,
  status: (it) => status(it.status),
  creator: (it, viewer) => user(it.creator, viewer),
  reporter: (it, viewer) => user(it.creator, viewer),
  assignee: (it, viewer) => user(it.assignee, viewer),
  created: (it) => time(it.created),
  updated: (it) => time(it.updated),
  attachment: (it, viewer) => it.attachments.map((file) => attachment(file, viewer)),
  issuelinks: (it) =>
    links.filter((link) => [link.source, link.destination].includes(it)).map((link) => issueLink(it, link)),
  comment: (it, viewer) => {
    const comments = visibleComments(it, viewer).map((each) => comment(it, each, viewer));
    return {
      startAt: 0,
      maxResults: site.pageSize,
      total: comments.length,
      comments: comments.slice(0, site.pageSize),
    };
  },
};

export function issue(it, names, viewer) {
  const fields = Object.fromEntries(names.map((name) => [name, FIELDS[name](it, viewer)]));
  return { id: it.id, self: self(`issue/${it.id}`), key: it.key, fields: names.length ? fields : undefined };
}

/** Data Center gives the whole changelog, oldest first. Cloud gives only its newest page, newest first. */
export function changelog({ histories }, viewer) {
  const shown = site.isCloud ? histories.toReversed().slice(0, site.pageSize) : histories;
  const page = { startAt: 0, maxResults: shown.length, total: histories.length };
  return { ...page, histories: shown.map((it) => history(it, viewer)) };
}
