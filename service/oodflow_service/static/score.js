// The Score view.

import { upload } from "./api.js";
import { boxes, heatCanvas, placeOnHistogram } from "./charts.js";
import { badge, byId, el, muted, percent } from "./dom.js";
import { dropZone } from "./drop.js";

const SAMPLES = ["normal-sneaker", "normal-boot", "normal-pullover", "normal-trousers",
  "strange-digit", "strange-blurred", "strange-noisy", "strange-dark"];
const MOST_CARDS = 60;
const NOTABLE_SURPRISE = Math.log(20);

function picture(file, caption, overlay, regions = []) {
  const image = el("img", { src: URL.createObjectURL(file), alt: "" });
  image.onload = () => {
    URL.revokeObjectURL(image.src);
    if (regions.length) image.parentNode.append(boxes(regions, image.naturalWidth, image.naturalHeight));
  };
  image.onerror = () => image.remove(); // browsers cannot show TIFF or HEIC
  return el("figure", {},
    el("div", { class: overlay ? "picture heat" : "picture" }, image, overlay), el("figcaption", {}, caption));
}

function card(result, file, detector) {
  const title = (text, tone) => el("div", { class: "row" }, badge(text, tone), el("h3", {}, file.name));
  if (result.error) return el("article", { class: "card" }, title("Unreadable"), el("p", {}, result.error));
  const share = result.p_value <= detector.smallest_alpha ? `At most ${percent(result.p_value)}` : percent(result.p_value);
  const reasons = result.reasons.filter((reason, rank) => reason.surprise > NOTABLE_SURPRISE || (result.ood && !rank));
  const heat = result.heatmap?.values, located = heat?.flat().some((value) => value > 1);
  return el("article", { class: "card result" },
    el("div", { class: "pair" },
      picture(file, "Image"),
      heat ? picture(file, located ? "Unusual regions" : "No unusual region", heatCanvas(heat), result.regions) : ""),
    el("div", {},
      result.ood ? title("Out of distribution", "bad") : title("Normal", "good"),
      el("p", {}, `${share} of ${detector.name}'s normal images are this strange.`),
      reasons.length ? el("ul", {}, reasons.map(({ text }) => el("li", {}, text))) : muted("Nothing stands out.")),
    placeOnHistogram(detector, result.score));
}

export function setUpScore(current) {
  async function score(files) {
    if (files.length > MOST_CARDS) throw new Error(`That is ${files.length} files. Use Batch for more than ${MOST_CARDS}.`);
    const detector = await current(), results = byId("results"), waiting = muted("Scoring…");
    results.prepend(waiting);
    try {
      const route = `v1/detectors/${detector.name}@${detector.version}/score?explain=true&source=web-page&timeout=120`;
      const answer = await upload(route, files);
      results.prepend(...answer.results.map((result, index) => card(result, files[index].file, detector)));
    } finally {
      waiting.remove();
    }
    [...results.children].slice(MOST_CARDS).forEach((old) => old.remove());
  }

  dropZone(byId("score-drop"), (files) => score(files.filter(({ file }) => !file.name.startsWith("."))));
  for (const sample of SAMPLES) {
    const name = `${sample}.png`, src = `samples/${name}`;
    const onclick = async () => score([{ name, file: new File([await (await fetch(src)).blob()], name) }]);
    byId("samples").append(el("button", { onclick, title: sample }, el("img", { src, alt: sample })));
  }
}
