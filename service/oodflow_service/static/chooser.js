// The detector that the page works with. The address names it, as `shop` or as `shop@2`.

import { address, remember, withQuery } from "./address.js";
import { ifDeleted, json, ofDetector } from "./api.js";
import { byId, el, number, percent, update } from "./dom.js";

const select = byId("detector");

export const chosenDetector = () => address().options.detector ?? sessionStorage.getItem("detector") ?? "demo";

/** Makes this the detector of every view whose address names none. */
export function choose(name) {
  sessionStorage.setItem("detector", name);
}

export function normalImageCount({ training, validation, calibration, folds }) {
  return folds ? calibration : training + validation + calibration;
}

function facts(detector) {
  const { name, version, current_version: inUse } = detector;
  const subject = name === "demo" ? " of clothes (Fashion-MNIST)" : "";
  const rule = detector.chosen_threshold == null
    ? `flags about ${percent(detector.alpha)} of such images by chance`
    : "has a threshold of your own";
  const known = `knows ${number(normalImageCount(detector.images))} normal images${subject}, and ${rule}.`;
  if (version === inUse) return `Version ${version} ${known}`;
  const link = el("a", { href: withQuery(`#${address().view || "score"}`, { detector: name }) }, `version ${inUse}`);
  return [el("b", {}, `Version ${version} is not in use: `, link, " is."), ` It ${known}`];
}

/** Describes the chosen version. It asks afresh each time, since anyone may have fitted or promoted meanwhile. */
export async function current(signal) {
  const wanted = chosenDetector();
  const [name, version] = wanted.split("@");
  const { detectors, damaged } = await json("v1/detectors", { signal });
  const names = [...detectors, ...damaged].map((each) => each.name).sort();
  const exists = names.includes(name);
  update(select, [names, name], () => [
    !exists && el("option", { value: "", selected: true, disabled: true }, "Choose one"),
    names.map((each) => el("option", { selected: each === name }, each)),
  ]);
  const detector = exists && (await json(ofDetector(wanted), { signal }).catch(ifDeleted(null)));
  if (!detector) {
    const missing = exists ? `version ${version} of ${name}` : `detector called ${name}`;
    const link = exists && el("a", { href: withQuery(location.hash, { detector: name }) }, "Use the current version.");
    update(byId("detector-facts"), missing, () => link);
    throw Object.assign(new Error(`There is no ${missing}. It may have been deleted`), { status: 404 });
  }
  choose(name);
  remember({ detector: wanted });
  const drawn = [name, detector.version, detector.current_version, address().view];
  update(byId("detector-facts"), drawn, () => facts(detector));
  return detector;
}
