// What a fit or a lesson has made, in plain words.

import { go } from "./address.js";
import { call, ifDeleted, json, ofDetector } from "./api.js";
import { button, counted, el, figures, muted, number, percent } from "./dom.js";

const list = (items) => el("ul", {}, items.filter(Boolean).map((text) => el("li", {}, text)));

function promise({ alpha, false_alarm_interval: [low, high] }) {
  const [few, many] = [low, high].map((share) => number(Math.round(1000 * share)));
  return `It aims to flag ${percent(alpha)} of normal images by mistake. Of 1,000 normal ones, expect between ${few} and ${many}.`;
}

function misses({ smallest_flaw: flaw }, detector) {
  return [
    flaw ? `Flaws under about ${counted(flaw, "pixel")} across. A smaller region lets it see finer ones.` : "Small flaws: it judges each image as a whole.",
    detector?.spaces.join() === "pixel-ae" && "A wrong subject. It was asked to watch image quality only.",
    detector?.roi && "Anything outside its region, or in an area that it ignores.",
    "Any fault that was common in the images that you gave it.",
    "How many real defects it catches is not known yet, since it has seen none. Score a few to find out.",
  ];
}

export async function fitResult({ detector: name, summary }, signal) {
  const { images, version } = summary, pinned = `${name}@${version}`;
  const detector = await json(ofDetector(pinned), { signal }).catch(ifDeleted(null));
  const pictures = await json(`page/detectors/${pinned}/strangest`, { signal }).catch(ifDeleted([]));
  return [
    el("p", {}, `This made version ${version} of ${name}. `, detector ? el("a", { href: `#score?detector=${name}` }, "Try it on an image.") : "It has been deleted since."),
    images.warnings.map((warning) => el("p", { class: "notice" }, warning)),
    figures([[number(images.given), "images given"], [number(images.unreadable), "unreadable"], [number(images.duplicates + images.repeats), "copies"]]),
    images.errors.length && list(images.errors),
    el("h3", {}, "How good it is"),
    list([promise(summary), detector?.smallest_alpha > 0.01 && "With 100 different images it could aim for 1%.",
      "It also flags any harmless change that these images do not show, such as new lighting, until you tell it that this is fine."]),
    el("h3", {}, "What it will miss"), list(misses(summary, detector)),
    images.suspects.length && [el("h3", {}, "These may be defective, so what is odd in them was not learned"), list(images.suspects)],
    el("h3", {}, "The strangest images that it was given"),
    muted("If any of these is not normal, remove it and fit again."),
    el("div", { class: "grid wide" }, summary.strangest.map(({ filename }, rank) =>
      el("figure", {}, pictures[rank] && el("img", { src: pictures[rank][1], alt: "" }), el("figcaption", {}, filename)))),
  ];
}

export const beforeAndAfter = ({ fine, defect, alpha, alpha_before: before }) => list([
  fine.files.length && `Of ${counted(fine.files.length, "fine image")}, ${fine.flagged_before} flagged before, and ${fine.flagged_after} now.`,
  defect.files.length && `Of ${counted(defect.files.length, "defect")}, ${defect.flagged_before} caught before, and ${defect.flagged_after} now.`,
  alpha !== before && `The false-alarm rate went from ${percent(before)} to ${percent(alpha)}.`,
]);

export function lessonResult({ summary }) {
  const { lesson, version } = summary, [name, earlier] = lesson.based_on.split("@");
  async function rollBack() {
    await call(ofDetector(lesson.based_on, "/promote"), { method: "POST" });
    go("versions", { detector: name });
  }
  return [
    el("p", {}, `This made version ${version} from version ${earlier} of ${name}.`),
    beforeAndAfter(lesson),
    lesson.expected_catch != null && muted(`Expect about ${percent(lesson.expected_catch)} of such defects to be caught: each was tried without itself.`),
    muted(promise(summary)),
    button(`Roll back to version ${earlier}`, rollBack),
  ];
}
