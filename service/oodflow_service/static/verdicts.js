// A result in words, at a false-alarm rate that the operator chooses.

import { badge, choice, percent } from "./dom.js";

const RATES = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2];

export const isFlagged = (result, alpha) => !result.error && result.p_value <= alpha;
export const verdict = (result, alpha) =>
  result.error ? badge("Unreadable") : isFlagged(result, alpha) ? badge("Flagged", "bad") : badge("Normal", "good");
export const pValue = (result) => String(Number(result.p_value.toPrecision(2)));
export const place = ([x, y, width, height]) => `${width} × ${height} pixels at x ${x}, y ${y}`;

/** It offers only what the detector's calibration images can honour. */
export function alphaControl({ smallest_alpha: least, alpha: usual }, chosen, onchange) {
  const rates = [...new Set([least, usual, chosen, ...RATES.filter((rate) => rate > least)])].sort((a, b) => a - b);
  const label = (rate) => percent(rate) + (rate === usual ? " (default)" : rate === least ? " (the least)" : "");
  return choice("False-alarm rate", Object.fromEntries(rates.map((rate) => [rate, label(rate)])), chosen, (rate) => onchange(Number(rate)));
}
