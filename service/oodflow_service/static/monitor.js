// The Monitor view: a card for each camera.

import { withQuery } from "./address.js";
import { json } from "./api.js";
import { shareOverTime } from "./charts.js";
import { current } from "./chooser.js";
import { badge, byId, counted, el, figures, muted, number, percent, poll, sentence, show, update } from "./dom.js";
import { fileOf, openViewer } from "./viewer.js";

const LEAST_COUNT = 20, LISTED_EVENTS = 5, REFRESH_MILLISECONDS = 1500;

export const shifts = (drift) => el("ul", {}, drift.moved.slice(0, 4).map(({ text }) => el("li", {}, sentence(text))));
const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();

function ago(seconds) {
  const [size, unit] = seconds < 90 ? [1, "second"] : seconds < 5400 ? [60, "minute"] : [3600, "hour"];
  return seconds < 2 ? "just now" : new Intl.RelativeTimeFormat("en").format(-Math.round(seconds / size), unit);
}

function state({ pulse, drift }) {
  const open = pulse.events.find((event) => event.open);
  if (pulse.silent) return badge("Silent", "bad");
  if (open) return badge(open.kind === "black" ? "Covered or dark" : "Flagging now", "bad");
  return drift.drift ? badge("Drifted", "bad") : drift.count < LEAST_COUNT ? badge("Too few images") : badge("Steady", "good");
}

function feedOf(pinned, usualAlpha, flagged) {
  // A camera may have asked for a higher rate than the default.
  const alpha = ({ result }) => Math.max(usualAlpha, result.p_value ?? 0);
  const ask = (image, original) =>
    json(withQuery(`page/detectors/${pinned}/flagged/${image.id}`, { source: image.source, alpha: alpha({ result: image }), original }));
  return {
    count: flagged.length,
    alpha,
    look: (index) => ask(flagged[index]).then(
      (look) => ({ ...look, key: flagged[index].id }),
      (error) => ({ result: flagged[index], picture: flagged[index].thumbnail, lack: sentence(error.message) })),
    original: async (index) => fileOf(await ask(flagged[index], true)),
  };
}

function gallery(feed, flagged) {
  return el("div", { class: "grid" }, flagged.map(({ id, thumbnail, time, filename }, index) =>
    el("button", { class: "quiet", "data-key": id, title: filename, onclick: () => openViewer(feed, index) },
      el("img", { src: thumbnail, alt: filename }), new Date(time).toLocaleTimeString())));
}

/** Its parts are drawn apart, so that a gallery stands still while the figures move. */
function drawCard(card, source, { detector: pinned, gallery: kept }, { alpha }) {
  const { name, pulse, drift, flagged } = source, [summary, pictures] = card.children;
  const lately = pulse.minutes.slice(-10), [images, bad] = [1, 2].map((column) => lately.reduce((sum, each) => sum + each[column], 0));
  show(summary,
    el("div", { class: "row" }, el("h3", {}, name), state(source), el("span", { class: "muted push" }, `Last seen ${ago(pulse.seconds_since_seen)}`)),
    el("div", { class: "row spread" },
      figures([[number(pulse.images_a_minute), "images in the last minute"], [percent(bad / images || 0), "flagged lately"]]),
      pulse.minutes.length && shareOverTime(pulse.minutes, alpha)),
    drift.drift && [el("h4", {}, "How its images have changed"), shifts(drift)],
    pulse.events.length && [el("h4", {}, "Events"), el("ul", {}, pulse.events.slice(0, LISTED_EVENTS).map(({ kind, start, end, frames, open }) =>
      el("li", {}, `${open ? `Since ${clock(start)}` : `${clock(start)} to ${clock(end)}`}: ${counted(frames, kind === "black" ? "dark frame" : "flagged frame")}`)))]);
  update(pictures, [pinned, flagged.map(({ id }) => id)], () =>
    flagged.length ? [el("h4", {}, "Recently flagged"), gallery(feedOf(pinned, alpha, flagged), flagged)]
      : muted(kept ? "Nothing has been flagged lately." : "No pictures are kept. Set OODFLOW_GALLERY_SIZE to review what is flagged."));
}

export function showMonitor(signal) {
  const place = byId("cameras");
  return poll(signal, REFRESH_MILLISECONDS, async () => {
    const detector = await current(signal), found = await json(`page/detectors/${detector.name}@${detector.version}/sources`, { signal });
    update(place, [found.detector, found.sources.map(({ name }) => name)], () =>
      found.sources.length ? found.sources.map(({ name }) => el("article", { class: "card", "aria-label": name }, el("div"), el("div")))
        : muted(`No camera has sent an image to version ${detector.version} lately. Each names itself with ?source= in its score requests.`));
    found.sources.forEach((source, rank) => drawCard(place.children[rank], source, found, detector));
  });
}
