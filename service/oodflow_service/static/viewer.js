// The one viewer, for tries, batches, cameras and the history. Other views call `reviewImages`.
//
// It has one entry on screen, and every key and button acts on that entry. A move never waits for a picture: the next
// image's name is on screen at once, so the last image can neither linger under it nor take its answer.

import { openDialog, topDialog } from "./dialogs.js";
import { badge, button, byId, el, guarded, muted, number, setText, show } from "./dom.js";
import { amend, answer, answerTo, cleanKind, takeBack } from "./review/answers.js";
import { facts } from "./review/facts.js";
import { answersFor } from "./review/lessons.js";
import { LookCache } from "./review/looks.js";
import { framed, heatOutline, overlay, rectangle } from "./review/marks.js";
import { drawKinds, showAnswers, tally } from "./review/panel.js";
import { Stage } from "./review/stage.js";
import { isFlagged, verdict } from "./verdicts.js";

/**
 * One image in one scoring context. It has the fields of a `Context` (see context.js), and these.
 *
 * @typedef {object} Entry
 * @property {string} key Names the image, and is the same after a reload.
 * @property {?object} result As far as it is known, with `filename` and `verdict`. It is null until it is scored.
 * @property {string} [name] The image's name, while it has no result.
 * @property {string} [url] A route that gives the image's look, and takes `?alpha=` and `?original=`.
 * @property {string} [thumbnail] A picture to show until the look has come, or in its place.
 * @property {string} [unavailable] A sentence that says why there is no `url`.
 * @property {string} [answerUrl] A route that is told the answer by PUT, and by DELETE when it is taught or taken back.
 * @property {object} [look] In place of `url`: the look itself.
 * @property {function} [original] In place of `url`: gives the image's file.
 */

/** The images around the one on screen whose looks are fetched, the most urgent first. */
const NEIGHBOURS = [1, 2, 3, -1];
const ZOOM_STEP = 2;
const KEY_CAPS = { ArrowLeft: "←", ArrowRight: "→" };
/** A held key would answer images faster than anyone can see them. */
const NOT_REPEATED = ["f", "d", "u"];

let marksShown = true;

const keyCap = (key) => el("kbd", { "aria-hidden": "true" }, KEY_CAPS[key] ?? key);

function picture(entry, look, result) {
  if (!look?.picture) {
    if (entry.thumbnail) return el("img", { class: "preview", src: entry.thumbnail, alt: "A preview of the image" });
    const coming = !result || (entry.url && !look);
    return muted(coming ? "The picture is on its way…" : "There is no picture.");
  }
  const boxes = result?.regions?.map(({ box }, rank) => rectangle(box, rank ? "other" : "box"));
  const marks = marksShown && [
    look.roi && overlay(look.fitted_size, rectangle(look.roi, "region")),
    isFlagged(result) && [result.heatmap && heatOutline(result.heatmap.values), overlay(look.size, boxes)],
  ];
  return framed(look.picture, look.size, "The image as it was scored", marks);
}

export class Viewer {
  #place;
  #onMove;
  #entries = [];
  #index = 0;
  #entry = null;
  #latestMove = null;
  #actions = new Map();
  #looks = new LookCache(() => this.#draw());
  #stage = new Stage();
  #heading = el("div", { class: "heading", role: "status" });
  #facts = el("div", { class: "facts", tabindex: 0, role: "group", "aria-label": "About this image" });
  #kind = el("input", { list: "kinds", maxlength: 64, placeholder: "optional", "aria-keyshortcuts": "K" });
  #buttons;
  #drawnHeading = null;
  #drawnPicture = [];

