// The two things for which REST has no call. They are recognised by name; the query is not checked against a schema.

import { authorise } from "./access.mjs";
import { touch } from "./changes.mjs";
import { Refusal, state, threads } from "./state.mjs";

// GraphQL's errors come with status 200.
const failure = (type, message) => ({ data: null, errors: [{ type, message }] });

export function graphql(token, { query, variables = {} }) {
  const argument = (name) => {
    const [, variable, literal] = new RegExp(`[({,\\s]${name}:\\s*(?:\\$(\\w+)|"?([\\w-]+))`).exec(query) ?? [];
    return variable ? variables[variable] : literal;
  };
  try {
    if (query.includes("markPullRequestReadyForReview")) return markReady(token, argument("pullRequestId"));
    if (query.includes("lastEditedAt")) return lastEdit(token, query, Number(argument("number")));
  } catch (error) {
    if (error instanceof Refusal) return failure("FORBIDDEN", error.message);
    throw error;
  }
  throw new Error(`the fake does not know this GraphQL: ${query}`);
}

function markReady(token, id) {
  authorise(token, "pull_requests=write");
  const thread = threads().find((it) => it.pull && it.nodeId === id);
  if (!thread) return failure("NOT_FOUND", `Could not resolve to a node with the global id of '${id}'`);
  thread.pull.isDraft = false;
  touch(thread, token.login, "ready_for_review");
  return { data: { markPullRequestReadyForReview: { clientMutationId: null, pullRequest: { isDraft: false } } } };
}

function lastEdit(token, query, number) {
  authorise(token, "issues=read");
  const thread = state.threads.get(number);
  if (!thread || thread.isDeleted || thread.pull) {
    return failure("NOT_FOUND", `Could not resolve to an Issue with the number of ${number}.`);
  }
  // Nobody changes a title here.
  const renames = query.includes("timelineItems") && { timelineItems: { nodes: [] } };
  return { data: { repository: { issue: { lastEditedAt: thread.edited, ...renames } } } };
}
