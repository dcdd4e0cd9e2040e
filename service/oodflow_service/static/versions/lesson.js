// What a lesson has changed.

import { address, go, remember } from "../address.js";
import { call, ifDeleted, json, ofDetector } from "../api.js";
import { contextOf } from "../context.js";
import { bullets, button, counted, el, muted, notice, percent, sentence, show } from "../dom.js";
import { tookOver } from "../review/lessons.js";
import { alphaControl } from "../verdicts.js";
import { promise, tryLink } from "./words.js";

const hasPValues = ({ fine, defect }) => [fine, defect].every((each) => each.p_values_after?.length === each.files.length);

/** How many of these images were flagged before and after: at a rate, or else as the lesson counted them. */
function flagged(images, alpha) {
  if (!alpha) return [images.flagged_before, images.flagged_after];
  return [images.p_values_before, images.p_values_after].map((each) => each.filter((value) => value <= alpha).length);
}

/** Without `alpha`, the counts are at the lesson's own rates. */
export function lessonSummary(lesson, alpha = null) {
  const { fine, defect } = lesson;
  const [fineBefore, fineAfter] = flagged(fine, alpha);
  const [caughtBefore, caughtAfter] = flagged(defect, alpha);
  const rateChanged = lesson.alpha !== lesson.alpha_before;
  const counts = fine.files.length + defect.files.length > 0;
  return bullets([
    counts && !rateChanged && !alpha && `These counts are at a false-alarm rate of ${percent(lesson.alpha)}.`,
    fine.files.length && `Of ${counted(fine.files.length, "fine image")}, ${fineBefore} flagged before, and ${fineAfter} now.`,
    defect.files.length && `Of ${counted(defect.files.length, "defect")}, ${caughtBefore} caught before, and ${caughtAfter} now.`,
    rateChanged && `The default false-alarm rate went from ${percent(lesson.alpha_before)} to ${percent(lesson.alpha)}.`,
    lesson.expected_catch != null
      && `At ${percent(lesson.alpha)}, expect ${percent(lesson.expected_catch)} of such defects to be caught: each was tried without itself.`,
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
  const cause = tookOver(job) ? "" : `${sentence(job.summary.note) ?? ""} Your answers are kept.`;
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
