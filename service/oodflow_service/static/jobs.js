// The Batch and Fit views: both submit a job and follow it.

import { call, get, upload } from "./api.js";
import { badge, byId, el, guarded, muted, number, percent, pictureGrid } from "./dom.js";
import { dropZone } from "./drop.js";
import { shifts } from "./monitor.js";

const TONES = { succeeded: "good", failed: "bad" };
const POLL_MILLISECONDS = 500;

const figures = (pairs) =>
  el("div", { class: "figures" }, pairs.map(([value, label]) => el("div", {}, el("b", {}, value), label)));

function batchSummary({ summary, skipped }) {
  return [
    figures([[number(summary.scored), "scored"], [number(summary.flagged), "flagged"],
      [number(summary.expected_flagged), "expected by chance"], [number(summary.errors), "unreadable"],
      [number(skipped), "other files skipped"]]),
    summary.drift.drift && [el("h4", {}, "As a whole, this batch differs from the normal images"), shifts(summary.drift)],
    summary.strangest.length && [el("h4", {}, "The strangest images"), pictureGrid(summary.strangest)],
  ].flat();
}

function fitSummary({ summary: { images, alpha, strangest } }) {
  return [
    figures([[number(images.given), "images given"], [number(images.unreadable), "unreadable"],
      [number(images.duplicates + images.repeats), "copies"], [percent(alpha), "false-alarm rate"]]),
    ...(images.warnings ?? []).map((warning) => el("p", { class: "bad" }, warning)),
    el("h4", {}, "The strangest that it was given"),
    muted("If any of these is not normal, remove it and fit again."),
    el("ol", {}, strangest.map(({ filename }) => el("li", {}, filename))),
  ];
}

async function download(job) {
  const href = URL.createObjectURL(await (await call(`v1/jobs/${job.id}/results?format=csv`)).blob());
  el("a", { href, download: `${job.detector}-results.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function jobCard(job) {
  const action = job.finished
    ? job.kind === "score" && el("button", { class: "push", onclick: () => download(job) }, "Download CSV")
    : el("button", { class: "push quiet", onclick: () => call(`v1/jobs/${job.id}`, { method: "DELETE" }) }, "Cancel");
  return el("article", { class: "card" },
    el("div", { class: "row" },
      badge(job.status, TONES[job.status]), el("h3", {}, job.version ? `${job.detector}@${job.version}` : job.detector ?? job.id), action),
    !job.finished && [el("progress", { "aria-label": "Progress" }), muted("")],
    job.error && el("p", { class: "bad" }, job.error),
    job.summary && (job.kind === "score" ? batchSummary(job) : fitSummary(job)));
}

function showProgress(place, { done, total, stage }) {
  if (total) Object.assign(place.querySelector("progress"), { max: total, value: done });
  place.querySelector("progress + p").textContent = `${stage ?? "Images"}: ${number(done)}${total ? ` of ${number(total)}` : ""}`;
}

/** Shows a job until it ends, or until another takes its place. The card is rebuilt rarely, to keep the focus. */
async function follow(id, place) {
  place.dataset.job = id;
  for (let shown; ; await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS))) {
    const job = await get(`v1/jobs/${id}`);
    if (place.dataset.job !== id) return null;
    if (job.status !== shown) place.replaceChildren(jobCard(job));
    if (job.finished) return job;
    shown = job.status;
    showProgress(place, job.progress);
  }
}

async function submit(route, files, place) {
  place.dataset.job = "";
  place.replaceChildren(muted(`Uploading ${number(files.length)} files…`));
  const job = await upload(route, files).finally(() => place.replaceChildren());
  return follow(job.id, place);
}

export async function showRecentJobs() {
  const { jobs } = await get("v1/jobs?limit=10");
  byId("recent-jobs").replaceChildren(...(jobs.length ? [el("h2", {}, "Recent jobs")] : []), ...jobs.map((job) =>
    el("button", { class: "quiet job-link", onclick: () => follow(job.id, byId("batch-job")) },
      el("span", {}, job.damaged ? "A damaged job" : { fit: `Fit of ${job.detector}`, teach: `Lesson for ${job.detector}` }[job.kind] ?? `${number(job.progress.total)} images with ${job.detector}`),
      el("span", { class: "muted" }, `${job.status} · ${new Date(job.created).toLocaleString()}`))));
}

export function setUpJobs(current, onFitted) {
  dropZone(byId("batch-drop"), async (files) => {
    await submit(`v1/detectors/${(await current()).name}/jobs`, files, byId("batch-job"));
    await showRecentJobs();
  });

  let chosen = [];
  dropZone(byId("fit-drop"), (files) => {
    chosen = files;
    byId("fit-chosen").textContent = `${number(files.length)} files chosen.`;
  });
  byId("fit-form").onsubmit = guarded(async (event) => {
    event.preventDefault();
    if (!chosen.length) throw new Error("Choose the normal images first.");
    const name = byId("fit-name").value, space = byId("fit-space").value;
    const job = await submit(`v1/detectors?${new URLSearchParams({ name, ...(space && { space }) })}`, chosen, byId("fit-job"));
    if (job?.status === "succeeded") await onFitted(name);
  });
}
