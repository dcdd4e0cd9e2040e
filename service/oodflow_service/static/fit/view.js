// The Fit view. The form keeps its files and drawing until a fit of them has succeeded.

import { address, go, withQuery } from "../address.js";
import { json } from "../api.js";
import { confirmed } from "../dialogs.js";
import { byId, counted, el, guarded, poll, sentence, setText, update } from "../dom.js";
import { dropZone, isArchiveOrVideo } from "../drop.js";
import { jobList, listed } from "../jobs/list.js";
import { Uploader } from "../jobs/upload.js";
import { forgetPicture, maskFiles, offerPictures } from "./region.js";
import { baseVersion, fitOptions, loadSettings, resetSettings } from "./settings.js";

const REFRESH_MILLISECONDS = 3000;
const TYPING_MILLISECONDS = 300;
const RECENT_FITS = 5;
const LEAST_IMAGES = 10;
/** Files that may hold many images, besides archives and videos. A DICOM file often has no suffix, or a number. */
const STACK = /\.(tiff?|dcm|dicom|npy|\d+)$|(^|\/)[^./]+$/i;
const LABELS_AND_NOTES = /\.(txt|csv|json|xml|ya?ml|md|db|ini)$|(^|\/)\./i;

const form = byId("fit-form");
const start = byId("fit-start");
const uploader = new Uploader(byId("fit-upload"));
let chosen = [];
/** The id of the job that was last given the chosen files. */
let submittedJob = null;

/** Says why the chosen files are too few, if that is certain before the upload. */
function shortage() {
  if (chosen.some((each) => isArchiveOrVideo(each) || STACK.test(each.name))) return "";
  const count = chosen.filter(({ name }) => !LABELS_AND_NOTES.test(name)).length;
  if (count >= LEAST_IMAGES) return "";
  const missing = LEAST_IMAGES - count;
  return `A fit takes ${LEAST_IMAGES} different images, and you have chosen ${count}. Add ${missing} or more.`;
}

function drawFiles() {
  const prompt = chosen.length
    ? `${counted(chosen.length, "file")} chosen. Drop more here, or`
    : "Drop a folder or an archive here, or";
  setText(byId("fit-chosen"), prompt);
  setText(byId("fit-problem"), chosen.length ? shortage() : "");
  byId("fit-clear").hidden = !chosen.length;
}

function addFiles(files) {
  const identity = ({ name, file }) => `${name} ${file.size} ${file.lastModified}`;
  const added = new Set(files.map(identity));
  chosen = [...chosen.filter((each) => !added.has(identity(each))), ...files];
  submittedJob = null;
  drawFiles();
  return offerPictures(files);
}

function clearFiles() {
  chosen = [];
  submittedJob = null;
  forgetPicture();
  drawFiles();
}

/** Empties the form if this is its job and has succeeded. Gives whether the form still has this job's files. */
export function fitHasEnded(job) {
  if (job.id !== submittedJob) return false;
  if (job.status !== "succeeded") {
    setText(byId("fit-problem"), job.error ? `The fit failed. ${sentence(job.error)}` : "");
    return true;
  }
  clearFiles();
  resetSettings();
  return false;
}

async function fits(signal) {
  const { jobs } = await json("v1/jobs?limit=200", { signal });
  return jobs.filter(({ kind }) => kind === "fit");
}

function drawFits(place, heading, jobs) {
  update(place, listed(jobs), () => jobs.length && [el("h2", {}, heading), jobList(jobs)]);
}

export function showFit(signal) {
  const { name } = address().options;
  if (name) byId("fit-name").value = name;
  let endedBefore = null;
  return poll(signal, REFRESH_MILLISECONDS, async () => {
    const found = await fits(signal);
    const ended = found.filter(({ finished }) => finished);
    ended.forEach(fitHasEnded);
    drawFits(byId("running-fits"), "Fits in progress", found.filter(({ finished }) => !finished));
    drawFits(byId("recent-fits"), "Recent fits", ended.slice(0, RECENT_FITS));
    // A fit that has ended may have made the version that the form starts from.
    if (endedBefore !== ended.length) await loadSettings();
    endedBefore = ended.length;
  });
}

async function mayUse(name) {
  const running = (await fits()).some(({ detector, finished }) => detector === name && !finished);
  if (running) {
    const text = "That fit is listed at the top of this page. A second would make another version after it.";
    return confirmed(`${name} is being fitted already`, text, "Fit it again");
  }
  if (!baseVersion()) return true;
  const text = `The new version will take over from version ${baseVersion()}, for everyone who uses it. `
    + "It has the settings that the form now shows. Under Versions you can go back.";
  return confirmed(`${name} exists`, text, "Make a new version");
}

async function submit() {
  setText(byId("fit-problem"), shortage());
  if (shortage()) return byId("fit-problem").scrollIntoView({ block: "center" });
  const name = byId("fit-name").value;
  await loadSettings();
  if (!(await mayUse(name))) return;
  const files = chosen;
  const path = withQuery("v1/detectors", { name, ...fitOptions() });
  const job = await uploader.start(path, { files, mask: await maskFiles() });
  if (!job) return;
  submittedJob = files === chosen ? job.id : null;
  if (address().view === "fit") go(`jobs/${job.id}`);
}

dropZone(byId("fit-drop"), addFiles);

byId("fit-clear").onclick = () => {
  uploader.cancel();
  clearFiles();
};

let typing = null;
byId("fit-name").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(guarded(loadSettings), TYPING_MILLISECONDS);
};

// Enter in a field accepts its value. Only the button starts a fit.
form.onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input:not([type=file])")) return;
  event.preventDefault();
  event.target.dispatchEvent(new Event("change"));
};

form.onsubmit = guarded(async (event) => {
  event.preventDefault();
  if (start.disabled) return;
  start.disabled = true;
  try {
    await submit();
  } finally {
    start.disabled = false;
  }
});
