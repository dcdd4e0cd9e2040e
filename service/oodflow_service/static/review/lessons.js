// Teaching a detector its answers. They stay until a version with them is in use, so that no lesson can lose them.

import { ifDeleted, json, ofDetector } from "../api.js";
import { poll } from "../dom.js";
import { allAnswers, amend, imagesCopied, openAnswers, takeBack, withLabel } from "./answers.js";

const POLL_MILLISECONDS = 500;

export const answersFor = (detector) => openAnswers().filter((each) => each.detector === detector);

/** The server reads a defect's kind from the subfolder in its name, and skips a name that starts with a dot. */
function upload({ name, kind, file }) {
  const baseName = name.split(/[/\\]/).pop().replace(/^\.+/, "");
  return { name: kind ? `defects/${kind}/${baseName}` : baseName, file };
}

async function markIfUnreadable({ id, file }) {
  try {
    await file?.slice(0, 1).arrayBuffer();
  } catch {
    amend(id, { file: null, lost: "this browser no longer has its image" });
  }
}

/** Gives the lesson's job, or null if the user cancelled. `startJob` is that of an `Uploader`. */
export async function teach(detector, startJob) {
  await imagesCopied();
  await Promise.all(answersFor(detector).map(markIfUnreadable));
  const answers = answersFor(detector);
  const lost = answers.filter(({ file }) => !file).map(({ name }) => name);
  if (lost.length) throw new Error(`These images are lost, so leave them out first: ${lost.join(", ")}`);
  const fine = withLabel(answers, "fine").map(upload);
  const defect = withLabel(answers, "defect").map(upload);
  const job = await startJob(ofDetector(detector, "/teach"), { fine, defect });
  if (!job) return null;
  for (const { id } of answers) amend(id, { job: job.id });
  follow(job.id);
  return job;
}

/** Whether a lesson's version became the current one. */
export const tookOver = (job) => job.status === "succeeded" && job.summary.current !== false;

function follow(jobId) {
  return poll(null, POLL_MILLISECONDS, async () => {
    const job = await json(`v1/jobs/${jobId}`).catch(ifDeleted(null));
    if (job && !job.finished) return false;
    for (const answer of allAnswers().filter((each) => each.job === jobId)) {
      if (job && tookOver(job)) takeBack(answer);
      else amend(answer.id, { job: null });
    }
    return true;
  });
}

/** Follows the lessons that were running when the page was last closed. */
export function resumeLessons() {
  const jobs = new Set(allAnswers().map(({ job }) => job).filter(Boolean));
  jobs.forEach(follow);
}
