// How one version differs from another, in words. Each is a description together with its fit's `settings`.

import { normalImageCount } from "../chooser.js";
import { counted, number, percent } from "../dom.js";
import { place } from "../verdicts.js";

const OPTION_NAMES = { space: "Spaces", alpha: null };

/** Each fact of a version as text, by its name. */
function factsOf(version) {
  const facts = {
    "Normal images": number(normalImageCount(version.images)),
    "Image size": version.image_size?.join(" × "),
    "False-alarm rate": percent(version.alpha),
    "Own threshold": version.chosen_threshold,
    "Least size of a flaw": version.min_size,
    "Region": version.roi && place(version.roi),
  };
  for (const [option, value] of Object.entries(version.settings.options)) {
    const name = option in OPTION_NAMES ? OPTION_NAMES[option] : option[0].toUpperCase() + option.slice(1);
    if (name) facts[name] = value === true ? "kept" : String(value);
  }
  return facts;
}

function maskChange({ settings: before }, { settings: after }) {
  if (before.mask === after.mask) return null;
  if (before.mask && after.mask) return "The mask has changed.";
  return after.mask ? "It has a mask." : "It has no mask any more.";
}

/** The lesson that made this version, if one did. A calibration keeps the lessons of its base, but adds none. */
export function ownLesson(version, previous) {
  const last = version.lessons.at(-1);
  return last && !previous?.lessons.some(({ taught }) => taught === last.taught) ? last : null;
}

export function origin(version, previous) {
  const lesson = ownLesson(version, previous);
  if (!lesson) return `Made from ${counted(normalImageCount(version.images), "normal image")}.`;
  const { fine, defect } = lesson;
  const taught = `${counted(fine.files.length, "fine image")} and ${counted(defect.files.length, "defect")}`;
  return `A lesson of ${taught}${lesson.based_on ? `, given to ${lesson.based_on}` : ""}.`;
}

export function changes(before, after) {
  const old = factsOf(before);
  const now = factsOf(after);
  const names = new Set([...Object.keys(now), ...Object.keys(old)]);
  const changed = [...names].filter((name) => (old[name] ?? null) !== (now[name] ?? null));
  const lostLessons = before.lessons.filter(({ taught }) => !after.lessons.some((each) => each.taught === taught));
  return [
    ...changed.map((name) => `${name}: ${now[name] ?? "not set"} (was ${old[name] ?? "not set"}).`),
    maskChange(before, after),
    lostLessons.length && `It lacks ${counted(lostLessons.length, "lesson")} that version ${before.version} has.`,
  ].filter(Boolean);
}
