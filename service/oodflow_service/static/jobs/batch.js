// The Batch view: starting a batch, and finding earlier jobs.

import { address, go, withQuery } from "../address.js";
import { json, ofDetector } from "../api.js";
import { chosenDetector, current } from "../chooser.js";
import { byId, counted, el, guarded, muted, poll, update } from "../dom.js";
import { dropZone } from "../drop.js";
import { jobList, listed } from "./list.js";
import { Uploader } from "./upload.js";

const JOBS_A_PAGE = 20;
const REFRESH_MILLISECONDS = 3000;

const form = byId("batch-form");
const start = byId("batch-start");
const uploader = new Uploader(byId("batch-upload"));
let chosen = [];
/** The described version that the batch will go to. It is null until the server has named it. */
let detector = null;
let uploading = false;

function drawForm() {
  form.hidden = !chosen.length;
  start.disabled = uploading || !detector;
  if (form.hidden || uploading) return;
  const files = chosen.length === 1 ? chosen[0].name : counted(chosen.length, "file");
  const scorer = detector ? `version ${detector.version} of ${detector.name}` : "the detector that you choose above";
  byId("batch-chosen").textContent = `${files} will be scored with ${scorer}.`;
  start.textContent = detector ? `Score with ${detector.name}` : "Score";
}

export function chooseForBatch(files) {
  if (uploading) throw new Error("An upload is running. Wait for it, or cancel it");
  chosen = files;
  drawForm();
}

function pager(jobs, before) {
  const older = jobs.length > JOBS_A_PAGE && withQuery("#batch", { before: jobs[JOBS_A_PAGE - 1].id });
  return el("p", { class: "row" },
    before && el("a", { href: "#batch" }, "Newest jobs"),
    older && el("a", { href: older }, "Older jobs"));
}

async function drawJobs(signal) {
  const { before } = address().options;
  const { jobs } = await json(withQuery("v1/jobs", { limit: JOBS_A_PAGE + 1, before }), { signal });
  update(byId("jobs"), [before, listed(jobs)], () => [
    jobs.length ? jobList(jobs.slice(0, JOBS_A_PAGE)) : muted("There are none yet."),
    pager(jobs, before),
  ]);
}

export function showBatch(signal) {
  detector = null;
  drawForm();
  return poll(signal, REFRESH_MILLISECONDS, async () => {
    await drawJobs(signal);
    detector = await current(signal);
    drawForm();
  });
}

dropZone(byId("batch-drop"), (files) => {
  chooseForBatch(files);
  start.focus();
});

byId("batch-clear").onclick = () => {
  uploader.cancel();
  chosen = [];
  drawForm();
};

form.onsubmit = guarded(async (event) => {
  event.preventDefault();
  if (start.disabled) return;
  const path = withQuery(ofDetector(chosenDetector(), "/jobs"), { keep_images: byId("batch-keep").checked });
  uploading = true;
  drawForm();
  try {
    const job = await uploader.start(path, { files: chosen });
    if (!job) return;
    chosen = [];
    // Someone who has gone on to another view is not pulled out of it.
    if (address().view === "batch") go(`jobs/${job.id}`);
  } finally {
    uploading = false;
    drawForm();
  }
});
