// What a test can do and ask. Each control is one synchronous step, so no request sees half of it.

import { issueToken, limitedRoutes, tokens } from "./access.mjs";
import { git } from "./git.mjs";
import * as requests from "./merge_requests.mjs";
import { addBranchPipeline, addMergedPipeline, moveTrain, setExternalStatus, setJobs } from "./pipelines.mjs";
import { addUpload } from "./project_routes.mjs";
import * as render from "./render.mjs";
import { findThread, listThreads, nextId, settings, state, users } from "./state.mjs";
import { editThread, openThread, postNote } from "./text.mjs";
import { addSystemNote, changeState, setLabel } from "./threads.mjs";
import { webhooks } from "./webhooks.mjs";

const { maintainer } = users;
const issueOf = (iid) => findThread("issues", iid);
const requestOf = (iid) => findThread("merge_requests", iid);
const VERDICTS = {
  approve: requests.approve,
  request_changes: requests.requestChanges,
  comment: requests.leaveComments,
};

export const controls = {
  configure(changes) {
    const unknown = Object.keys(changes).find((key) => !(key in settings));
    if (unknown) throw new Error(`there is no setting ${unknown}`);
    Object.assign(settings, changes);
  },
  setRole(login, level) {
    users[login].level = level;
  },
  issueToken: (login, scopes) => issueToken(users[login], scopes),
  setRevoked(secret, isRevoked) {
    tokens.get(secret).isRevoked = isRevoked;
  },
  /** Answers the bot's next call to each of these routes with 429. */
  limitRate(...routes) {
    for (const route of routes) limitedRoutes.add(route);
  },
  addWebhook: (url, secret) => webhooks.push({ url, secret }),
  copyPull(iid, count) {
    const [original, all] = [requestOf(iid), state.threads.merge_requests];
    for (let nth = 1; nth <= count; nth++) {
      all.push({ ...original, id: nextId(), iid: all.length + 1, updatedAt: "2020-01-01T00:00:00.000Z" });
    }
    return all.length - count + 1;
  },
  botActions: () => state.botActions,

  makeConfidential(iid) {
    issueOf(iid).isConfidential = true;
  },
  deleteLabel(name) {
    state.labels = state.labels.filter((it) => it !== name);
    for (const issue of listThreads("issues")) issue.labels = issue.labels.filter((it) => it !== name);
  },
  openIssue: (login, title, description) => openThread("issues", users[login], { title, description }).iid,
  edit: (login, kind, iid, changes) => editThread(findThread(kind, iid), users[login], changes),
  setLabel: (iid, name, isOn) => setLabel(issueOf(iid), maintainer, name, isOn),
  block(iid, blocker) {
    const id = nextId();
    issueOf(iid).links.push({ id, issue: issueOf(blocker), type: "is_blocked_by" });
    issueOf(blocker).links.push({ id, issue: issueOf(iid), type: "blocks" });
    addSystemNote(issueOf(iid), maintainer, `marked this issue as blocked by #${blocker}`);
    addSystemNote(issueOf(blocker), maintainer, `marked this issue as blocking #${iid}`);
  },
  closeIssue: (iid) => changeState(issueOf(iid), maintainer, "close"),
  deleteIssue(iid) {
    issueOf(iid).isDeleted = true;
  },
  issue: (iid) => render.issue(issueOf(iid)),
  upload: (name, hex) => addUpload(name, Buffer.from(hex, "hex")).url,

  comment: (login, kind, iid, body) => postNote(findThread(kind, iid), users[login], body)?.id,
  /** The notes that are not GitLab's own, and the changes of state, oldest first. */
  history(kind, iid) {
    const thread = findThread(kind, iid);
    const notes = thread.notes.filter((it) => !it.system).map((it) => render.note(thread, it));
    return [...notes, ...thread.stateEvents.map((it) => render.event(thread, it))].sort((a, b) => a.id - b.id);
  },

  mergeRequests: () => listThreads("merge_requests").map((it) => render.listedMergeRequest(it)),
  /** Submits a review as GitLab's page does: first the diff notes, then the summary, then the verdict. */
  review(login, iid, verdict, summary, inline) {
    const [request, user] = [requestOf(iid), users[login]];
    for (const { path, line, body } of inline) {
      const place = { position_type: "text", old_path: path, new_path: path, old_line: null, new_line: line };
      postNote(request, user, body, { type: "DiffNote", position: { ...render.diffRefs(request), ...place } });
    }
    if (summary) postNote(request, user, summary);
    VERDICTS[verdict](request, user);
  },
  merge(iid) {
    const status = requests.mergeStatus(requestOf(iid));
    if (status !== "mergeable") throw new Error(`!${iid} cannot be merged: ${status}`);
    requests.merge(requestOf(iid), maintainer, {});
  },
  closeMergeRequest: (iid) => requests.closeMergeRequest(requestOf(iid), maintainer),
  deleteBranch(branch) {
    git("update-ref", "-d", `refs/heads/${branch}`);
    requests.noticePushes(maintainer);
  },

  setStatus: (sha, name, status, description) => setExternalStatus(sha, { name, status, description }).id,
  /** Adds a pipeline of the branch that holds the commit. `jobs` are as in `setJobs`. */
  runPipeline: (sha, jobs) => setJobs(addBranchPipeline(sha), jobs),
  runMergedPipeline: (iid, jobs) => setJobs(addMergedPipeline(requestOf(iid), "merge"), jobs),
  /** Sets jobs of the pipeline that the merge request's train runs, and lets the train act on the result. */
  setTrainJobs(iid, jobs) {
    const car = requests.activeCars().find((it) => it.request.iid === iid);
    if (!car) throw new Error(`!${iid} is in no train`);
    setJobs(car.pipeline, jobs);
    moveTrain();
  },
  train: () => requests.activeCars().map((car) => car.request.iid),
  leaveTrain: (iid) => requests.leaveTrain(requestOf(iid), maintainer),
};
