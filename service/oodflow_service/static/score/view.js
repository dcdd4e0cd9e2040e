// The Score view: a few images, tried by hand.

import { address, go, remember } from "../address.js";
import { call } from "../api.js";
import { chosenDetector, current } from "../chooser.js";
import { contextOf, inWords, putOnScreen, sameContext } from "../context.js";
import { badge, button, byId, counted, el, number, poll, sentence, setText, show, update } from "../dom.js";
import { dropZone, isArchiveOrVideo } from "../drop.js";
import { chooseForBatch } from "../jobs/batch.js";
import { answerTo } from "../review/answers.js";
import { alphaControl, pValue, verdict } from "../verdicts.js";
import { Viewer } from "../viewer.js";
import { Tries } from "./tries.js";

const SAMPLES = [
  "normal-sneaker", "normal-boot", "normal-pullover", "normal-trousers",
  "strange-digit", "strange-blurred", "strange-noisy", "strange-dark",
];
const MOST_AT_ONCE = 60;
const REFRESH_MILLISECONDS = 5000;

const tries = new Tries(draw);
const viewer = new Viewer(byId("score-viewer"), (entry) => {
  const moved = entry.key !== selectedKey;
  selectedKey = entry.key;
  tries.prefer(entry);
  drawList();
  if (moved) scrollListToSelected();
});
let context = null;
let selectedKey = null;

function summary(entries) {
  const count = (wanted) => entries.filter(({ result }) => result?.verdict === wanted).length;
  const counts = {
    flagged: count("ood"),
    normal: count("normal"),
    unreadable: count("error"),
    waiting: count(undefined),
  };
  const parts = Object.entries(counts).filter(([, each]) => each).map(([word, each]) => `${number(each)} ${word}`);
  const scorer = context ? ` By ${inWords(context)}.` : "";
  return `${counted(entries.length, "image")}: ${parts.join(", ")}.${scorer}`;
}

function tryContent(entry) {
  const { name, result, thumbnail } = entry;
  const given = answerTo(entry);
  const detail = result && (result.error ? sentence(result.error) : `p ${pValue(result)}, version ${entry.version}`);
  return [
    thumbnail ? el("img", { src: thumbnail, alt: "" }) : el("span", { class: "blank" }),
    el("span", {},
      el("b", {}, name),
      verdict(result),
      given && badge(`You: ${given.kind || given.label}`),
      detail && el("span", { class: "muted" }, result.kind && `Like ${result.kind}, `, detail)),
  ];
}

/** The buttons stay while their content changes, so that a click is not lost when a result comes in. */
function drawList() {
  const entries = tries.entries;
  const list = byId("tries");
  byId("score-view").classList.toggle("reviewing", entries.length > 0);
  setText(byId("tries-summary"), entries.length ? summary(entries) : "");
  update(list, entries.map(({ key }) => key), () => entries.map(({ key }, index) =>
    el("li", {}, el("button", { class: "quiet try", "data-key": key, onclick: () => openAt(index) }))));
  for (const [index, item] of list.querySelectorAll("button").entries()) {
    const entry = entries[index];
    const { label, kind } = answerTo(entry) ?? {};
    const { verdict: found, p_value, error, kind: foundKind } = entry.result ?? {};
    const drawn = [entry.version, entry.thumbnail?.length, found, p_value, error, foundKind, label, kind];
    item.ariaCurrent = entry.key === selectedKey ? "true" : null;
    update(item, drawn, () => tryContent(entry));
  }
}

/** Only the list scrolls. On a phone, scrolling the page would take the buttons from under the reviewer's finger. */
function scrollListToSelected() {
  const list = byId("tries");
  const item = list.querySelector("[aria-current]")?.getBoundingClientRect();
  const room = list.getBoundingClientRect();
  if (item) list.scrollBy(0, Math.min(0, item.top - room.top) + Math.max(0, item.bottom - room.bottom));
}

function draw() {
  drawList();
  viewer.replace(tries.entries);
}

async function openAt(index) {
  await viewer.open(tries.entries, index);
  byId("score-viewer").querySelector(".heading").scrollIntoView({ block: "start" });
}

function offerToBatch(files) {
  function accept() {
    chooseForBatch(files);
    show(byId("batch-offer"));
    go("batch", { detector: chosenDetector() });
  }
  const what = files.length === 1 ? `${files[0].name} is` : `These ${counted(files.length, "file")} are`;
  show(byId("batch-offer"), files.length && el("div", { class: "notice" },
    el("p", {}, `${what} work for Batch, which takes archives, videos and more than ${MOST_AT_ONCE} images.`),
    button("Take to Batch", accept, { class: "" })));
}

async function take(files) {
  const images = files.filter((each) => !isArchiveOrVideo(each));
  if (images.length > MOST_AT_ONCE) return offerToBatch(files);
  offerToBatch(files.filter(isArchiveOrVideo));
  if (!images.length) return;
  tries.add(images);
  drawList();
  await openAt(0);
}

function setContext(next) {
  const changed = !sameContext(context, next);
  context = next;
  putOnScreen(context);
  tries.setContext(context);
  if (changed) draw();
}

/** The rate that the user chose for a detector stays with it, also through a new version. */
function useVersion(detector) {
  const storageKey = `alpha ${detector.name}`;
  const asked = address().options.alpha ?? sessionStorage.getItem(storageKey);
  setContext(contextOf(detector, asked));
  byId("samples").hidden = detector.name !== "demo";
  update(byId("score-alpha"), [detector.name, detector.version, context.alpha], () =>
    alphaControl(detector, context, (alpha) => {
      sessionStorage.setItem(storageKey, alpha);
      remember({ alpha });
      useVersion(detector);
    }));
}

export function showScore(signal) {
  // Until the server has said which version is in use, no earlier verdict can be trusted.
  signal.addEventListener("abort", () => {
    setContext(null);
    update(byId("score-alpha"), null, () => null);
  });
  [tries.detector] = chosenDetector().split("@");
  draw();
  return poll(signal, REFRESH_MILLISECONDS, async () => {
    try {
      useVersion(await current(signal));
    } catch (error) {
      if (error.status === 404) {
        tries.detector = null;
        setContext(null);
      }
      throw error;
    }
  });
}

dropZone(byId("score-view"), take);
addEventListener("answers", drawList);
byId("clear-tries").onclick = () => {
  tries.clear();
  viewer.close();
  drawList();
};
for (const sample of SAMPLES) {
  const name = `${sample}.png`;
  const src = `samples/${name}`;
  const onclick = async () => take([{ name, file: await call(src) }]);
  byId("samples").append(el("button", { onclick, title: sample }, el("img", { src, alt: sample })));
}
