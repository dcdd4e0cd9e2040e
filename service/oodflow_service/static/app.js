// Showing the view that the address names.

import { address, go } from "./address.js";
import { changeKey } from "./api.js";
import { showBatch } from "./batch.js";
import { byId, guarded } from "./dom.js";
import { showFit } from "./fit.js";
import { showJob } from "./job.js";
import { showMonitor } from "./history/monitor.js";
import { showHistory } from "./history/search.js";
import { showScore } from "./score.js";
import { showVersions } from "./versions.js";

const VIEWS = { score: showScore, batch: showBatch, monitor: showMonitor, history: showHistory, fit: showFit, versions: showVersions, jobs: showJob };
let leaving = new AbortController();

const route = guarded(() => {
  const { view: named, id } = address(), view = Object.hasOwn(VIEWS, named) ? named : "score";
  leaving.abort();
  leaving = new AbortController();
  for (const name in VIEWS) byId(`${name}-view`).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  byId("chooser").hidden = ["fit", "jobs", "monitor", "history"].includes(view);
  document.title = `oodflow: ${view}`;
  return VIEWS[view](leaving.signal, id);
});

window.onhashchange = () => {
  // The control that led here may be gone.
  if (!document.activeElement.closest("header, #chooser")) document.querySelector("main").focus({ preventScroll: true });
  route();
};
byId("detector").onchange = ({ target }) => go(address().view || "score", { detector: target.value });
byId("change-key").onclick = async () => (await changeKey()) && route();
// A file dropped beside a zone would replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
route();
