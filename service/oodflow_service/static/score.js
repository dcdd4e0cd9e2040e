// The Score view: a few images, tried by hand.

import { withQuery } from "./address.js";
import { call, json } from "./api.js";
import { current } from "./chooser.js";
import { badge, byId, el, poll, sentence, show, update } from "./dom.js";
import { dropZone } from "./drop.js";
import { answerTo } from "./review.js";
import { alphaControl, pValue, verdict } from "./verdicts.js";
import { Viewer, fileOf } from "./viewer.js";

const SAMPLES = ["normal-sneaker", "normal-boot", "normal-pullover", "normal-trousers",
  "strange-digit", "strange-blurred", "strange-noisy", "strange-dark"];
const MOST_AT_ONCE = 60, MOST_KEPT = 200, REFRESH_MILLISECONDS = 5000;

/** The newest drop first. Each try is { name, file }, and once scored also { look, part, usualAlpha }. */
let tries = [], serial = 0, queue = Promise.resolve();
const alphas = new Map();

const scored = () => tries.filter(({ look }) => look);
const alphaOf = ({ detector, smallest_alpha: least, usualAlpha }) => Math.max(alphas.get(detector) ?? usualAlpha, least);
const ask = (detector, { name, file }, options) =>
  json(withQuery(`page/detectors/${detector}/look`, { filename: name, ...options }), { method: "POST", body: file });
const askAgain = async (tried, options) => (await ask(`${tried.look.detector}@${tried.look.version}`, tried, options))[tried.part];

const feed = {
  get count() { return scored().length; },
  alpha: alphaOf,
  async look(index) {
    const tried = scored()[index], alpha = alphaOf(tried.look);
    // The verdict follows the rate at once. Its boxes and heat take the server.
    if (!tried.look.result.error && tried.look.alpha !== alpha) tried.look = { ...tried.look, ...(await askAgain(tried, { alpha })) };
    return tried.look;
  },
  async original(index) {
    const tried = scored()[index];
    return tried.parts === 1 && !tried.name.endsWith(".npy") ? tried.file : fileOf(await askAgain(tried, { original: true }));
  },
};
let selected = null;
const viewer = new Viewer(byId("score-viewer"), (index) => {
  selected = scored()[index];
  drawList();
});

function drawList() {
  show(byId("tries"), tries.map((tried) => {
    const { look, name, key } = tried, result = look?.result;
    return el("li", {},
      el("button", { class: "quiet try", "data-key": key, "aria-current": tried === selected && "true", disabled: !look, onclick: () => view(tried) },
        look?.picture ? el("img", { src: look.picture, alt: "" }) : el("span", { class: "blank" }),
        el("span", {},
          el("b", {}, result?.filename ?? name),
          result ? verdict(result, alphaOf(look)) : badge("Waiting"),
          result && el("span", { class: "muted" }, result.error ? sentence(result.error) : ` p-value ${pValue(result)}, by ${look.detector}`),
          answerTo(key) && badge(`You: ${answerTo(key)}`))));
  }));
}

async function view(tried) {
  byId("score-viewer").hidden = false;
  await viewer.open(feed, scored().indexOf(tried));
  byId("score-viewer").scrollIntoView({ block: byId("score-viewer").offsetHeight > innerHeight ? "start" : "nearest" });
}

async function score(tried, detector) {
  const looks = await ask(`${detector.name}@${detector.version}`, tried, { alpha: alphas.get(detector.name) }).catch((error) => {
    if (![413, 422].includes(error.status)) throw error;
    return [{ result: { filename: tried.name, error: tried.file.size ? error.message : "the file is empty" } }];
  });
  const made = looks.map((look, part) => {
    const key = `${tried.key}#${part}`;
    return { ...tried, key, part, parts: looks.length, look: { ...look, key, usualAlpha: detector.alpha } };
  });
  tries = tries.flatMap((each) => (each === tried ? made : each));
  return made[0];
}

function take(files) {
  if (files.length > MOST_AT_ONCE) throw new Error(`That is ${files.length} files. Use Batch for more than ${MOST_AT_ONCE}`);
  const dropped = files.map((each) => ({ ...each, key: `try-${serial++}` }));
  tries = [...dropped, ...tries].slice(0, MOST_KEPT);
  drawList();
  byId("tries").firstChild.scrollIntoView({ block: "nearest" });
  const work = async () => {
    try {
      const detector = await refresh();
      for (const tried of dropped) {
        const first = await score(tried, detector);
        await (tried === dropped[0] || !scored().includes(selected) ? view(first) : viewer.open(feed, scored().indexOf(selected)));
      }
    } finally {
      tries = tries.filter((each) => !dropped.includes(each));
      drawList();
    }
  };
  return (queue = queue.then(work, work));
}

async function refresh(signal) {
  const detector = await current(signal);
  if (alphas.get(detector.name) < detector.smallest_alpha) alphas.delete(detector.name);
  byId("samples").hidden = detector.name !== "demo";
  update(byId("score-alpha"), [detector.name, detector.version], () =>
    alphaControl(detector, alphas.get(detector.name) ?? detector.alpha, (alpha) => {
      alphas.set(detector.name, alpha);
      return selected && viewer.open(feed, scored().indexOf(selected));
    }));
  return detector;
}

export const showScore = (signal) => poll(signal, REFRESH_MILLISECONDS, () => refresh(signal));

dropZone(byId("score-drop"), take);
addEventListener("answers", drawList);
for (const sample of SAMPLES) {
  const name = `${sample}.png`, src = `samples/${name}`;
  const onclick = async () => take([{ name, file: await call(src) }]);
  byId("samples").append(el("button", { onclick, title: sample }, el("img", { src, alt: sample })));
}
