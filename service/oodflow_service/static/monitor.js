// The Monitor view: drift by source, and the gallery.

import { get } from "./api.js";
import { badge, byId, el, muted, number, pictureGrid } from "./dom.js";

const LEAST_COUNT = 20;

export const shifts = (drift) => el("ul", {}, drift.moved.slice(0, 4).map(({ text }) => el("li", {}, text)));

function sourceCard([source, drift]) {
  const state = drift.drift ? ["Drifted", "bad"] : drift.count < LEAST_COUNT ? ["Too few images"] : ["Steady", "good"];
  return el("article", { class: "card" },
    el("div", { class: "row" },
      badge(...state), el("h3", {}, source), el("span", { class: "muted push" }, `${number(drift.count)} recent images`)),
    drift.drift && shifts(drift));
}

export async function showMonitor({ name }) {
  const [report, gallery] = await Promise.all([get(`v1/detectors/${name}/drift`), get(`v1/detectors/${name}/flagged`)]);
  const cards = Object.entries(report.sources).sort(([, a], [, b]) => b.drift - a.drift).map(sourceCard);
  byId("drift").replaceChildren(...(cards.length ? cards : [muted(`${name} has had no score requests lately.`)]));
  const empty = gallery.enabled ? "Nothing has been flagged lately." : "No pictures are kept. Set OODFLOW_GALLERY_SIZE to keep some.";
  byId("gallery").replaceChildren(gallery.images.length ? pictureGrid(gallery.images) : muted(empty));
}
