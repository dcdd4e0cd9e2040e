// The Fit form's settings. Under a name that exists, they start from those of the version in use.

import { ifDeleted, json } from "../api.js";
import { button, byId, el, muted, notice, show } from "../dom.js";
import { discardEdits, startDrawingFrom } from "./region.js";

const QUALITY_ONLY = "pixel-ae";

const form = byId("fit-form");
const nameField = byId("fit-name");
/** Each is named as the option that it sets. */
const fields = [...form.querySelectorAll("[data-option]")];
/** The fields that the user has set. They keep their values when the name changes. */
const edited = new Set();
/** The settings that the form starts from, or null under a new name. */
let base = null;

export const baseVersion = () => base?.version;

/** The base's options for which the form has no field, such as its precision. */
function otherOptions() {
  const { space, ...options } = base?.options ?? {};
  for (const field of fields) delete options[field.dataset.option];
  // A preset that the user picks takes the place of named spaces.
  const keepsSpaces = space && space.join() !== QUALITY_ONLY && !edited.has(byId("fit-preset"));
  return keepsSpaces ? { space, ...options } : options;
}

function fill(field) {
  const { option } = field.dataset;
  const options = base?.options ?? {};
  const qualityOnly = option === "preset" && options.space?.join() === QUALITY_ONLY;
  if (field.type === "checkbox") field.checked = Boolean(options[option]);
  else field.value = qualityOnly ? QUALITY_ONLY : (options[option] ?? field.dataset.default ?? "");
  if (options[option] && field.closest("details")) field.closest("details").open = true;
}

function drawOthers() {
  const others = Object.entries(otherOptions()).map(([name, value]) => `${name} ${value}`);
  const checked = byId("fit-keep-others")?.checked ?? true;
  const keep = el("input", { type: "checkbox", id: "fit-keep-others", checked });
  show(byId("fit-others"), others.length && el("label", {}, keep, ` Keep its other settings: ${others.join("; ")}`));
}

function useBase() {
  for (const field of fields.filter((each) => !edited.has(each))) fill(field);
  const keepsOwn = !startDrawingFrom(base) || edited.size > 0;
  drawOthers();
  show(byId("fit-base"), base && notice(
    `The form starts from the settings of version ${base.version} of ${base.name}`,
    keepsOwn ? [", but for what you have set or drawn. ", button("Use all of its settings", resetSettings)] : ".",
    base.taught && muted("What that version was taught is not carried over.")));
}

/** Forgets all that the user has set and drawn. */
export function resetSettings() {
  edited.clear();
  discardEdits();
  useBase();
}

/** Fetches the settings of the name in the form. The form changes only if they are of another version than before. */
export async function loadSettings() {
  const name = nameField.value;
  const mayExist = nameField.validity.valid && name !== "demo";
  const found = mayExist ? await json(`page/detectors/${name}/settings`).catch(ifDeleted(null)) : null;
  if (name !== nameField.value) return;
  const changed = found?.name !== base?.name || found?.version !== base?.version;
  base = found;
  if (changed) useBase();
}

/** The query of the fit. */
export function fitOptions() {
  const options = byId("fit-keep-others")?.checked ? otherOptions() : {};
  for (const field of fields) options[field.dataset.option] = field.type === "checkbox" ? field.checked : field.value;
  if (options.preset === QUALITY_ONLY) Object.assign(options, { preset: null, space: QUALITY_ONLY });
  return options;
}

for (const field of fields) {
  fill(field);
  field.addEventListener("input", () => {
    edited.add(field);
    drawOthers();
  });
}
