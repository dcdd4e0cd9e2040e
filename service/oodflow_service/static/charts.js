// Small charts, and the marks on a picture.

import { el, number, svg } from "./dom.js";

const WIDTH = 240, TOP = 16, BASE = 76;

export function placeOnHistogram({ histogram: { edges, counts }, threshold }, score) {
  const low = edges[0], high = low + 1.35 * (Math.max(edges.at(-1), threshold) - low), most = Math.max(...counts);
  const x = (value) => WIDTH * Math.min(1, Math.max(0, (value - low) / (high - low)));
  const label = `Score ${number(score)}; images above ${number(threshold)} are flagged`;
  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} 92`, role: "img", "aria-label": label },
    svg("rect", { class: "zone", x: x(threshold), y: TOP, width: WIDTH - x(threshold), height: BASE - TOP }),
    counts.map((count, bin) => {
      const height = ((BASE - TOP) * count) / most, width = Math.max(1, x(edges[bin + 1]) - x(edges[bin]) - 0.6);
      return svg("rect", { class: "bar", x: x(edges[bin]), y: BASE - height, width, height });
    }),
    svg("line", { class: "mark", x1: x(score), x2: x(score), y1: TOP - 2, y2: BASE }),
    svg("text", { class: "here", x: x(score), y: 10, "text-anchor": x(score) > WIDTH / 2 ? "end" : "start" },
      `this image: ${number(score)}${score > high ? " →" : ""}`),
    svg("text", { x: 0, y: 90 }, "scores of normal images"),
    svg("text", { x: WIDTH, y: 90, "text-anchor": "end" }, "flagged"));
}

export const rectangle = ([x, y, width, height], kind) => svg("rect", { x, y, width, height, class: kind });
export const over = ([width, height], ...shapes) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, shapes);

/** As large as its place allows, in its true shape. Whatever else is given lies exactly over it. */
export function framed(url, [width, height], alt, ...layers) {
  const frame = el("div", { class: Math.max(width, height) < 100 ? "frame coarse" : "frame" }, el("img", { src: url, alt, draggable: "false" }), layers);
  frame.style.setProperty("--shape", width / height);
  return frame;
}

/** Clear up to the threshold, then red, then yellow, and thin enough for the defect to show through. */
export function heatCanvas(values) {
  const canvas = el("canvas", { width: values[0].length, height: values.length, role: "img", "aria-label": "Heat map" });
  const cells = values.flat(), top = cells.reduce((most, value) => Math.max(most, value), 1.5);
  const pixels = cells.flatMap((value) => {
    const heat = Math.max(0, (value - 1) / (top - 1));
    return [255, 40 + 190 * heat ** 2, 20, heat ? 60 + 70 * heat : 0];
  });
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), canvas.width), 0, 0);
  return canvas;
}
