// What the viewer says of a result: its kind, reasons and p-value, and the most similar normal image.

import { inWords } from "../context.js";
import { el, muted, number, percent, sentence } from "../dom.js";
import { isFlagged, pValue, place } from "../verdicts.js";
import { placeOnHistogram } from "./histogram.js";

const NOTABLE_SURPRISE = Math.log(20);
const MOST_REASONS = 3;

function reasons(result) {
  const notable = result.reasons?.filter(({ surprise }, rank) => rank === 0 || surprise > NOTABLE_SURPRISE);
  const texts = new Set(notable?.map(({ text }) => text) ?? [result.reason]);
  const shown = [...texts].filter(Boolean).slice(0, MOST_REASONS);
  return [
    result.kind && el("p", { class: "kind" }, "It is like the kind ", el("b", {}, result.kind), "."),
    el("ul", { class: "reasons" }, shown.map((text) => el("li", {}, sentence(text)))),
    result.regions?.[0] && muted(`Strongest in ${place(result.regions[0].box)}.`),
  ];
}

function rule(result, entry, look) {
  if (entry.ownThreshold != null) {
    return muted(`The score is ${number(result.score)}. An image is flagged above ${number(entry.ownThreshold)}.`);
  }
  const bound = result.p_value <= look?.smallest_alpha ? "at most " : "";
  const share = `${bound}${percent(result.p_value)}`;
  return muted(`The p-value is ${pValue(result)}: ${share} of normal images are this strange.`);
}

function similar([name, picture]) {
  return el("figure", { class: "similar" },
    el("img", { src: picture, alt: "" }),
    el("figcaption", {}, `The most similar normal image: ${name}`));
}

/** `look` is undefined until the server has given it. */
export function facts(result, entry, look) {
  if (!result) return muted("It is waiting to be scored.");
  if (result.error) return el("p", {}, sentence(result.error));
  return [
    isFlagged(result) && reasons(result),
    rule(result, entry, look),
    muted(`Scored by ${inWords(entry)}.`),
    look?.histogram && placeOnHistogram(look, result.score),
    look?.similar && similar(look.similar),
  ];
}
