// Where an image's score lies among those of normal images.

import { number, svg } from "../dom.js";

const WIDTH = 240;
const HEIGHT = 92;
const TOP = 16;
const BASE = 76;
const GAP = 0.6;
/** The axis runs this far past the normal scores, to leave room for flagged ones. */
const HEADROOM = 1.35;

export function placeOnHistogram({ histogram: { edges, counts }, threshold }, score) {
  const low = Math.min(edges[0], threshold);
  const high = low + HEADROOM * (Math.max(edges.at(-1), threshold) - low);
  const most = Math.max(...counts);
  const x = (value) => WIDTH * Math.min(1, Math.max(0, (value - low) / (high - low)));

  function bar(count, bin) {
    const height = ((BASE - TOP) * count) / most;
    const width = Math.max(1, x(edges[bin + 1]) - x(edges[bin]) - GAP);
    return svg("rect", { class: "bar", x: x(edges[bin]), y: BASE - height, width, height });
  }

  const label = `Score ${number(score)}; images above ${number(threshold)} are flagged`;
  const caption = `this image: ${number(score)}${score > high ? " →" : ""}`;
  const anchor = x(score) > WIDTH / 2 ? "end" : "start";
  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    svg("rect", { class: "zone", x: x(threshold), y: TOP, width: WIDTH - x(threshold), height: BASE - TOP }),
    counts.map(bar),
    svg("line", { class: "mark", x1: x(score), x2: x(score), y1: TOP - 2, y2: BASE }),
    svg("text", { class: "here", x: x(score), y: 10, "text-anchor": anchor }, caption),
    svg("text", { x: 0, y: HEIGHT - 2 }, "scores of normal images"),
    svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, "flagged"));
}
