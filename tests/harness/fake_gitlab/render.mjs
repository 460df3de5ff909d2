// The JSON of replies.

import { readCommit } from "./git.mjs";
import { activeCars, approvalsLeft, hasApproved, hasConflict, mergeStatus } from "./merge_requests.mjs";
import { isFinished } from "./pipelines.mjs";
import { DEVELOPER, isIssue, PROJECT, projectUrl, settings, state, users } from "./state.mjs";
import { isDraft } from "./threads.mjs";

export function user({ id, username, name }) {
  const web_url = `${state.origin}/${username}`;
  return { id, username, name, state: "active", locked: false, avatar_url: null, web_url };
}

export const label = (name) => ({ id: 500 + state.labels.indexOf(name), name, color: "#6699cc", description: null });

function thread(it) {
  const reference = `${isIssue(it) ? "#" : "!"}${it.iid}`;
  const closing = it.state === "closed" ? it.stateEvents.at(-1) : undefined;
  return {
    id: it.id,
    iid: it.iid,
    project_id: PROJECT.id,
    title: it.title,
    description: it.description,
    state: it.state,
    created_at: it.createdAt,
    updated_at: it.updatedAt,
    closed_at: closing?.time ?? null,
    closed_by: closing ? user(closing.user) : null,
    labels: it.labels,
    author: user(it.author),
    assignee: null,
    assignees: [],
    milestone: null,
    discussion_locked: null,
    user_notes_count: it.notes.filter((note) => !note.system).length,
    references: { short: reference, relative: reference, full: `${PROJECT.path}${reference}` },
    web_url: `${projectUrl()}/-/${it.kind}/${it.iid}`,
  };
}

export function issue(it) {
  return {
    ...thread(it),
    type: "ISSUE",
    issue_type: "issue",
    confidential: it.isConfidential ?? false,
    moved_to_id: null,
  };
}

/** A merge request as lists show it. `unchecked` is the status that it has until GitLab has looked for conflicts. */
export function listedMergeRequest(it, unchecked = "unchecked") {
  const isKnown = it.isChecked || it.state !== "opened";
  const conflicts = it.isChecked && it.state === "opened" && hasConflict(it);
  const merging = it.state === "merged" ? it.stateEvents.at(-1) : undefined;
  const verdict = conflicts ? "cannot_be_merged" : "can_be_merged";
  return {
    ...thread(it),
    source_branch: it.source,
    target_branch: it.target,
    source_project_id: PROJECT.id,
    target_project_id: PROJECT.id,
    sha: it.head,
    draft: isDraft(it),
    work_in_progress: isDraft(it),
    reviewers: it.reviewers.map((reviewer) => user(reviewer.user)),
    merge_status: isKnown ? verdict : "checking",
    detailed_merge_status: isKnown ? mergeStatus(it) : unchecked,
    has_conflicts: conflicts,
    blocking_discussions_resolved: true,
    merge_when_pipeline_succeeds: activeCars().some((car) => car.request === it),
    merged_at: merging?.time ?? null,
    merge_user: merging ? user(merging.user) : null,
    merge_commit_sha: it.mergeCommit ?? null,
    squash_commit_sha: it.squashCommit ?? null,
    squash: it.squash ?? false,
    force_remove_source_branch: it.removesBranch ?? false,
  };
}

export function diffRefs(request) {
  const { base, head, start } = request.versions.at(-1);
  return { base_sha: base, head_sha: head, start_sha: start };
}

export function mergeRequest(it, viewer, unchecked = "checking") {
  const head_pipeline = it.pipeline ? fullPipeline(it.pipeline) : null;
  return {
    ...listedMergeRequest(it, unchecked),
    diff_refs: diffRefs(it),
    head_pipeline,
    pipeline: head_pipeline,
    merge_error: null,
    user: { can_merge: viewer.level >= settings.mergeLevel },
  };
}

export function approvals(it, viewer) {
  return {
    id: it.id,
    iid: it.iid,
    project_id: PROJECT.id,
    approved: approvalsLeft(it) === 0,
    approvals_required: settings.approvalsRequired,
    approvals_left: approvalsLeft(it),
    approved_by: it.approvals.map((approval) => ({ user: user(approval.user), approved_at: approval.time })),
    user_has_approved: hasApproved(it, viewer),
    user_can_approve: viewer.level >= DEVELOPER && !hasApproved(it, viewer),
  };
}

