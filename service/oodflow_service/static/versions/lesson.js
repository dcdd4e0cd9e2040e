// What a lesson has changed.

import { address, go, remember } from "../address.js";
import { call, ifDeleted, json, ofDetector } from "../api.js";
import { contextOf } from "../context.js";
import { bullets, button, counted, el, muted, notice, percent, sentence, show } from "../dom.js";
import { tookOver } from "../review/lessons.js";
import { alphaControl } from "../verdicts.js";
import { promise, tryLink } from "./words.js";

/** Lessons of earlier releases have only their counts. */
function hasPValues({ fine, defect }) {
  return [fine, defect].every((each) => each.p_values_after.length === each.files.length);
}

/** How many of these images were flagged before and after: at a rate, or else as the lesson counted them. */
function beforeAndAfter(images, verb, alpha) {
  const count = (pValues) => pValues.filter((pValue) => pValue <= alpha).length;
  const before = alpha ? count(images.p_values_before) : images.flagged_before;
  const after = alpha ? count(images.p_values_after) : images.flagged_after;
  return `${before} ${verb} before, and ${after} now`;
}

/** How it does on known defects that it was not trained on, which is what says whether the lesson helped. */
function heldOut({ held_out: check, expected_catch: expected, alpha }) {
  if (!check && expected == null) return null;
  if (!check) return `At ${percent(alpha)}, expect ${percent(expected)} of such defects to be caught.`;
  return `Of ${counted(check.defects, "known defect")}, each judged without itself at ${percent(check.alpha)}, `
    + `${check.caught_before} were caught before, and ${check.caught_after} now.`;
}

/** Without `alpha`, the counts are at the lesson's own rates. */
export function lessonSummary(lesson, alpha = null) {
  const { fine, defect } = lesson;
  const rateChanged = lesson.alpha !== lesson.alpha_before;
  const ownRate = !rateChanged && !alpha && lesson.threshold == null;
  const rate = ownRate ? ` at ${percent(lesson.alpha)}` : "";
  const kinds = Object.entries(lesson.kinds ?? {}).map(([kind, count]) => `${kind} (${count})`);
  return bullets([
    heldOut(lesson),
    fine.files.length
      && `Of ${counted(fine.files.length, "fine image")}, ${beforeAndAfter(fine, "flagged", alpha)}${rate}.`,
    defect.files.length
      && `Of ${counted(defect.files.length, "taught defect")}, ${beforeAndAfter(defect, "caught", alpha)}${rate}.`,
    kinds.length && `The kinds that were named: ${kinds.join(", ")}.`,
    rateChanged && `The default false-alarm rate went from ${percent(lesson.alpha_before)} to ${percent(lesson.alpha)}.`,
  ]);
}

function promoteButton(text, name, version) {
  return button(text, async () => {
    await call(ofDetector(`${name}@${version}`, "/promote"), { method: "POST" });
    go("versions", { detector: name });
  });
}

function standing(job, described) {
  const { version, lesson } = job.summary;
  const [, base] = lesson.based_on.split("@");
  const made = `This made version ${version} from version ${base} of ${job.detector}. `;
  if (!described) return el("p", {}, made, "It has been deleted since.");
  const inUse = described.current_version;
  if (inUse === version) {
    const rollBack = promoteButton(`Roll back to version ${base}`, job.detector, base);
    return el("p", { class: "row" }, `${made}It is in use.`, tryLink(described), rollBack);
  }
  const cause = tookOver(job) ? "" : `${sentence(job.summary.note ?? lesson.objection) ?? ""} Your answers are kept.`;
  return [
    notice(el("b", {}, `Version ${version} is saved, but not in use: version ${inUse} is. `), cause),
    el("p", { class: "row" }, made, tryLink(described), promoteButton("Put it to use anyway", job.detector, version)),
  ];
}

/** A lesson's own page. Its counts are at the rate in the address, which is the one that the reviewer had on screen. */
export async function showLesson(place, job, signal) {
  const { lesson, version } = job.summary;
  const described = await json(ofDetector(`${job.detector}@${version}`), { signal }).catch(ifDeleted(null));

  function draw() {
    const context = described && contextOf(described, address().options.alpha);
    const recountable = context?.rateAlone && hasPValues(lesson);
    const control = recountable && alphaControl(described, context, (alpha) => {
      remember({ alpha });
      draw();
    });
    show(place,
      standing(job, described),
      el("div", { class: "fields" }, control),
      lessonSummary(lesson, recountable ? context.alpha : null),
      muted(promise(described ?? job.summary)));
  }

  draw();
}
