// The Batch view: starting a batch, and finding earlier jobs.

import { address, go, withQuery } from "./address.js";
import { json, ofDetector, startJob } from "./api.js";
import { current } from "./chooser.js";
import { byId, counted, el, guarded, muted, poll, update } from "./dom.js";
import { dropZone } from "./drop.js";
import { jobList, listed } from "./joblist.js";

const JOBS_A_PAGE = 20, REFRESH_MILLISECONDS = 3000;
const form = byId("batch-form"), start = byId("batch-start");
let chosen = [], detector = null;

function drawForm() {
  form.hidden = !chosen.length || !detector;
  if (form.hidden) return;
  byId("batch-chosen").textContent = `${chosen.length === 1 ? chosen[0].name : counted(chosen.length, "file")} will be scored with the detector chosen above.`;
  start.textContent = start.disabled ? "Uploading…" : `Score with ${detector.name}`;
}

export function showBatch(signal) {
  detector = null;
  drawForm();
  return poll(signal, REFRESH_MILLISECONDS, async () => {
    detector = await current(signal);
    drawForm();
    const { before } = address().options, { jobs } = await json(withQuery("v1/jobs", { limit: JOBS_A_PAGE + 1, before }), { signal });
    update(byId("jobs"), [before, listed(jobs)], () => [
      jobs.length ? jobList(jobs.slice(0, JOBS_A_PAGE)) : muted("There are none yet."),
      el("p", { class: "row" },
        before && el("a", { href: "#batch" }, "Newest jobs"),
        jobs.length > JOBS_A_PAGE && el("a", { href: `#batch?before=${jobs[JOBS_A_PAGE - 1].id}` }, "Older jobs")),
    ]);
  });
}

dropZone(byId("batch-drop"), (files) => {
  chosen = files;
  drawForm();
  start.focus();
});
form.onreset = () => {
  chosen = [];
  drawForm();
};
form.onsubmit = guarded(async (event) => {
  event.preventDefault();
  start.disabled = true;
  drawForm();
  try {
    const job = await startJob(withQuery(ofDetector(detector.name, "/jobs"), { keep_images: byId("batch-keep").checked }), { files: chosen });
    chosen = [];
    go(`jobs/${job.id}`);
  } finally {
    start.disabled = false;
    drawForm();
  }
});
