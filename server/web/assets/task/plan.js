// The plan: its steps as a graph and a list, its files, risks and prose.

import { artefact, artefactText } from "../api/calls.js";
import { h, render, svg } from "../ui/dom.js";
import { remark } from "../ui/format.js";
import { inline, markdown } from "../ui/markdown.js";
import { badge, card, empty } from "../ui/widgets.js";

const NODE = { width: 200, height: 76, gapX: 48, gapY: 16 };

/**
 * Puts each step one column to the right of the last that it depends on. The server has refused any cycle.
 * @param {PlanStep[]} steps
 */
function layOut(steps) {
  /** @type {Map<string, {column: number, row: number}>} */
  const places = new Map();
  for (let [column, left] = [0, steps]; left.length && column < steps.length; column++) {
    const ready = left.filter((step) => (step.depends_on ?? []).every((id) => places.has(id.trim())));
    for (const [row, step] of ready.entries()) places.set(step.id.trim(), { column, row });
    left = left.filter((step) => !places.has(step.id.trim()));
  }
  /** @param {string} id */
  return (id) => {
    const { column = 0, row = 0 } = places.get(id.trim()) ?? {};
    return { x: column * (NODE.width + NODE.gapX), y: row * (NODE.height + NODE.gapY) };
  };
}

/** @param {PlanStep[]} steps */
function graph(steps) {
  const placeOf = layOut(steps);
  /** @type {(from: string, to: string) => SVGElement} */
  const edge = (from, to) => {
    const [start, end] = [placeOf(from), placeOf(to)];
    const [x, y, bend] = [start.x + NODE.width, start.y + NODE.height / 2, NODE.gapX / 2];
    const endY = end.y + NODE.height / 2;
    // An edge that skips a column runs in the gap between two rows, and so behind no step.
    const track = start.y + NODE.height + NODE.gapY / 2;
    const turn = end.x - NODE.gapX;
    const detour = turn > x ? `C${x + bend} ${y} ${x + bend} ${track} ${x + NODE.gapX} ${track}H${turn}` : "";
    const arrival = `C${turn + bend} ${detour ? track : y} ${turn + bend - 6} ${endY} ${end.x - 2} ${endY}`;
    return svg("path", { d: `M${x} ${y}${detour}${arrival}m-5 -4l5 4l-5 4` });
  };
  const nodes = steps.map((step, at) => {
    const { x, y } = placeOf(step.id);
    const style = `left: ${x}px; top: ${y}px; width: ${NODE.width}px; height: ${NODE.height}px`;
    const onclick = () => document.getElementById(`step-${at}`)?.focus();
    return h("button", { type: "button", style, onclick }, h("b", {}, step.id), h("span", {}, step.summary));
  });
  const places = steps.map((step) => placeOf(step.id));
  const width = places.reduce((most, { x }) => Math.max(most, x), 0) + NODE.width;
  const height = places.reduce((most, { y }) => Math.max(most, y), 0) + NODE.height + NODE.gapY;
  const edges = steps.map((step) => (step.depends_on ?? []).map((id) => edge(id, step.id)));
  const drawing = svg("svg", { width, height, "aria-hidden": "true" }, edges);
  return h("div", "graph", h("div", { style: `width: ${width}px; height: ${height}px` }, drawing, nodes));
}

/** @type {(step: PlanStep, at: number) => HTMLElement} */
const stepItem = (step, at) =>
  h(
    "li",
    { id: `step-${at}`, tabindex: -1 },
    badge("quiet", step.id),
    h(
      "div",
      {},
      h("strong", {}, inline(step.summary ?? "")),
      Boolean(step.depends_on?.length) && h("small", {}, `After ${step.depends_on?.join(", ")}`),
      h(
        "ul",
        "bullets",
        step.acceptance.map((line) => h("li", {}, inline(line))),
      ),
    ),
  );

/** @param {Artefacts["plan/context.json"]} plan */
function asides(plan) {
  const files = (plan.files ?? []).map(({ path, action, reason }) =>
    h("li", {}, h("div", {}, h("span", "mono", path), h("small", {}, [action, reason].filter(Boolean).join(": ")))),
  );
  const risks = (plan.risks ?? []).map((given) => {
    const { risk, mitigation } = typeof given === "string" ? { risk: given } : given;
    return h("li", {}, h("div", {}, inline(risk), h("small", {}, mitigation)));
  });
  const assumptions = (plan.assumptions ?? []).map((given) => h("li", {}, h("div", {}, inline(remark(given)))));
  const lists = Object.entries({ Files: files, Risks: risks, Assumptions: assumptions });
  return lists.map(([title, items]) => items.length > 0 && card(title, h("ul", "list", items)));
}

/** @type {import("./page.js").Tab} */
export function planTab(panel) {
  let shown = "";
  return async (task) => {
    const version = `${task.approvalDigest} ${task.artefacts} ${task.currentPhase}`;
    if (version === shown) return;
    const notes = task.artefacts.filter((name) => /^plan\/.*\.md$/.test(name));
    const [plan, ...prose] = await Promise.all([
      artefact(task, "plan/context.json"),
      ...notes.map((name) => artefactText(task, name)),
    ]);
    shown = version;
    const words = notes.map((name, at) => card(name.slice("plan/".length), markdown(prose[at] ?? "")));
    if (!plan)
      return render(panel, words.length ? words : empty("No plan yet", "It appears here when the plan phase has run."));
    const steps = card("What each step must achieve", h("ol", "list", plan.steps.map(stepItem)));
    render(
      panel,
      card("Steps", graph(plan.steps)),
      h("div", "split", h("div", "stack", steps, words), h("div", "stack", asides(plan))),
    );
  };
}
