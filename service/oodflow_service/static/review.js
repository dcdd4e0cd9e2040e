// The operator's answers. They wait in this tab until they are made into a new version.

import { go } from "./address.js";
import { json, ofDetector, startJob } from "./api.js";
import { confirmed } from "./dialogs.js";
import { button, byId, counted, el, number, poll, show } from "./dom.js";

const MOST_OF_A_KIND = 200;
const POLL_MILLISECONDS = 500;
const answers = new Map();
let teaching = false;

export const answerTo = (key) => answers.get(key)?.kind;
const of = (detector, kind) => [...answers.values()].filter((each) => each.detector === detector && (!kind || each.kind === kind));

/** The same answer again takes it back. `original` is asked for now, since a camera's gallery soon moves on. */
export async function answer(key, kind, detector, name, original) {
  const before = answers.get(key);
  if (before?.kind === kind) answers.delete(key);
  else if (of(detector, kind).length >= MOST_OF_A_KIND) throw new Error(`One version takes ${MOST_OF_A_KIND} answers of a kind: make it first`);
  else answers.set(key, { key, kind, detector, name: name.split("/").pop(), file: before?.file ?? original() });
  draw();
  try {
    await answers.get(key)?.file;
  } catch (error) {
    answers.delete(key);
    draw();
    throw error;
  }
}

async function teach(detector) {
  const taken = of(detector), files = (kind) => Promise.all(of(detector, kind).map(async ({ name, file }) => ({ name, file: await file })));
  teaching = true;
  draw();
  try {
    const job = await startJob(ofDetector(detector, "/teach"), { fine: await files("fine"), defect: await files("defect") });
    for (const each of taken) each.job = job.id;
    poll(null, POLL_MILLISECONDS, () => followLesson(job.id));
    go(`jobs/${job.id}`);
  } finally {
    teaching = false;
    draw();
  }
}

/** Answers stay until their lesson has succeeded, so that a failed one loses none. It is followed in any view. */
async function followLesson(id) {
  const { finished, status } = await json(`v1/jobs/${id}`);
  if (!finished) return false;
  for (const each of answers.values()) if (each.job === id) status === "succeeded" ? answers.delete(each.key) : delete each.job;
  draw();
  return true;
}

async function forget(detector) {
  if (!(await confirmed("Forget these answers?", `${counted(of(detector).length, "answer")} for ${detector} will be lost.`, "Forget them"))) return;
  for (const { key } of of(detector)) answers.delete(key);
  draw();
}

function draw() {
  const detectors = new Set([...answers.values()].filter(({ job }) => !job).map(({ detector }) => detector));
  show(byId("answers"), [...detectors].map((detector) =>
    el("div", { class: "row" },
      el("span", {}, `Your answers for ${detector}: ${number(of(detector, "fine").length)} fine, ${counted(of(detector, "defect").length, "defect")}.`),
      button("Make a new version", () => teach(detector), { class: "push", disabled: teaching }),
      button("Forget", () => forget(detector)))));
  dispatchEvent(new Event("answers"));
}

addEventListener("beforeunload", (event) => [...answers.values()].some(({ job }) => !job) && event.preventDefault());
