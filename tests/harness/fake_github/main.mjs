// A stateful GitHub on loopback, run as `node main.mjs FOLDER [enterprise]`. It prints the origin of its API and git,
// and a second origin, which has the job logs and the test's controls.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { liveToken } from "./access.mjs";
import { serveApi, violation } from "./api.mjs";
import { noticePushes } from "./changes.mjs";
import { controls } from "./controls.mjs";
import { load } from "./description.mjs";
import { createRepository, serveGit } from "./git.mjs";
import { operations } from "./operations.mjs";
import { OWNER, REPO, state } from "./state.mjs";

const GIT_PATH = new RegExp(`^/${OWNER}/${REPO}(?:\\.git)?(/info/refs|/git-upload-pack|/git-receive-pack)$`);

async function serveGitHub(request, url, body) {
  const upload = /^\/user-attachments\/files\/(\d+)\//.exec(url.pathname)?.[1];
  if (upload) {
    const mayRead = liveToken(request.headers.authorization?.split(" ")[1]) && state.uploads[upload];
    return mayRead ? { status: 302, headers: { location: `${state.storage}/uploads/${upload}` } } : { status: 404 };
  }
  const path = GIT_PATH.exec(url.pathname)?.[1];
  if (!path) return serveApi(request, url, body);

  const basic = /^basic (.+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "";
  const token = liveToken(`${Buffer.from(basic, "base64")}`.split(":")[1]);
  const isPush = request.url.endsWith("git-receive-pack");
  let reply;
  if (!token) {
    reply = {
      status: 401,
      headers: { "www-authenticate": 'Basic realm="GitHub"' },
      body: "Invalid username or token.",
    };
  } else if (!token.permissions.contents || (isPush && token.permissions.contents !== "write")) {
    reply = { status: 403, headers: { "content-type": "text/plain" }, body: "Write access to repository not granted." };
  } else {
    reply = await serveGit(request, body, path, url.search.slice(1), token);
    if (path === "/git-receive-pack") noticePushes(token.login);
  }
  const entry = { time: Date.now(), operation: isPush ? "git/push" : "git/fetch", path, is_creation: false };
  if (basic) state.requests.push({ ...entry, token: token?.serial, status: reply.status });
  return reply;
}

function serveStorage(request, url, body) {
  const [, area, name] = url.pathname.split("/");
  if (area === "controls") return { status: 200, body: JSON.stringify(controls[name](...JSON.parse(body)) ?? null) };
  if (request.headers.authorization) {
    violation("the token followed a redirect to another origin");
    return { status: 401 };
  }
  if (area === "uploads") return { status: 200, body: Buffer.from(state.uploads[name], "hex") };
  const log = state.checkRuns.find((it) => it.id === Number(name))?.log;
  return log && Number(url.searchParams.get("expires")) > Date.now() ? { status: 200, body: log } : { status: 403 };
}

async function listen(serve) {
  const server = createServer({ keepAliveTimeout: 600_000, noDelay: true }, async (request, response) => {
    // A test may kill the caller in the middle of its request.
    const body = await buffer(request).catch(() => null);
    if (!body) return;
    try {
      const reply = await serve(request, new URL(request.url, state.origin), body);
      response.writeHead(reply.status, reply.headers).end(reply.body);
    } catch (error) {
      violation(`${request.method} ${request.url}: ${error.stack}`);
      response.writeHead(500).end(error.message);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

load(Object.keys(operations));
createRepository();
state.origin = await listen(serveGitHub);
state.storage = await listen(serveStorage);
console.log(`serving ${state.origin} ${state.storage}`);
