// The Versions view: what changed in each, putting one to use, and deleting.

import { go, withQuery } from "../address.js";
import { call, json, ofDetector } from "../api.js";
import { current } from "../chooser.js";
import { confirmed } from "../dialogs.js";
import { badge, bullets, button, byId, el, muted, poll, sentence, update } from "../dom.js";
import { changes, origin, ownLesson } from "./changes.js";
import { lessonSummary } from "./lesson.js";
import { tryLink } from "./words.js";

const REFRESH_MILLISECONDS = 3000;

/** A version's description with its `settings`, or with an `error` if it cannot be read. */
async function describe(name, version, signal) {
  try {
    const described = await json(ofDetector(`${name}@${version}`), { signal });
    return { ...described, settings: await json(`page/detectors/${name}@${version}/settings`, { signal }) };
  } catch (error) {
    if (!error.status) throw error;
    return { name, version, error };
  }
}

function differences(described, previous) {
  if (!previous) return null;
  const found = changes(previous, described);
  if (!found.length) return muted(`Its settings are those of version ${previous.version}.`);
  return [muted(`Compared with version ${previous.version}:`), bullets(found)];
}

function body(described, previous) {
  const { name, version, created, error } = described;
  if (error) return muted(sentence(error.message));
  const lesson = ownLesson(described, previous);
  const report = el("a", { href: withQuery("#report", { detector: `${name}@${version}` }) }, "Report");
  return [
    el("p", {}, origin(described, previous)),
    lesson && lessonSummary(lesson),
    lesson?.objection && el("p", { class: "bad" }, `It was held back. ${lesson.objection}`),
    differences(described, previous),
    el("p", { class: "row" },
      report,
      tryLink(described),
      el("span", { class: "muted push" }, new Date(created).toLocaleString())),
  ];
}

function actions({ name, current_version: inUse, versions }, version, refresh) {
  const path = ofDetector(`${name}@${version}`);
  const only = versions.length === 1;

  async function promote() {
    await call(`${path}/promote`, { method: "POST" });
    await refresh();
  }

  async function remove() {
    const text = `${only ? "It is the only one, so the detector will be gone. " : ""}This cannot be undone.`;
    if (!(await confirmed(`Delete version ${version} of ${name}?`, text, "Delete"))) return;
    await call(path, { method: "DELETE" });
    if (only) go("versions", { detector: "demo" });
    else await refresh();
  }

  const action = (text, onclick) =>
    button(text, onclick, { "aria-label": `${text}: version ${version}`, "data-key": `${text} ${version}` });
  return [
    version !== inUse && action("Put to use", promote),
    name !== "demo" && (only || version !== inUse) && action("Delete", remove),
  ];
}

export function showVersions(signal) {
  /** A version never changes, so each is fetched once. */
  const known = new Map();

  function card(detector, version) {
    const earlier = detector.versions.filter((each) => each < version).map((each) => known.get(each));
    const previous = earlier.findLast(({ error }) => !error);
    return el("article", { class: "card" },
      el("div", { class: "row heading" },
        el("h3", {}, `Version ${version}`),
        version === detector.current_version && badge("In use", "good"),
        el("span", { class: "push" }),
        actions(detector, version, refresh)),
      body(known.get(version), previous));
  }

  async function refresh() {
    const detector = await current(signal);
    const { name, versions } = detector;
    const unknown = versions.filter((version) => !known.has(version));
    const described = await Promise.all(unknown.map((version) => describe(name, version, signal)));
    for (const each of described) known.set(each.version, each);
    update(byId("versions"), [name, detector.current_version, versions], () => [
      name !== "demo" && el("p", {}, el("a", { href: withQuery("#fit", { name }) }, `Fit ${name} again`)),
      versions.toReversed().map((version) => card(detector, version)),
    ]);
  }

  update(byId("versions"), null, () => null);
  return poll(signal, REFRESH_MILLISECONDS, refresh);
}
