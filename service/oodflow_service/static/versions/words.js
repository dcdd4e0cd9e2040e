// Sentences that the reports of fits and of lessons share.

import { withQuery } from "../address.js";
import { el, number, percent } from "../dom.js";

export function promise({ alpha, false_alarm_interval: interval, chosen_threshold: ownThreshold }) {
  if (ownThreshold != null) return `It flags scores above ${number(ownThreshold)}, so no false-alarm rate is promised.`;
  const [few, many] = interval.map((share) => number(Math.round(1000 * share)));
  return `It aims to flag ${percent(alpha)} of normal images by mistake. `
    + `Of 1,000 normal ones, expect between ${few} and ${many}.`;
}

/** A link to Score with this very version. */
export function tryLink({ name, version }) {
  return el("a", { href: withQuery("#score", { detector: `${name}@${version}` }) }, "Try it on an image");
}
