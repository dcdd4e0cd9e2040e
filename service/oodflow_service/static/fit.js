// The Fit view.

import { go, withQuery } from "./address.js";
import { json, startJob } from "./api.js";
import { confirmed } from "./dialogs.js";
import { byId, counted, el, guarded, poll, update } from "./dom.js";
import { dropZone } from "./drop.js";
import { jobList, listed } from "./joblist.js";
import { drawOn, mask, region } from "./region.js";

const REFRESH_MILLISECONDS = 3000, LISTED = 5;
const start = byId("fit-start");
let chosen = [];

const fits = async (signal) => (await json("v1/jobs?limit=200", { signal })).jobs.filter(({ kind }) => kind === "fit");

export const showFit = (signal) =>
  poll(signal, REFRESH_MILLISECONDS, async () => {
    const found = await fits(signal), running = found.filter(({ finished }) => !finished), ended = found.filter(({ finished }) => finished).slice(0, LISTED);
    update(byId("running-fits"), listed(running), () => running.length && [el("h2", {}, "Fits in progress"), jobList(running)]);
    update(byId("recent-fits"), listed(ended), () => ended.length && [el("h2", {}, "Recent fits"), jobList(ended)]);
  });

async function mayUse(name) {
  if ((await fits()).some(({ detector, finished }) => detector === name && !finished)) {
    return confirmed(`${name} is being fitted already`, "That fit is listed at the top of this page. A second would make another version after it.", "Fit it again");
  }
  const existing = name !== "demo" && (await json("v1/detectors")).detectors.find((each) => each.name === name);
  return !existing || confirmed(`${name} exists`,
    `The new version will take over from version ${existing.version}, for everyone who uses it. Under Versions you can go back.`, "Make a new version");
}

dropZone(byId("fit-drop"), (files) => {
  chosen = files;
  byId("fit-chosen").textContent = `${counted(files.length, "file")} chosen.`;
  byId("region").hidden = false;
  return drawOn(files);
});

byId("fit-form").onsubmit = guarded(async (event) => {
  event.preventDefault();
  if (start.disabled) return;
  if (!chosen.length) throw new Error("Choose the normal images first");
  start.disabled = true;
  try {
    const name = byId("fit-name").value, [option, value] = byId("fit-kind").value.split("=");
    if (!(await mayUse(name))) return;
    start.textContent = "Uploading…";
    const job = await startJob(withQuery("v1/detectors", { name, [option]: value, roi: region() }), { files: chosen, mask: await mask() });
    chosen = [];
    byId("fit-chosen").textContent = "Drop a folder or an archive here, or";
    byId("region").hidden = true;
    go(`jobs/${job.id}`);
  } finally {
    Object.assign(start, { disabled: false, textContent: "Fit" });
  }
});
