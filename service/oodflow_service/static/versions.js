// The Versions view: putting a version to use, going back, and deleting.

import { call, json, ofDetector } from "./api.js";
import { current } from "./chooser.js";
import { confirmed } from "./dialogs.js";
import { badge, button, byId, counted, el, muted, percent, poll, sentence, update } from "./dom.js";
import { beforeAndAfter } from "./fitted.js";

const REFRESH_MILLISECONDS = 3000;
/** A version never changes, and its number is never used again. */
const described = new Map();

async function describe(pinned, signal) {
  if (!described.has(pinned)) described.set(pinned, await json(ofDetector(pinned), { signal }).catch((error) => (error.status ? { error } : Promise.reject(error))));
  return described.get(pinned);
}

function card({ name, version: inUse, versions }, version, { error, created, lessons, images, alpha }, refresh) {
  const pinned = `${name}@${version}`, lesson = lessons?.at(-1), only = versions.length === 1;
  const act = (text, action) => button(text, async () => (await action(), refresh()), { "aria-label": `${text}: version ${version}`, "data-key": `${text} ${version}` });
  const remove = async () =>
    (await confirmed(`Delete version ${version} of ${name}?`, `${only ? "It is the only one, so the detector will be gone. " : ""}This cannot be undone.`, "Delete")) &&
    call(ofDetector(pinned), { method: "DELETE" });
  return el("article", { class: "card" },
    el("div", { class: "row" },
      el("h3", {}, `Version ${version}`), version === inUse && badge("In use", "good"), el("span", { class: "push" }),
      version !== inUse && act("Put to use", () => call(ofDetector(pinned, "/promote"), { method: "POST" })),
      name !== "demo" && (only || version !== inUse) && act("Delete", remove)),
    error ? muted(sentence(error.message)) : [
      muted(`Made ${new Date(created).toLocaleString()}, with a false-alarm rate of ${percent(alpha)} set on ${counted(images.calibration, "image")}.`),
      lesson && [muted(`Its last lesson${lesson.based_on ? ` was given to ${lesson.based_on}` : ""}:`), beforeAndAfter(lesson)],
    ]);
}

export function showVersions(signal) {
  async function refresh() {
    const detector = await current(signal), versions = detector.versions.toReversed();
    const details = await Promise.all(versions.map((version) => describe(`${detector.name}@${version}`, signal)));
    update(byId("versions"), [detector.name, detector.version, versions], () => versions.map((version, rank) => card(detector, version, details[rank], refresh)));
  }
  return poll(signal, REFRESH_MILLISECONDS, refresh);
}
