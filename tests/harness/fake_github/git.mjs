// The repository itself: a bare one, which real git serves, compares and merges.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { state } from "./state.mjs";

const GIT_DIR = `${state.folder}/repository.git`;
const IDENTITY = ["-c", "user.name=GitHub", "-c", "user.email=noreply@github.invalid"];
const PRE_RECEIVE = `#!/bin/sh
[ -z "$MAY_CHANGE_WORKFLOWS" ] || exit 0
while read -r _ new _; do
  git log --format= --name-only "$new" --not --all 2>/dev/null | grep -q '^.github/workflows/' || continue
  echo 'refusing to allow a GitHub App to create or update workflow without \`workflows\` permission' >&2
  exit 1
done
`;

export const git = (...args) => `${execFileSync("git", ["--git-dir", GIT_DIR, ...IDENTITY, ...args])}`.trim();

export function createRepository() {
  git("init", "--quiet", "--bare", "--initial-branch", "main");
  writeFileSync(`${GIT_DIR}/hooks/pre-receive`, PRE_RECEIVE, { mode: 0o755 });
}

export function readBranches() {
  const lines = git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").split("\n");
  return new Map(lines.filter(Boolean).map((line) => line.split(" ")));
}

const merges = new Map();

/** The tree that a merge would give, or null for a conflict. */
export function mergedTree(base, head) {
  if (!merges.has(base + head)) {
    const { status, stdout, stderr } = spawnSync("git", [
      "--git-dir",
      GIT_DIR,
      "merge-tree",
      "--write-tree",
      base,
      head,
    ]);
    if (status > 1) throw new Error(`git merge-tree, which needs git 2.38: ${stderr}`);
    merges.set(base + head, status === 0 ? `${stdout}`.trim() : null);
  }
  return merges.get(base + head);
}

/** Answers one request of git's smart HTTP protocol. */
export async function serveGit(request, body, path, query, { login, permissions }) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: GIT_DIR,
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: request.headers["git-protocol"],
    PATH_INFO: path,
    QUERY_STRING: query,
    REQUEST_METHOD: request.method,
    REMOTE_USER: login,
    CONTENT_TYPE: request.headers["content-type"],
    CONTENT_LENGTH: body.length,
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    MAY_CHANGE_WORKFLOWS: permissions.workflows,
  };
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "inherit"] });
  // It may answer without reading all of the request.
  backend.stdin.on("error", () => {}).end(body);
  const [output] = await Promise.all([buffer(backend.stdout), once(backend, "close")]);
  const end = output.indexOf("\r\n\r\n");
  const lines = `${output.subarray(0, end)}`.split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  return { status: Number.parseInt(Status, 10), headers, body: output.subarray(end + 4) };
}
