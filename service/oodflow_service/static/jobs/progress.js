// A running job's one bar, with the time that is left.

import { counted, el, muted, number } from "../dom.js";

const STAGES = [
  [/autoencoder/, "Learning what the images look like"],
  [/patches/, "Collecting their normal details"],
  [/flow|likelihoods/, "Learning how they vary"],
  [/validation|calibration/, "Testing itself on images that it did not learn from"],
  [/reading|decode/, "Reading the images"],
  [/./, "Studying the images"],
];

function timeLeft(seconds) {
  if (seconds == null) return "";
  if (seconds < 55) return `About ${10 * Math.max(1, Math.round(seconds / 10))} seconds left.`;
  if (seconds < 5400) return `About ${counted(Math.round(seconds / 60), "minute")} left.`;
  return `About ${counted(Math.round(seconds / 3600), "hour")} left.`;
}

function activity({ kind, status, progress: { done, total, stage } }) {
  if (status === "queued") return "Waiting for a worker.";
  if (kind === "score") return `Images scored: ${number(done)} of ${number(total)}.`;
  const [, words] = stage ? STAGES.find(([pattern]) => pattern.test(stage)) : [null, "Starting"];
  return `${words}…`;
}

export class JobProgress {
  /** The first advance that this page saw. A batch's speed is measured from there. */
  #start = null;
  #latest = null;

  draw(job) {
    const { done, total, fraction, seconds_left: secondsLeft } = job.progress;
    const isBatch = job.kind === "score";
    const share = isBatch ? done / total : fraction;
    return [
      el("progress", { "aria-label": "Progress", value: job.status === "queued" ? null : share }),
      muted(activity(job), " ", timeLeft(isBatch ? this.#secondsLeftOfBatch(done, total) : secondsLeft)),
      muted("You can close this page. The job goes on, and this address finds it again."),
    ];
  }

  #secondsLeftOfBatch(done, total) {
    if (done !== this.#latest?.done) {
      const advance = { done, seconds: Date.now() / 1000 };
      if (this.#latest) this.#start ??= advance;
      this.#latest = advance;
    }
    if (!this.#start || done <= this.#start.done) return null;
    return ((total - done) * (this.#latest.seconds - this.#start.seconds)) / (done - this.#start.done);
  }
}
