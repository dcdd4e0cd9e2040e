// The one viewer, for single images, batches and cameras.
//
// It shows a feed: { count, alpha(look), look(index), original(index) }. A look is the server's: a result with its
// pictures. It also has a `key` that names the image, and a `lack` in words if the image itself is no longer there.

import { withQuery } from "./address.js";
import { json } from "./api.js";
import { framed, heatCanvas, over, placeOnHistogram, rectangle } from "./charts.js";
import { badge, button, byId, el, guarded, muted, number, percent, sentence, show } from "./dom.js";
import { answer, answerTo } from "./review.js";
import { isFlagged, pValue, place, verdict } from "./verdicts.js";

const NOTABLE_SURPRISE = Math.log(20);
let marked = true;

export const fileOf = ({ original }) => new Blob([Uint8Array.from(atob(original), (letter) => letter.charCodeAt(0))]);

function picture({ picture: url, size, result, roi, fitted_size: fitted }, flagged) {
  if (!url) return null;
  if (!size) return el("img", { class: "small", src: url, alt: "A small picture of the image" });
  const marks = marked && flagged && [
    result.heatmap && heatCanvas(result.heatmap.values),
    over(size, result.regions.map(({ box }, rank) => rectangle(box, rank ? "box other" : "box"))),
  ];
  return framed(url, size, "The image as it was scored", marked && roi && over(fitted, rectangle(roi, "region")), marks);
}

function words({ result, smallest_alpha: least }, alpha) {
  if (result.error) return el("p", {}, sentence(result.error));
  const flagged = isFlagged(result, alpha), share = `${result.p_value <= least ? "at most " : ""}${percent(result.p_value)}`;
  const reasons = result.reasons?.filter(({ surprise }, rank) => !rank || surprise > NOTABLE_SURPRISE).map(({ text }) => text) ?? [result.reason];
  return [
    flagged && el("ul", { class: "reasons" }, [...new Set(reasons)].filter(Boolean).slice(0, 3).map((text) => el("li", {}, sentence(text)))),
    flagged && result.regions?.[0] && muted(`Strongest in ${place(result.regions[0].box)}.`),
    muted(`The p-value is ${pValue(result)}: ${share} of normal images are this strange. An image is flagged at ${percent(alpha)} or less.`),
  ];
}

function similar({ similar: found, size }) {
  if (!found) return size && muted("This detector keeps no pictures of normal images to compare with.");
  return el("figure", { class: "similar" }, el("img", { src: found[1], alt: "" }), el("figcaption", {}, `The most similar normal image: ${found[0]}`));
}

export class Viewer {
  constructor(place, onMove = () => {}) {
    Object.assign(this, { place, onMove, feed: null, index: 0, look: null, said: el("p", { class: "unseen", role: "status" }) });
    place.after(this.said);
    addEventListener("answers", () => this.look && this.draw());
    addEventListener("keydown", (event) => this.press(event));
  }

  /** An answer that comes after the operator has moved on is dropped. */
  async open(feed, index) {
    const turn = (this.turn = {});
    Object.assign(this, { feed, index, busy: true });
    this.onMove(index);
    this.draw();
    const look = await feed.look(index).catch((error) => ({ result: { filename: "", error: error.message } }));
    if (turn !== this.turn) return;
    Object.assign(this, { look, busy: false });
    this.draw();
    this.said.textContent = `${verdict(look.result, feed.alpha(look)).textContent}: ${look.result.filename}`;
  }

  move(step) {
    if (this.index + step >= 0 && this.index + step < this.feed.count) return this.open(this.feed, this.index + step);
  }

  /** Why it takes no answer, if it takes none. */
  get obstacle() {
    const { detector, lack, result } = this.look;
    return lack ?? (result.error ? "" : detector === "demo" ? "The demo cannot learn from answers. Fit a detector of your own." : null);
  }

  async judge(kind) {
    if (this.busy || this.obstacle !== null) return;
    const { feed, index, look } = this, again = answerTo(look.key) === kind;
    await Promise.all([answer(look.key, kind, look.detector, look.result.filename, () => feed.original(index)), again || this.move(1)]);
  }

  toggleMarks() {
    marked = !marked;
    this.draw();
  }

