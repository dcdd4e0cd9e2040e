// Lists of jobs, each a link to its own page.

import { badge, counted, el } from "../dom.js";

const STATES = {
  queued: ["Waiting"],
  running: ["Running"],
  succeeded: ["Done", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled"],
};

export const state = (job) => badge(...STATES[job.status]);

/** What was uploaded: one file or folder, or the first of several files. Jobs of earlier releases do not say. */
function uploadName({ uploaded }) {
  if (!uploaded?.names.length) return null;
  return uploaded.names.length === 1 ? uploaded.names[0] : `${uploaded.names[0]} and more`;
}

export function title(job) {
  const upload = uploadName(job);
  if (job.damaged) return "A damaged job";
  if (job.kind === "teach") return `Lesson for ${job.detector}`;
  if (job.kind === "fit") return `Fit of ${job.detector}${upload ? ` on ${upload}` : ""}`;
  return `${upload ? `${upload}: ` : ""}${counted(job.progress.total, "image")} with ${job.detector}`;
}

export function jobList(jobs) {
  return el("ul", { class: "jobs" }, jobs.map((job) =>
    el("li", {},
      el("a", { href: `#jobs/${job.id}`, "data-key": job.id }, title(job)),
      state(job),
      el("span", { class: "muted push" }, new Date(job.created).toLocaleString()))));
}

/** The facts that such a list shows, by which `update` tells when to draw it again. */
export const listed = (jobs) => jobs.map(({ id, status }) => [id, status]);
