// Signed webhooks. As on GitHub, one that fails is not sent again.

import { createHmac, randomUUID } from "node:crypto";
import { repository, user } from "./render.mjs";

export const webhooks = [];

/** `payload` is a function, so that nothing is rendered while nobody listens. */
export function announce(event, sender, payload) {
  for (const { url, secret } of webhooks) {
    const body = JSON.stringify({ ...payload(), repository: repository(), sender: user(sender) });
    const headers = {
      "content-type": "application/json",
      "x-github-event": event,
      "x-github-delivery": randomUUID(),
      "x-hub-signature-256": `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`,
    };
    fetch(url, { method: "POST", headers, body, redirect: "manual", signal: AbortSignal.timeout(10_000) })
      .then((reply) => reply.text())
      .catch((error) => console.error(`the ${event} webhook was lost: ${error}`));
  }
}
