// A result in words, and the control that chooses a false-alarm rate.

import { badge, choice, muted, number, percent } from "./dom.js";

const RATES = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2];
const VERDICTS = { normal: ["Normal", "good"], ood: ["Flagged", "bad"], error: ["Unreadable"] };

export const isFlagged = (result) => result?.verdict === "ood";
/** The badge of a result's verdict. An image that has no result yet is waiting. */
export const verdict = (result) => badge(...(VERDICTS[result?.verdict] ?? ["Waiting"]));
export const pValue = (result) => String(Number(result.p_value.toPrecision(2)));
export const place = ([x, y, width, height]) => `${width} × ${height} pixels at x ${x}, y ${y}`;

/** Offers the rates that a described version's calibration images can honour. */
export function alphaControl(described, context, onchange) {
  if (context.ownThreshold !== null) {
    return muted(`It flags scores above ${number(context.ownThreshold)}, so no false-alarm rate is promised.`);
  }
  const { smallest_alpha: least, alpha: usual } = described;
  const rates = new Set([least, usual, context.alpha, ...RATES.filter((rate) => rate > least)]);
  const notes = { [least]: " (the least)", [usual]: " (default)" };
  const options = [...rates].sort((a, b) => a - b).map((rate) => [rate, percent(rate) + (notes[rate] ?? "")]);
  return choice("False-alarm rate", Object.fromEntries(options), context.alpha, (rate) => onchange(Number(rate)));
}
