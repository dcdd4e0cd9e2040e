// Choosing a detector and a view.

import { get } from "./api.js";
import { byId, el, guarded, number, percent } from "./dom.js";
import { setUpJobs, showRecentJobs } from "./jobs.js";
import { showMonitor } from "./monitor.js";
import { setUpScore } from "./score.js";

const VIEWS = ["score", "batch", "monitor", "fit"];
const REFRESH_MILLISECONDS = 5000;
const chooser = byId("detector");

const view = () => VIEWS.find((name) => `#${name}` === location.hash) ?? "score";

async function listDetectors(preferred) {
  const names = (await get("v1/detectors")).detectors.map(({ name }) => name);
  chooser.replaceChildren(...names.map((name) => el("option", {}, name)));
  chooser.value = names.includes(preferred) ? preferred : "demo";
}

/** Asked afresh each time, since another version may have been promoted. */
async function current() {
  if (!chooser.value) await listDetectors(sessionStorage.getItem("detector"));
  const detector = await get(`v1/detectors/${chooser.value}`);
  const { training, validation, calibration } = detector.images, isDemo = detector.name === "demo";
  sessionStorage.setItem("detector", detector.name);
  byId("samples").hidden = !isDemo;
  byId("detector-facts").textContent =
    `Version ${detector.version} knows ${number(training + validation + calibration)} normal images` +
    `${isDemo ? " of clothes (Fashion-MNIST)" : ""}, and flags about ${percent(detector.alpha)} of such images by chance.`;
  return detector;
}

async function refresh() {
  for (const name of VIEWS) byId(`${name}-view`).hidden = name !== view();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view()}` ? "page" : null;
  byId("chooser").hidden = view() === "fit";
  const detector = await current();
  if (view() === "batch") await showRecentJobs();
  if (view() === "monitor") await showMonitor(detector);
}

setUpScore(current);
setUpJobs(current, listDetectors);
chooser.onchange = window.onhashchange = guarded(refresh);
// A file dropped beside a zone would replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
setInterval(() => view() === "monitor" && chooser.value && !document.hidden && guarded(refresh)(), REFRESH_MILLISECONDS);
guarded(refresh)();
