// A picture with marks on it. Each line is light on a wider dark one, so that it shows on any colour.

import { el, svg } from "../dom.js";

/** A picture of fewer pixels than this is enlarged without smoothing. */
const COARSE_SIDE = 100;
/** An image that passes has no cell of its heat map above this. */
const FLAGGED_HEAT = 1;

function twoTone(tag, attributes, style) {
  return [svg(tag, { ...attributes, class: `halo ${style}-halo` }), svg(tag, { ...attributes, class: style })];
}

export const rectangle = ([x, y, width, height], style) => twoTone("rect", { x, y, width, height }, style);

/** A layer that covers its picture, with coordinates that run up to this size. */
export function overlay([width, height], ...shapes) {
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, shapes);
}

/** A picture in its true shape, as large as its place allows. The layers lie exactly over it. */
export function framed(url, [width, height], alt, ...layers) {
  const coarse = Math.max(width, height) < COARSE_SIDE;
  const picture = url && el("img", { src: url, alt, draggable: "false" });
  const frame = el("div", { class: coarse ? "frame coarse" : "frame" }, picture, layers);
  frame.style.setProperty("--shape", width / height);
  return frame;
}

/** The points at which a level crosses the sides of a square of four cells: none, two or four. */
function crossings(corners, level) {
  return corners.flatMap((from, side) => {
    const to = corners[(side + 1) % corners.length];
    if (from.heat > level === to.heat > level) return [];
    const share = (level - from.heat) / (to.heat - from.heat);
    const x = from.x + share * (to.x - from.x);
    const y = from.y + share * (to.y - from.y);
    return [`${x.toFixed(2)} ${y.toFixed(2)}`];
  });
}

/** The SVG path of one level of a heat map, by marching squares. */
function contour(values, level) {
  const cell = (row, column) => ({ x: column + 0.5, y: row + 0.5, heat: values[row]?.[column] ?? 0 });
  const segments = [];
  for (let row = -1; row < values.length; row++) {
    for (let column = -1; column < values[0].length; column++) {
      const corners = [cell(row, column), cell(row, column + 1), cell(row + 1, column + 1), cell(row + 1, column)];
      const points = crossings(corners, level);
      for (let first = 0; first < points.length; first += 2) segments.push(`M${points[first]}L${points[first + 1]}`);
    }
  }
  return segments.join("");
}

/** The outline of what is flagged in a heat map. It tints nothing, since a tint can pass for a stain or a filling. */
export function heatOutline(values) {
  return overlay([values[0].length, values.length], twoTone("path", { d: contour(values, FLAGGED_HEAT) }, "heat"));
}