export function note(parent, it) {
  const isResolvable = it.type !== null && !isIssue(parent);
  return {
    id: it.id,
    type: it.type,
    body: it.body,
    author: user(it.author),
    created_at: it.createdAt,
    updated_at: it.updatedAt,
    system: it.system,
    internal: false,
    project_id: PROJECT.id,
    noteable_id: parent.id,
    noteable_iid: parent.iid,
    noteable_type: isIssue(parent) ? "Issue" : "MergeRequest",
    position: it.position,
    resolvable: isResolvable,
    resolved: isResolvable ? false : undefined,
  };
}

export function discussion(parent, id) {
  const notes = parent.notes.filter((it) => it.discussion === id);
  return { id, individual_note: notes[0].type === null, notes: notes.map((it) => note(parent, it)) };
}

export function event(parent, it) {
  const resource = { resource_type: isIssue(parent) ? "Issue" : "MergeRequest", resource_id: parent.id };
  const common = { id: it.id, user: user(it.user), created_at: it.time, ...resource };
  if (it.state) return { ...common, state: it.state };
  return { ...common, action: it.action, label: state.labels.includes(it.label) ? label(it.label) : null };
}

export function pipeline({ id, iid, sha, ref, source, status, createdAt, updatedAt }) {
  const times = { created_at: createdAt, updated_at: updatedAt };
  return {
    id,
    iid,
    project_id: PROJECT.id,
    sha,
    ref,
    source,
    status,
    ...times,
    web_url: `${projectUrl()}/-/pipelines/${id}`,
  };
}

export function fullPipeline(it) {
  const times = { started_at: it.createdAt, finished_at: isFinished(it.status) ? it.updatedAt : null };
  return { ...pipeline(it), ...times, tag: false, yaml_errors: null, user: user(users.maintainer) };
}

function check({ id, name, status, allow_failure, createdAt, updatedAt, pipeline }) {
  const times = { created_at: createdAt, started_at: createdAt, finished_at: isFinished(status) ? updatedAt : null };
  return { id, name, status, allow_failure, ref: pipeline.ref, ...times };
}

export function job(it) {
  const failure_reason = it.status === "failed" ? "script_failure" : undefined;
  const web_url = `${projectUrl()}/-/jobs/${it.id}`;
  return { ...check(it), stage: "test", failure_reason, pipeline: pipeline(it.pipeline), web_url };
}

/** A job or an external status. Nothing in the reply tells which of the two it is. */
export function commitStatus(it) {
  const details = { description: it.description ?? null, target_url: it.target_url ?? null };
  return { ...check(it), sha: it.pipeline.sha, pipeline_id: it.pipeline.id, ...details };
}

export function commit({ id, parents, time, message }) {
  const text = { title: message.split("\n")[0], message, web_url: `${projectUrl()}/-/commit/${id}` };
  return { id, short_id: id.slice(0, 8), parent_ids: parents, created_at: time, committed_date: time, ...text };
}

export function branch(name, viewer) {
  const isMain = name === "main";
  return {
    name,
    commit: commit(readCommit(state.branches.get(name))),
    default: isMain,
    protected: isMain,
    developers_can_push: false,
    developers_can_merge: isMain && settings.mergeLevel <= DEVELOPER,
    can_push: viewer.level > DEVELOPER || (viewer.level === DEVELOPER && !isMain),
  };
}

export function car(it) {
  const { id, iid, project_id, title, description, state, created_at, updated_at, web_url } = thread(it.request);
  return {
    id: it.id,
    merge_request: { id, iid, project_id, title, description, state, created_at, updated_at, web_url },
    user: user(it.user),
    pipeline: pipeline(it.pipeline),
    target_branch: it.request.target,
    status: it.mergedAt ? "merged" : "fresh",
    created_at: it.createdAt,
    updated_at: it.mergedAt ?? it.createdAt,
    merged_at: it.mergedAt,
  };
}

export function commentEvent(parent, it) {
  const target = { target_id: it.id, target_iid: it.id, target_type: it.type ?? "Note", target_title: parent.title };
  const common = { id: it.id, project_id: PROJECT.id, action_name: "commented on", created_at: it.createdAt };
  return { ...common, ...target, author: user(it.author), note: note(parent, it) };
}