  press(event) {
    const covered = [...document.querySelectorAll("dialog[open]")].some((dialog) => !dialog.contains(this.place));
    if (!this.look || covered || !this.place.checkVisibility() || event.target.matches("select, input:not([type=file])")) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const actions = { arrowleft: () => this.move(-1), arrowright: () => this.move(1), h: () => this.toggleMarks() };
    if (!event.repeat) Object.assign(actions, { f: () => this.judge("fine"), d: () => this.judge("defect") });
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    guarded(action)();
  }

  draw() {
    const { feed, index, look, busy } = this;
    this.place.ariaBusy = busy;
    if (!look) return show(this.place, muted("Loading…"));
    const { result } = look, alpha = feed.alpha(look), flagged = isFlagged(result, alpha), given = answerTo(look.key);
    const keyed = (text, key, action, attributes) => {
      const made = button(text, action, { "aria-keyshortcuts": key, ...attributes });
      made.append(el("kbd", { "aria-hidden": "true" }, { ArrowLeft: "←", ArrowRight: "→" }[key] ?? key));
      return made;
    };
    const judging = (text, key, kind) => keyed(text, key, () => this.judge(kind), { "aria-pressed": String(given === kind), disabled: this.obstacle !== null });
    show(this.place,
      el("div", { class: "row heading" },
        verdict(result, alpha), el("h3", {}, result.filename), given && badge(given === "fine" ? "You: fine" : "You: defect"),
        el("span", { class: "muted push" }, `${number(index + 1)} of ${number(feed.count)}`)),
      el("div", { class: "stage" }, picture(look, flagged)),
      el("div", { class: "row keys" },
        judging("This is fine", "F", "fine"), judging("This is a defect", "D", "defect"),
        keyed("Previous", "ArrowLeft", () => this.move(-1), { class: "quiet push", "aria-disabled": String(index === 0) }),
        keyed("Next", "ArrowRight", () => this.move(1), { "aria-disabled": String(index + 1 >= feed.count) }),
        keyed("Marks", "H", () => this.toggleMarks(), { "aria-pressed": String(marked) })),
      el("div", { class: "facts" },
        words(look, alpha), this.obstacle && muted(this.obstacle), similar(look),
        look.histogram && !result.error && placeOnHistogram(look, result.score)));
  }
}

const dialog = byId("viewer-dialog"), inDialog = new Viewer(byId("dialog-viewer"));
addEventListener("hashchange", () => dialog.close());
// The dialog hides the rest of the page, so it borrows the messages and the answers.
dialog.onclose = () => {
  document.querySelector("main").prepend(byId("messages"));
  document.querySelector("main").append(byId("answers"));
};

export function openViewer(feed, index) {
  inDialog.look = null;
  dialog.prepend(byId("messages"));
  dialog.append(byId("answers"));
  dialog.showModal();
  return inDialog.open(feed, index);
}

/**
 * Opens the viewer on a list of images that the server keeps. Each entry has:
 *
 * - `key`: a string that names the image, and is the same after a reload.
 * - `detector`, `version` and `alpha`: what it was scored with.
 * - `result`: the result that is already known, with at least `filename`.
 * - `url`: a route that gives the image's look, and takes `?alpha=` and `?original=`. It is absent if no image is kept.
 * - `thumbnail` (optional): a small picture, shown until the look has come, or in its place.
 * - `unavailable` (optional): a sentence that says why there is no `url`.
 */
export function reviewImages(entries, index = 0) {
  const ask = (entry, original) => {
    const [path, query] = entry.url.split("?");
    return json(withQuery(path, { ...Object.fromEntries(new URLSearchParams(query)), alpha: entry.alpha, original }));
  };
  async function look(position) {
    const entry = entries[position];
    const without = (lack) => ({ ...entry, picture: entry.thumbnail, lack });
    if (!entry.url) return without(entry.unavailable ?? "This image was not kept.");
    return ask(entry).then((found) => ({ ...found, key: entry.key }), (error) => without(sentence(error.message)));
  }
  const original = async (position) => fileOf(await ask(entries[position], true));
  return openViewer({ count: entries.length, alpha: ({ alpha }) => alpha, look, original }, index);
}
