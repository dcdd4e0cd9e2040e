// Showing the view that the address names.

import { address, go } from "./address.js";
import { changeKey } from "./api.js";
import { putOnScreen } from "./context.js";
import { byId, guarded, showError } from "./dom.js";
import { showFit } from "./fit/view.js";
import { showMonitor } from "./history/monitor.js";
import { showHistory } from "./history/search.js";
import { showBatch } from "./jobs/batch.js";
import { showJob } from "./jobs/job.js";
import { restoreAnswers } from "./review/answers.js";
import { resumeLessons } from "./review/lessons.js";
import { showScore } from "./score/view.js";
import { showReport } from "./versions/report.js";
import { showVersions } from "./versions/view.js";

/** Each is called with a signal that aborts when the view is left, and with the id in the address. */
const VIEWS = {
  score: showScore,
  batch: showBatch,
  monitor: showMonitor,
  history: showHistory,
  fit: showFit,
  versions: showVersions,
  report: showReport,
  jobs: showJob,
};
const WITHOUT_CHOOSER = ["fit", "jobs", "monitor", "history"];

let leaving = new AbortController();

const route = guarded(() => {
  const { view: named, id } = address();
  const view = Object.hasOwn(VIEWS, named) ? named : "score";
  leaving.abort();
  leaving = new AbortController();
  putOnScreen(null);
  for (const name of Object.keys(VIEWS)) byId(`${name}-view`).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  byId("chooser").hidden = WITHOUT_CHOOSER.includes(view);
  document.title = `oodflow: ${view}`;
  return VIEWS[view](leaving.signal, id);
});

window.onhashchange = () => {
  // The control that led here may be gone.
  if (!document.activeElement.closest("header, #chooser")) document.querySelector("main").focus({ preventScroll: true });
  route();
};
byId("detector").onchange = ({ target }) => go(address().view || "score", { detector: target.value });
byId("change-key").onclick = async () => {
  if (await changeKey()) route();
};
// A file that is dropped beside a zone would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

route();
restoreAnswers().then(resumeLessons, showError);
