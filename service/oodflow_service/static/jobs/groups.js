// A batch's flagged images in groups of like ones, each to look through and to name at once.

import { sameContext } from "../context.js";
import { button, counted, el, muted, number, percent, sentence, setText, show } from "../dom.js";
import { answerGroup, answerTo, cleanKind, isOfGroup, takeBack } from "../review/answers.js";
import { drawKinds } from "../review/panel.js";
import { reviewImages } from "../viewer.js";
import { NOT_KEPT, Rows, keyOf } from "./rows.js";

/** Under this filter, a row's index is its position. */
const AS_SENT = { show: "all", order: "input", name: "" };

/** Such as "3 dent, 1 fine", from [name, count] pairs. */
const countsInWords = (counts) => counts.map(([name, count]) => `${number(count)} ${name}`).join(", ");

function answersInWords(answers) {
  const counts = new Map();
  for (const { kind, label } of answers) counts.set(kind || label, (counts.get(kind || label) ?? 0) + 1);
  return answers.length ? `Your answers: ${countsInWords([...counts])}.` : "";
}

function description({ count, positions, filenames, reason, kinds }) {
  const known = Object.entries(kinds);
  return [
    el("p", {}, el("b", {}, counted(count, "image")), " like ", el("bdi", {}, filenames[0])),
    muted(sentence(reason), known.length && ` Flagged as known kinds: ${countsInWords(known)}.`),
    count > positions.length && muted(`The ${number(positions.length)} most typical stand for the group.`),
  ];
}

export class Groups {
  element = el("div");
  #job;
  #signal;
  #context = null;
  #rows;

  constructor(job, signal) {
    this.#job = job;
    this.#signal = signal;
  }

  /** The groups are those of the batch's own rate, and are drawn once. Their entries are in the latest `context`. */
  show(context) {
    if (sameContext(context, this.#context)) return;
    const drawn = this.#context !== null;
    this.#context = context;
    this.#rows = new Rows(this.#job, context, AS_SENT);
    const groups = this.#job.summary?.groups ?? [];
    if (drawn || !groups.length) return;
    const imagesKept = this.#job.keep_images;
    const nameable = imagesKept && context.detector !== "demo";
    const rate = context.ownThreshold === null ? ` at ${percent(this.#job.alpha)}` : "";
    show(this.element, el("details", { class: "card", open: nameable },
      el("summary", {}, `${counted(groups.length, "group")} of like images, among those flagged${rate}`),
      nameable && muted("Likeness is an estimate, so look through a group first. What you call fine stays fine."),
      !imagesKept && muted(NOT_KEPT),
      groups.map((group, index) => this.#group(group, `Group ${index + 1}`, nameable))));
  }

  #group(group, label, nameable) {
    const { positions } = group;
    const status = el("p", { class: "good", role: "status" });
    const entries = { length: positions.length, at: (index) => this.#rows.at(positions[index]) };
    return el("div", { class: "group", role: "group", "aria-label": label },
      el("div", {}, description(group), status),
      button("Look through", () => reviewImages(entries)),
      nameable && this.#namingForm(positions, status));
  }

  #namingForm(positions, status) {
    const job = this.#job;
    const answers = () => positions
      .map((position) => answerTo({ detector: job.detector, key: keyOf(job, position) }))
      .filter(Boolean);
    const undo = button("Take back", () => answers().filter(isOfGroup).forEach(takeBack));
    const field = el("input", {
      list: "kinds", maxlength: 64, placeholder: "Kind of defect", "aria-label": "Kind of defect", onfocus: drawKinds,
    });

    const onsubmit = async (event) => {
      event.preventDefault();
      const kind = cleanKind(field.value);
      if (!kind) throw new Error("Type the kind of defect first, such as scratch");
      answerGroup(await Promise.all(positions.map((position) => this.#rows.at(position))), kind);
    };

    function drawAnswers() {
      const given = answers();
      setText(status, answersInWords(given));
      undo.ariaDisabled = !given.some(isOfGroup);
    }

    drawAnswers();
    addEventListener("answers", drawAnswers, { signal: this.#signal });
    return el("form", { class: "row", onsubmit }, field, el("button", {}, "Name all"), undo);
  }
}
