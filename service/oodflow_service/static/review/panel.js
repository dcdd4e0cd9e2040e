// The dialog that lists the answers, tests the detector against them, and makes a new version of them.

import { go } from "../address.js";
import { contextOnScreen } from "../context.js";
import { confirmed, openDialog } from "../dialogs.js";
import { button, byId, counted, el, muted, notice, number, sentence, setText, table, update } from "../dom.js";
import { Uploader } from "../jobs/upload.js";
import { acceptanceTest } from "./acceptance.js";
import { amend, cleanKind, openAnswers, takeBack, withLabel } from "./answers.js";
import { answersFor, teach } from "./lessons.js";

const dialog = byId("answers-dialog");
const uploader = new Uploader(byId("lesson-upload"));
let teaching = false;

export function tally(answers) {
  return `${number(withLabel(answers, "fine").length)} fine, ${counted(withLabel(answers, "defect").length, "defect")}`;
}

/** The context on screen if it is this detector's, or else that of its newest answer. */
function contextFor(detector) {
  const onScreen = contextOnScreen();
  return onScreen?.detector === detector ? onScreen : answersFor(detector).at(-1);
}

async function makeVersion(detector) {
  if (teaching) return;
  const { alpha } = contextFor(detector);
  teaching = true;
  draw();
  try {
    const job = await teach(detector, (path, fields) => uploader.start(path, fields));
    if (job) go(`jobs/${job.id}`, { alpha });
  } finally {
    teaching = false;
    draw();
  }
}

async function forget(detector) {
  const text = `${counted(answersFor(detector).length, "answer")} for ${detector} will be lost.`;
  if (await confirmed("Forget these answers?", text, "Forget them")) answersFor(detector).forEach(takeBack);
}

function kindField({ id, name, kind }, onRenamed) {
  function onchange({ target }) {
    amend(id, { kind: cleanKind(target.value) });
    return onRenamed();
  }
  const label = `Kind of ${name}`;
  return el("input", { value: kind, list: "kinds", maxlength: 64, "aria-label": label, "data-key": id, onchange });
}

function row(answer, onRenamed) {
  const { id, name, label, lost } = answer;
  return [
    [name, lost && el("p", { class: "bad" }, sentence(`Lost: ${lost}`))],
    label === "fine" ? "Fine" : ["Defect ", kindField(answer, onRenamed)],
    button("Leave out", () => takeBack(answer), { "aria-label": `Leave out ${name}`, "data-key": `leave ${id}` }),
  ];
}

function section(detector) {
  const answers = answersFor(detector);
  const lost = answers.filter((each) => each.lost);
  const acceptance = acceptanceTest(() => answersFor(detector), contextFor(detector));
  const make = { class: "push", "aria-disabled": String(teaching), "data-key": `teach ${detector}` };
  return el("section", { "aria-label": detector },
    el("div", { class: "row heading" },
      el("h3", {}, `${detector}: ${tally(answers)}`),
      button("Make a new version", () => makeVersion(detector), make),
      button("Forget", () => forget(detector), { "data-key": `forget ${detector}` })),
    muted("The new version learns these on top of the one in use, and takes over unless it is worse."),
    lost.length && notice(
      `The image of ${lost.map(({ name }) => name).join(", ")} is lost, so it cannot be taught. `,
      button("Leave the lost ones out", () => lost.forEach(takeBack))),
    acceptance.element,
    table(["Image", "Your answer", "Action"], answers.map((answer) => row(answer, acceptance.run))));
}

/** The kinds that a field for one suggests: those of the answers, and those that the version on screen knows. */
export function drawKinds() {
  const given = openAnswers().map(({ kind }) => kind);
  const kinds = [...new Set([...given, ...(contextOnScreen()?.knownKinds ?? [])])].filter(Boolean).sort();
  update(byId("kinds"), kinds, () => kinds.map((kind) => el("option", { value: kind })));
}

function draw() {
  const answers = openAnswers();
  setText(byId("answers"), `Answers: ${number(answers.length)}`);
  byId("answers").hidden = !answers.length;
  drawKinds();
  if (!dialog.open) return;
  const detectors = [...new Set(answers.map(({ detector }) => detector))];
  // A new kind draws nothing, or the field's blur would replace the button that is being clicked.
  const drawn = [teaching, answers.map(({ id, label, lost, version, result }) => [id, label, lost, version, result])];
  update(byId("answers-list"), drawn, () => [
    detectors.map(section),
    !detectors.length && muted("You have no answers waiting."),
  ]);
}

export function showAnswers() {
  update(byId("answers-list"), null, () => null);
  openDialog(dialog);
  draw();
}

byId("answers").onclick = showAnswers;
addEventListener("answers", draw);
addEventListener("hashchange", () => dialog.close());
