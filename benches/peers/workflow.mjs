// The Temporal side of peers.mjs: one workflow per task, one activity per phase.
import { proxyActivities } from "@temporalio/workflow";

const { phase } = proxyActivities({ startToCloseTimeout: "5 minutes" });

export async function pipeline(task, phases) {
  for (let index = 0; index < phases; index++) await phase(task, index);
}
