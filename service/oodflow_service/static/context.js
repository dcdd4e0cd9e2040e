// The scoring context: which detector, version and false-alarm rate a piece of state belongs to.
//
// The page keeps to three rules.
//
// 1. A view has one context, which comes from its address. It is a value: a change makes a new one.
// 2. Every result, look and answer carries the context that it was made in, and the key of its image.
// 3. A result is shown only in its own context. In any other it is stale, and is asked for again.

import { percent } from "./dom.js";

/**
 * @typedef {object} Context
 * @property {string} detector
 * @property {number} version
 * @property {number} alpha The false-alarm rate.
 * @property {boolean} [rateAlone] Whether a verdict follows from the p-value and the rate, and from nothing else.
 * @property {?number} [ownThreshold] A threshold of the user's own. No rate changes its verdicts.
 * @property {string[]} [knownKinds] The kinds of defect that the version was taught.
 */

/** The context of a described version, at the rate asked for if the version can honour it, or else at its default. */
export function contextOf(described, askedAlpha) {
  const ownThreshold = described.chosen_threshold ?? null;
  const asked = Number(askedAlpha);
  const honoured = ownThreshold === null && asked >= described.smallest_alpha && asked < 1;
  return Object.freeze({
    detector: described.name,
    version: described.version,
    alpha: honoured ? asked : described.alpha,
    rateAlone: ownThreshold === null && !described.min_size,
    ownThreshold,
    knownKinds: described.kinds,
  });
}

export const pinned = ({ detector, version }) => `${detector}@${version}`;
export const sameVersion = (first, second) => Boolean(first && second) && pinned(first) === pinned(second);
export const sameContext = (first, second) => sameVersion(first, second) && first.alpha === second.alpha;

export function inWords(context) {
  const rule = context.ownThreshold == null ? `at ${percent(context.alpha)}` : "at its own threshold";
  return `version ${context.version} of ${context.detector}, ${rule}`;
}

/** A result that was scored in one context, as it stands in another. It is null if only the server can tell. */
export function resultIn(context, result, scoredIn) {
  if (sameContext(context, scoredIn)) return result;
  if (!sameVersion(context, scoredIn)) return null;
  if (result.error) return result;
  if (!context.rateAlone) return null;
  const { filename, score, p_value } = result;
  return { filename, score, p_value, verdict: p_value <= context.alpha ? "ood" : "normal" };
}

let onScreen = null;

/** The context of the view on screen, or null if it has none. */
export const contextOnScreen = () => onScreen;

export function putOnScreen(context) {
  onScreen = context;
}
