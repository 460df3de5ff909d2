// The race tab: how the candidates fared, why the winner won, and any two of their changes side by side.

import { artefactText, call } from "../api/calls.js";
import { h, render } from "../ui/dom.js";
import { capital, money, word } from "../ui/format.js";
import { ask } from "../ui/forms.js";
import { diffstat } from "../ui/status.js";
import { badge, button, card, field, notice, table, toast } from "../ui/widgets.js";
import { Comments } from "./comments.js";
import { nearness } from "./diff.js";
import { fileView } from "./diff-file.js";
import { parseDiff } from "./diff-parse.js";
import { give, hasOpenPull, versionField } from "./verbs.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Tone } from "../ui/widgets.js" */

/** @type {Record<string, Tone>} */
const TONES = { queued: "quiet", running: "busy", finished: "ready", failed: "bad", stopped: "quiet" };

/** @type {(candidate: Candidate, race: Race) => Child} */
function state(candidate, { winner }) {
  if (candidate.number === winner) return badge("good", "Winner");
  const name = word(candidate.state);
  return badge(TONES[name], capital(name), name !== "finished" && ` at ${candidate.phase}`);
}

/** @type {(candidate: Candidate) => Child} */
function findings({ evidence, failure, passesTestsOf, failsTestsOf }) {
  const lines = [
    failure.split("\n")[0],
    evidence?.concerns ?? [],
    failsTestsOf.map((other) => `Fails the new tests of candidate ${other}.`),
    passesTestsOf.map((other) => `Passes the new tests of candidate ${other}.`),
    evidence?.findings[0],
  ];
  return lines.flat().map((line) => line && h("p", {}, line));
}

/** @type {(task: Task, candidate: Candidate) => void} */
function confirmPick(task, { number }) {
  const isOver = Boolean(task.endTime || task.race?.reasons.length);
  const effect = isOver
    ? "A new round begins with this candidate's work, which is checked and reviewed. This round's work is kept."
    : "The other candidates stop, and their work is kept. This one goes on through the checks that it has yet to pass.";
  ask(
    `Go on with candidate ${number}?`,
    {
      label: hasOpenPull(task) ? "Pick and close the pull request" : "Pick candidate",
      kind: hasOpenPull(task) ? "danger" : "primary",
      draft: `pick ${task.id} ${number}`,
      action: async (_, attempt) => {
        await give(task, "pick", { candidate: String(number) }, attempt);
        toast(`Picked candidate ${number}.`);
      },
    },
    h("p", "muted", effect),
    hasOpenPull(task) && notice("bad", `This closes pull request ${task.prNumber}.`),
    versionField(task),
  );
}

/** @type {(task: Task, race: Race, maySteer: boolean) => Child} */
function standings(task, race, maySteer) {
  const mayPick = (/** @type {Candidate} */ { number, hasWork }) =>
    maySteer && task.allowedDirectives.includes("pick") && hasWork && number !== race.winner;
  const reasons = race.reasons.map((reason) => h("li", {}, reason));
  return [
    reasons.length > 0 && card("Why", h("ul", "bullets", reasons)),
    table(
      ["Candidate", "State", "Evidence", "Change", "Cost", ""],
      race.candidates.map((it) => [
        it.taskId,
        [h("a", { href: `#/tasks/${it.taskId}` }, `Candidate ${it.number}`), h("p", "muted", it.agent)],
        state(it, race),
        findings(it),
        it.change && diffstat(it.change),
        it.costUsd !== undefined && money(it.costUsd),
        mayPick(it) && button(`Pick ${it.number}`, () => confirmPick(task, it)),
      ]),
    ),
  ];
}

/**
 * One half of the comparison. It shows the change of the candidate that its list names.
 * @type {(label: string, signal: AbortSignal) => {element: HTMLElement, show: (race: Race, first: Candidate) => Promise<void>}}
 */
function side(label, signal) {
  const [choice, files] = [h("select"), h("div", "stack tight")];
  const [whenNear, comments] = [nearness(signal), new Comments("", () => {})];
  /** @type {Candidate[]} */
  let candidates = [];
  let shown = "";
  const chosen = () => candidates.find(({ taskId }) => taskId === choice.value);
  const wanted = () => `${choice.value} ${chosen()?.change?.commit}`;

  async function draw() {
    const version = wanted();
    if (version === shown) return;
    const task = await call("TaskService/GetTask", { id: choice.value });
    const [diff, { change }] = [(await artefactText(task, "change.diff")) ?? "", task];
    if (version !== wanted()) return;
    shown = version;
    if (!change) return files.replaceChildren(h("p", "muted", "This candidate has made no commit."));
    const view = { change, from: task.base, isSplit: false, comments, whenNear };
    files.replaceChildren(...parseDiff(diff).map((file) => fileView(file, view)));
  }

  choice.onchange = () => draw().catch((error) => toast(error.message, "bad"));
  return {
    element: h("section", { class: "stack tight", "aria-label": `${label} change` }, field(label, choice), files),
    show(race, first) {
      candidates = race.candidates;
      if (!chosen()) {
        choice.replaceChildren(...candidates.map((it) => h("option", { value: it.taskId }, `Candidate ${it.number}`)));
        choice.value = first.taskId;
      }
      return draw();
    },
  };
}

/** @type {import("./page.js").Tab} */
export function raceTab(panel, signal, _comments, maySteer) {
  const [top, sides] = [h("div", "stack"), [side("Compare", signal), side("With", signal)]];
  const halves = sides.map(({ element }) => element);
  panel.append(top, h("div", "halves", halves));
  return async (task) => {
    const { race } = task;
    if (!race) return;
    render(top, standings(task, race, maySteer));
    const winnerFirst = race.candidates.toSorted((a, b) => +(b.number === race.winner) - +(a.number === race.winner));
    await Promise.all(sides.map(({ show }, at) => show(race, winnerFirst[at])));
  };
}
