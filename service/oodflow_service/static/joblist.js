// Lists of jobs, each a link to its own page.

import { badge, counted, el } from "./dom.js";

const STATES = { queued: ["Waiting"], running: ["Running"], succeeded: ["Done", "good"], failed: ["Failed", "bad"], cancelled: ["Cancelled"] };

export const state = (job) => badge(...STATES[job.status]);

export function title(job) {
  if (job.damaged) return "A damaged job";
  return { fit: `Fit of ${job.detector}`, teach: `Lesson for ${job.detector}` }[job.kind] ?? `${counted(job.progress.total, "image")} with ${job.detector}`;
}

export const jobList = (jobs) =>
  el("ul", { class: "jobs" }, jobs.map((job) =>
    el("li", {}, el("a", { href: `#jobs/${job.id}`, "data-key": job.id }, title(job)), state(job),
      el("span", { class: "muted push" }, new Date(job.created).toLocaleString()))));

/** All that such a list shows, to tell when it must be drawn again. */
export const listed = (jobs) => jobs.map(({ id, status }) => [id, status]);
