// The detector that the page works with.

import { address, remember } from "./address.js";
import { json, ofDetector } from "./api.js";
import { byId, el, number, percent, update } from "./dom.js";

const select = byId("detector");

const chosenName = () => address().options.detector ?? sessionStorage.getItem("detector") ?? "demo";

export function choose(name) {
  sessionStorage.setItem("detector", name);
  if (!byId("chooser").hidden) remember({ detector: name });
}

/** Asked afresh each time, since anyone may have fitted or promoted meanwhile. */
export async function current(signal) {
  const { detectors, damaged } = await json("v1/detectors", { signal });
  const names = [...detectors, ...damaged].map(({ name }) => name).sort();
  const name = names.includes(chosenName()) ? chosenName() : "demo";
  update(select, [names, name], () => names.map((each) => el("option", { selected: each === name }, each)));
  choose(name);
  const detector = await json(ofDetector(name), { signal }), { training, validation, calibration, folds } = detector.images;
  byId("detector-facts").textContent =
    `Version ${detector.version} knows ${number(folds ? calibration : training + validation + calibration)} normal images` +
    `${name === "demo" ? " of clothes (Fashion-MNIST)" : ""}, and flags about ${percent(detector.alpha)} of such images by chance.`;
  return detector;
}
