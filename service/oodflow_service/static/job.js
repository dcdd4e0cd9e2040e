// One job's page: its progress, and then what came of it.

import { call, ifDeleted, json } from "./api.js";
import { choose } from "./chooser.js";
import { confirmed } from "./dialogs.js";
import { button, byId, el, muted, number, poll, sentence, show, update } from "./dom.js";
import { fitResult, lessonResult } from "./fitted.js";
import { state, title } from "./joblist.js";
import { showResults } from "./results.js";

const POLL_MILLISECONDS = 500;
const STAGES = [
  [/autoencoder/, "Learning what the images look like"],
  [/patches/, "Collecting their normal details"],
  [/flow|likelihoods/, "Learning how they vary"],
  [/validation|calibration/, "Testing itself on images that it did not learn from"],
  [/reading|decode/, "Reading the images"],
  [/./, "Studying the images"],
];

function progress({ kind, status, progress: { done, total, stage } }) {
  const doing = kind === "score" ? "Images scored" : stage ? STAGES.find(([pattern]) => pattern.test(stage))[1] : "Starting";
  return [
    el("progress", { "aria-label": "Progress", max: total || null, value: total && (stage || kind === "score") ? done : null }),
    muted(status === "queued" ? "Waiting for a worker." : kind === "score" ? `${doing}: ${number(done)} of ${number(total)}` : `${doing}…`),
    muted("You can close this page. The job goes on, and this address finds it again."),
  ];
}

async function cancel(job) {
  const text = job.kind === "score" ? "The results so far are kept, and marked as partial." : "No new version will be made.";
  if (await confirmed("Cancel this job?", text, "Cancel the job")) await call(`v1/jobs/${job.id}`, { method: "DELETE" });
}

export function showJob(signal, id) {
  const [heading, running, outcome] = [el("div", { class: "row heading" }), el("div"), el("div")];
  show(byId("jobs-view"), heading, running, outcome);
  return poll(signal, POLL_MILLISECONDS, async () => {
    const job = await json(`v1/jobs/${encodeURIComponent(id)}`, { signal }).catch(ifDeleted(null));
    if (!job) show(outcome, el("h2", {}, "No such job"), muted("It has expired, or the address is wrong."));
    if (!job) return true;
    update(heading, job.status, () => [el("h2", {}, title(job)), state(job), !job.finished && button("Cancel", () => cancel(job), { class: "quiet push" })]);
    show(running, job.finished ? job.error && el("p", { class: "bad" }, sentence(job.error)) : progress(job));
    if (!job.finished) return false;
    if (job.kind === "score" && !job.damaged) await showResults(outcome, job, signal);
    else if (job.summary) {
      choose(job.detector);
      show(outcome, await (job.kind === "fit" ? fitResult : lessonResult)(job, signal));
    }
    return true;
  });
}
