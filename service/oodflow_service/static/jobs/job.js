// One job's page: its progress, and then what came of it.

import { go } from "../address.js";
import { ifDeleted, json } from "../api.js";
import { choose } from "../chooser.js";
import { confirmed } from "../dialogs.js";
import { button, byId, el, muted, notice, poll, sentence, show, update } from "../dom.js";
import { fitHasEnded } from "../fit/view.js";
import { showLesson } from "../versions/lesson.js";
import { fitReport } from "../versions/report.js";
import { cancelJob, eraseJob } from "./actions.js";
import { state, title } from "./list.js";
import { JobProgress } from "./progress.js";
import { showResults } from "./results.js";

const POLL_MILLISECONDS = 500;

async function cancel(job) {
  const text = job.kind === "score"
    ? "The results so far are kept, and marked as partial."
    : "No new version will be made.";
  if (await confirmed("Cancel this job?", text, "Cancel the job")) await cancelJob(job);
}

async function erase(job) {
  const text = job.kind === "score"
    ? "Its results and pictures will be deleted from the server. This cannot be undone."
    : "Its record will be deleted from the server. A version that it made stays.";
  if (!(await confirmed("Erase this job?", text, "Erase the job"))) return;
  await eraseJob(job);
  go("batch");
}

function heading(job) {
  const action = job.finished ? ["Erase", () => erase(job)] : ["Cancel", () => cancel(job)];
  return [el("h2", {}, title(job)), state(job), button(...action, { class: "quiet push" })];
}

function ending(job) {
  const formIsKept = job.kind === "fit" && fitHasEnded(job);
  const backToForm = el("a", { href: "#fit" }, "Back to the form");
  return [
    job.error && el("p", { class: "bad" }, sentence(job.error)),
    job.kind === "fit" && job.summary?.note && notice(sentence(job.summary.note)),
    formIsKept && el("p", {}, backToForm, ", which still has your files and drawing."),
    job.kind === "teach" && !job.summary && muted("No version was made. Your answers are kept."),
  ];
}

async function showOutcome(place, job, signal) {
  if (job.kind === "score" && !job.damaged) return showResults(place, job, signal);
  if (!job.summary) return;
  choose(job.detector);
  if (job.kind === "fit") show(place, await fitReport(job.detector, job.summary, signal));
  else await showLesson(place, job, signal);
}

export function showJob(signal, id) {
  const top = el("div", { class: "row heading" });
  const status = el("div");
  const outcome = el("div");
  const progress = new JobProgress();
  show(byId("jobs-view"), top, status, outcome);
  return poll(signal, POLL_MILLISECONDS, async () => {
    const job = await json(`v1/jobs/${encodeURIComponent(id)}`, { signal }).catch(ifDeleted(null));
    if (!job) {
      const cause = muted("It has expired or been erased, or the address is wrong.");
      show(byId("jobs-view"), el("h2", {}, "No such job"), cause);
      return true;
    }
    update(top, job.status, () => heading(job));
    show(status, job.finished ? ending(job) : progress.draw(job));
    if (job.finished) await showOutcome(outcome, job, signal);
    return Boolean(job.finished);
  });
}
