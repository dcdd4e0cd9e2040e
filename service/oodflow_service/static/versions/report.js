// A version's report: what it was made from, how good it is, and what it will miss.

import { withQuery } from "../address.js";
import { ifDeleted, json, ofDetector } from "../api.js";
import { current } from "../chooser.js";
import { bullets, byId, counted, el, figures, muted, notice, number, percent, show } from "../dom.js";
import { place } from "../verdicts.js";
import { lessonSummary } from "./lesson.js";
import { promise, tryLink } from "./words.js";

function misses({ smallest_flaw: flaw }, described) {
  const taught = described?.lessons.some(({ defect }) => defect.files.length);
  return [
    flaw
      ? `Flaws under about ${counted(flaw, "pixel")} across. A smaller region lets it see finer ones.`
      : "Small flaws: it judges each image as a whole.",
    described?.spaces.join() === "pixel-ae" && "A wrong subject. It was asked to watch image quality only.",
    described?.roi && `Anything outside its region of ${place(described.roi)}${described.masked ? ", or masked" : ""}.`,
    described?.min_size && `Flaws under ${counted(described.min_size, "pixel")}, which it was told to pass.`,
    "Any fault that was common in the images that you gave it.",
    !taught && "How many real defects it catches is not known yet, since it has seen none. Score a few to find out.",
  ];
}

function plantedFlaws({ planted = [] }) {
  const sizes = planted.map(({ width, caught, planted: count }) => `${caught} of ${count} at ${width} pixels`);
  return sizes.length && `Of spots that it planted on its own test images, it caught ${sizes.join(", ")}.`;
}

function products({ products: found = [] }) {
  const each = found.map(({ count, examples }) => `${number(count)} like ${examples[0]}`);
  return each.length && `The images show ${found.length} products or views, each judged by itself: ${each.join("; ")}.`;
}

function intake(images) {
  return [
    images.warnings.map((warning) => notice(warning)),
    figures([
      [number(images.given), "images given"],
      [number(images.unreadable), "unreadable"],
      images.other_shapes && [number(images.other_shapes), "of another shape"],
      [number(images.duplicates + images.repeats), "copies"],
    ].filter(Boolean)),
    images.errors.length && bullets(images.errors),
  ];
}

/** A detector has `pictures` only if its fit asked for them. */
function strangest(files, pictures) {
  const figure = ({ filename }, rank) =>
    el("figure", {}, pictures[rank] && el("img", { src: pictures[rank][1], alt: "" }), el("figcaption", {}, filename));
  return [
    el("h3", {}, "The strangest images that it was given"),
    muted("If any of these is not normal, remove it and fit again."),
    pictures.length
      ? el("div", { class: "grid wide" }, files.map(figure))
      : bullets(files.map(({ filename }) => filename)),
  ];
}

/** `facts` is a fit's summary or a version's description, which share these fields. `described` is null if deleted. */
async function report(facts, described, signal) {
  const { suspects } = facts.images;
  const path = described && `page/detectors/${described.name}@${described.version}/strangest`;
  const pictures = path ? await json(path, { signal }).catch(ifDeleted([])) : [];
  return [
    intake(facts.images),
    el("h3", {}, "How good it is"),
    bullets([
      promise(described ?? facts),
      plantedFlaws(facts.images),
      products(facts.images),
      described?.smallest_alpha > 0.01 && `With 100 different images it could aim for ${percent(0.01)}.`,
      "It also flags a harmless change beyond these images and its tolerance, until you tell it that this is fine.",
    ]),
    el("h3", {}, "What it will miss"),
    bullets(misses(facts, described)),
    suspects.length && [
      el("h3", {}, "These may be defective, so what is odd in them was not learned"),
      bullets(suspects),
    ],
    strangest(facts.strangest, pictures),
  ];
}

/** The report on a fit's own page. */
export async function fitReport(name, summary, signal) {
  const described = await json(ofDetector(`${name}@${summary.version}`), { signal }).catch(ifDeleted(null));
  return [
    el("p", {}, `This made version ${summary.version} of ${name}. `,
      described ? tryLink(described) : "It has been deleted since."),
    await report(summary, described, signal),
  ];
}

/** The view #report?detector=shop@2. It outlasts the job that made the version. */
export async function showReport(signal) {
  const view = byId("report-view");
  show(view);
  const described = await current(signal);
  const { name, version, created, lessons } = described;
  const content = await report(described, described, signal);
  show(view,
    el("h2", {}, `Report on version ${version} of ${name}`),
    el("p", { class: "row" },
      `Made ${new Date(created).toLocaleString()}.`,
      tryLink(described),
      el("a", { href: withQuery("#versions", { detector: name }) }, "All versions")),
    lessons.toReversed().map((lesson) => [
      el("h3", {}, `Its lesson of ${new Date(lesson.taught).toLocaleString()}`),
      lessonSummary(lesson),
    ]),
    lessons.length && el("h3", {}, "Its fit"),
    content);
}
