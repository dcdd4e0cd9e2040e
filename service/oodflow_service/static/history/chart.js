// A source's images over time: how many passed, were flagged and were unreadable, and what changed meanwhile.

import { number, svg } from "../dom.js";
import { changeText, gapText, moment } from "./words.js";

const WIDTH = 360;
const TOP = 16;
const BASE = 64;
/** One flag among thousands must still show. */
const LEAST_HEIGHT = 1.5;
const LABEL_WIDTH = 42;

function bar({ bin, images, flagged, errors }, most, width) {
  let bottom = BASE;
  return [["flagged", flagged], ["errors", errors], ["bar", images - flagged - errors]].map(([kind, count]) => {
    if (!count) return null;
    const height = Math.max(LEAST_HEIGHT, ((BASE - TOP) * count) / most);
    bottom -= height;
    return svg("rect", { class: kind, x: bin * width, y: bottom, width: width - 1, height });
  });
}

/** A line for each change. Where labels would overlap, the newest version's is shown. */
function marks(changes, x) {
  const labelled = [];
  const versionsFirst = [...changes].sort((first, second) => (first.change === "started") - (second.change === "started"));
  return versionsFirst.map((change) => {
    const at = x(change.time);
    const hasRoom = labelled.every((other) => Math.abs(other - at) > LABEL_WIDTH);
    if (hasRoom) labelled.push(at);
    const label = change.change === "started" ? "start" : `v${change.version}`;
    return svg("g", { class: "change" },
      svg("title", {}, `${moment(change.time)}: ${changeText(change)}`),
      svg("line", { x1: at, x2: at, y1: TOP - 4, y2: BASE }),
      hasRoom && svg("text", { x: at, y: 9, "text-anchor": at < LABEL_WIDTH ? "start" : "end" }, label));
  });
}

export function timeline(source, { start, bins, bin_minutes: binMinutes, changes, gaps }) {
  const span = bins * binMinutes * 60_000;
  const x = (time) => WIDTH * Math.min(1, Math.max(0, (new Date(time) - new Date(start)) / span));
  const most = Math.max(0, ...source.counts.map(({ images }) => images));
  const own = changes.filter(({ change, detector }) => change !== "deleted" && [null, source.detector].includes(detector));
  const scale = `up to ${number(most)} in ${binMinutes === 1 ? "a minute" : `${binMinutes} minutes`}`;
  const label = [`Images over time, ${scale}`, ...own.slice(0, 5).map(changeText)].join(". ");
  const from = new Date(start).toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit" });
  return svg("svg", { class: "chart timeline", viewBox: `0 0 ${WIDTH} 80`, role: "img", "aria-label": label },
    gaps.map((gap) => {
      const width = Math.max(3, x(gap.end) - x(gap.start));
      return svg("rect", { class: "gap", x: x(gap.start), y: TOP, width, height: BASE - TOP }, svg("title", {}, gapText(gap)));
    }),
    svg("line", { class: "axis", x1: 0, x2: WIDTH, y1: BASE, y2: BASE }),
    source.counts.map((counts) => bar(counts, most, WIDTH / bins)),
    marks(own, x),
    svg("text", { x: 0, y: 78 }, from),
    most && svg("text", { x: WIDTH / 2, y: 78, "text-anchor": "middle" }, scale),
    svg("text", { x: WIDTH, y: 78, "text-anchor": "end" }, "now"));
}