  /** `onMove` is given each entry that comes on screen. */
  constructor(place, onMove = () => {}) {
    this.#place = place;
    this.#onMove = onMove;
    this.#build();
    addEventListener("answers", () => this.#draw());
    addEventListener("keydown", (event) => this.#press(event));
  }

  /** `entries` is an array, or anything else with a `length` and an `at(index)`, which may give a promise. */
  open(entries, index) {
    this.#looks.clear();
    this.#entries = entries;
    return this.#moveTo(index);
  }

  /** Takes an array in place of the last one, and stays on the same image if that is still there. */
  replace(entries) {
    this.#entries = entries;
    const index = entries.findIndex(({ key }) => key === this.#entry?.key);
    return this.#moveTo(index >= 0 ? index : Math.min(this.#index, entries.length - 1));
  }

  close() {
    this.#looks.clear();
    this.#latestMove = null;
    this.#entry = null;
  }

  /** The elements are made once, so that no button ever moves or loses the focus. */
  #build() {
    const keyed = (text, key, action, attributes) => {
      this.#actions.set(key.toLowerCase(), action);
      const made = button(text, action, { "aria-keyshortcuts": key, ...attributes });
      if (key !== text) made.append(keyCap(key));
      return made;
    };
    const zoom = (sign, label, factor) =>
      keyed(sign, sign, () => this.#stage.zoomBy(factor), { "aria-label": label, class: "quiet narrow" });
    this.#buttons = {
      fine: keyed("This is fine", "F", () => this.#judge("fine"), { class: "quiet wide" }),
      defect: keyed("This is a defect", "D", () => this.#judge("defect"), { class: "quiet wide" }),
      previous: keyed("Previous", "ArrowLeft", () => this.#step(-1), { class: "quiet half" }),
      next: keyed("Next", "ArrowRight", () => this.#step(1), { class: "quiet half" }),
      undo: keyed("Undo", "U", () => this.#undo()),
      marks: keyed("Marks", "H", () => this.#toggleMarks()),
      zoomOut: zoom("-", "Zoom out", 1 / ZOOM_STEP),
      zoomIn: zoom("+", "Zoom in", ZOOM_STEP),
      answers: button("", showAnswers, { class: "quiet tally" }),
    };
    this.#actions.set("=", this.#actions.get("+"));
    this.#actions.set("k", () => this.#kind.select());
    this.#kind.onfocus = drawKinds;
    this.#kind.onchange = () => this.#renameKind();
    this.#kind.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) guarded(() => this.#judge("defect"))();
    };
    const kind = el("label", { class: "kind-field" }, "Kind of defect", keyCap("K"), this.#kind);
    const { fine, defect, ...others } = this.#buttons;
    const keys = el("div", { class: "keys" }, fine, defect, kind, Object.values(others));
    show(this.#place, this.#heading, this.#stage.element, keys, this.#facts);
  }

  async #moveTo(index) {
    const entries = this.#entries;
    if (index < 0 || index >= entries.length) return;
    const move = Symbol("move");
    this.#latestMove = move;
    const entry = await entries.at(index);
    if (move !== this.#latestMove) return;
    const sameImage = entry.key === this.#entry?.key && entry.detector === this.#entry.detector;
    if (!sameImage) {
      this.#kind.value = answerTo(entry)?.kind ?? "";
      this.#facts.scrollTop = 0;
    }
    this.#index = index;
    this.#entry = entry;
    this.#draw();
    this.#onMove(entry);
    const near = NEIGHBOURS.map((step) => index + step).filter((each) => each >= 0 && each < entries.length);
    const neighbours = await Promise.all(near.map((each) => entries.at(each)));
    if (move === this.#latestMove) this.#looks.want([entry, ...neighbours]);
  }

  #step(step) {
    return this.#moveTo(this.#index + step);
  }

  get #look() {
    return this.#entry.look ?? this.#looks.get(this.#entry);
  }

  get #result() {
    return this.#look?.result ?? this.#entry.result;
  }

  /** Why the image on screen takes no answer: a sentence, "" if its result says why, or null if it takes one. */
  get #obstacle() {
    const { url, original, unavailable, detector } = this.#entry;
    if (this.#result?.error) return "";
    if (!detector) return "It takes an answer once a detector is chosen.";
    if (!url && !original) return unavailable ?? "This image was not kept.";
    if (this.#look?.failure) return this.#look.failure;
    return detector === "demo" ? "The demo cannot learn from answers. Fit a detector of your own." : null;
  }

  /** An image that takes no answer is passed, so that the keys after this one still meet their images. */
  #judge(label) {
    if (this.#obstacle === null) {
      if (label === "fine") this.#kind.value = "";
      answer({ ...this.#entry, result: this.#result }, label, cleanKind(this.#kind.value));
    }
    if (document.activeElement === this.#kind) this.#stage.element.focus({ preventScroll: true });
    return this.#step(1);
  }

  #renameKind() {
    const given = answerTo(this.#entry);
    if (given?.label === "defect") amend(given.id, { kind: cleanKind(this.#kind.value) });
  }

  /** Takes back the answer on screen. If there is none, it goes back one image and takes back that one's. */
  async #undo() {
    if (!answerTo(this.#entry)) await this.#step(-1);
    takeBack(this.#entry);
  }

  #toggleMarks() {
    marksShown = !marksShown;
    this.#draw();
  }

  #press(event) {
    const covered = topDialog() && !topDialog().contains(this.#place);
    if (!this.#entry || covered || !this.#place.checkVisibility()) return;
    const typing = event.target.matches("input:not([type=file], [type=checkbox]), textarea");
    const key = event.key.toLowerCase();
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !this.#actions.has(key)) return;
    // This also keeps the key from a drop-down list that has the focus. Up and Down still work there.
    event.preventDefault();
    if (!(event.repeat && NOT_REPEATED.includes(key))) guarded(this.#actions.get(key))();
  }

  #draw() {
    if (!this.#entry) return;
    const given = answerTo(this.#entry);
    this.#place.ariaBusy = !this.#result || Boolean(this.#entry.url && !this.#look);
    this.#drawHeading(given);
    this.#drawPicture();
    this.#drawButtons(given);
    show(this.#facts, this.#obstacle && muted(this.#obstacle), facts(this.#result, this.#entry, this.#look));
  }

  #drawHeading(given) {
    const name = this.#result?.filename ?? this.#entry.name;
    const parts = [
      verdict(this.#result),
      given && badge(`You: ${given.kind || given.label}`),
      el("span", { class: "muted push" }, `${number(this.#index + 1)} of ${number(this.#entries.length)}`),
      el("h3", { title: name }, el("bdi", {}, name)),
    ];
    // A screen reader reads the heading at each change.
    const text = parts.map((part) => part?.textContent).join();
    if (text !== this.#drawnHeading) show(this.#heading, parts);
    this.#drawnHeading = text;
  }

  #drawPicture() {
    const { key, thumbnail } = this.#entry;
    const look = this.#look;
    const sources = [key, thumbnail, look?.picture, look?.result, this.#result?.verdict, this.#obstacle, marksShown];
    if (sources.every((source, rank) => source === this.#drawnPicture[rank])) return;
    this.#drawnPicture = sources;
    this.#stage.show(key, picture(this.#entry, look, this.#result));
  }

  #drawButtons(given) {
    const { fine, defect, previous, next, marks, answers } = this.#buttons;
    const unanswerable = this.#obstacle !== null;
    fine.ariaPressed = given?.label === "fine";
    fine.ariaDisabled = unanswerable;
    defect.ariaPressed = given?.label === "defect";
    defect.ariaDisabled = unanswerable;
    this.#kind.disabled = unanswerable;
    previous.ariaDisabled = this.#index === 0;
    next.ariaDisabled = this.#index + 1 >= this.#entries.length;
    marks.ariaPressed = marksShown;
    const waiting = answersFor(this.#entry.detector);
    answers.ariaDisabled = !waiting.length;
    answers.classList.toggle("quiet", !waiting.length);
    setText(answers, waiting.length ? `Teach ${tally(waiting)}…` : "No answers yet");
  }
}

const dialog = byId("viewer-dialog");
const viewerInDialog = new Viewer(byId("dialog-viewer"));
dialog.addEventListener("close", () => {
  if (!dialog.open) viewerInDialog.close();
});
addEventListener("hashchange", () => dialog.close());

/** Opens the viewer over the page, on a list of `Entry`. See `Viewer.open`. */
export function reviewImages(entries, index = 0) {
  viewerInDialog.close();
  openDialog(dialog);
  dialog.querySelector(".stage").focus();
  return viewerInDialog.open(entries, index);
}
