// The reviewer's answers. They wait in this browser, each with a copy of its image, until they are taught.
//
// An answer is { id, detector, key, name, label, kind, time }, with the context and the `result` of its image.
// Its `label` is "fine" or "defect". It gains `file` once its image has been copied, or `lost` with the cause if that
// failed, and `job` while a lesson is using it. One that was given to a whole group has that kind as `groupKind` too.
// The window gets an "answers" event at each change.

import { call, ifDeleted } from "../api.js";
import { showError } from "../dom.js";
import { fetchOriginal } from "./looks.js";
import * as storage from "./storage.js";

const MOST_WITH_ONE_LABEL = 200;

const answers = new Map();
const otherTabs = new BroadcastChannel(`oodflow answers ${location.pathname}`);
let copying = Promise.resolve();
let reporting = Promise.resolve();
let unsavedChanges = 0;

const idOf = ({ detector, key }) => `${detector} ${key}`;
const announce = () => dispatchEvent(new Event("answers"));

export const answerTo = (entry) => answers.get(idOf(entry));
export const allAnswers = () => [...answers.values()].sort((first, second) => first.time - second.time);
/** The answers that no lesson is using. */
export const openAnswers = () => allAnswers().filter(({ job }) => !job);
export const withLabel = (list, label) => list.filter((each) => each.label === label);

function apply(id, answer) {
  if (answer) answers.set(id, answer);
  else answers.delete(id);
  announce();
}

/** The answer to a live result is also kept in the history, where other reviewers see it. */
function reportToHistory(before, after) {
  const { answerUrl } = after ?? before ?? {};
  if (!answerUrl || (before?.label === after?.label && before?.kind === after?.kind)) return;
  const body = after && JSON.stringify({ answer: after.label, kind: after.kind || null });
  const request = { method: after ? "PUT" : "DELETE", body, headers: { "Content-Type": "application/json" } };
  reporting = reporting.then(() => call(answerUrl, request)).catch(ifDeleted(null)).catch(showError);
}

/**
 * Sets an answer, or removes it if given null: on screen at once, and then in the database and in other tabs.
 * A change that is `repeatable` is made again after a reload, so it is no reason to warn of leaving.
 */
async function commit(id, answer, repeatable = false) {
  reportToHistory(answers.get(id), answer);
  apply(id, answer);
  if (!repeatable) unsavedChanges += 1;
  try {
    await (answer ? storage.write(answer) : storage.erase(id));
    if (!repeatable) unsavedChanges -= 1;
    otherTabs.postMessage({ id, answer });
  } catch (error) {
    if (repeatable) unsavedChanges += 1; // it would fail after a reload too
    showError(new Error(`This browser cannot store your answers, so teach them before you leave: ${error?.message}`));
  }
}

export function amend(id, changes, repeatable = false) {
  if (answers.has(id)) commit(id, { ...answers.get(id), ...changes }, repeatable);
}

export function takeBack(entry) {
  if (answerTo(entry)) commit(idOf(entry), null);
}

/** Copies one image at a time, so that the pictures that the reviewer is waiting for come first. */
function copyImage(id, original) {
  copying = copying.then(async () => {
    if (!answers.has(id) || answers.get(id).file) return;
    try {
      const file = await original();
      amend(id, { file, lost: null }, Boolean(answers.get(id)?.url));
    } catch (error) {
      amend(id, { lost: error.message });
    }
  });
}

/** Resolves when every answer so far has its image, or is known to have lost it. */
export const imagesCopied = () => copying;

/** The part of an entry that says how its image was scored. */
function scoring({ version, alpha, rateAlone, ownThreshold, result }) {
  const { p_value, score, verdict, kind } = result ?? {};
  return { version, alpha, rateAlone, ownThreshold, result: verdict ? { p_value, score, verdict, kind } : null };
}

/** A kind becomes the name of a folder, so it can neither hold a slash nor be hidden. */
export const cleanKind = (text) => text.replace(/[/\\"]/g, " ").replace(/^[.\s]+/, "").trim();

/** Throws unless one lesson can take these entries, which are of one detector, beside its other answers. */
function requireRoom(entries, label) {
  const replaced = new Set(entries.map(idOf));
  const others = withLabel(openAnswers(), label)
    .filter(({ detector, id }) => detector === entries[0]?.detector && !replaced.has(id));
  if (others.length + entries.length > MOST_WITH_ONE_LABEL) {
    throw new Error(`One version takes ${MOST_WITH_ONE_LABEL} answers of each sort: make it first`);
  }
}

function record(entry, given) {
  const id = idOf(entry);
  const { detector, key, url, answerUrl } = entry;
  const name = entry.result?.filename ?? entry.name;
  const file = answers.get(id)?.file;
  commit(id, { id, detector, key, url, answerUrl, name, ...given, file, time: Date.now(), ...scoring(entry) });
  copyImage(id, entry.original ?? (() => fetchOriginal(url)));
}

/** Records the answer for one of the viewer's entries, in place of any earlier one. */
export function answer(entry, label, kind = "") {
  requireRoom([entry], label);
  record(entry, { label, kind });
}

/** Whether an answer is still the one that its whole group was given. */
export const isOfGroup = ({ kind, groupKind }) => Boolean(groupKind) && kind === groupKind;

/** Answers that the entries are defects of one kind. One that was called fine, or given a kind of its own, stays so. */
export function answerGroup(entries, kind) {
  const open = entries.filter((entry) => {
    const given = answerTo(entry);
    return !given || isOfGroup(given) || (given.label === "defect" && !given.kind);
  });
  requireRoom(open, "defect");
  for (const entry of open) record(entry, { label: "defect", kind, groupKind: kind });
}

/** Keeps an answer's result in step when its image has been scored again. */
export function noteResult(entry) {
  if (entry.result.error) takeBack(entry);
  else amend(idOf(entry), scoring(entry));
}

/** Reads the stored answers, and copies the images that a reload cut short. */
export async function restoreAnswers() {
  for (const stored of await storage.readAll()) {
    if (!answers.has(stored.id)) answers.set(stored.id, stored);
  }
  for (const { id, url, file, lost } of answers.values()) {
    if (file || lost) continue;
    if (url) copyImage(id, () => fetchOriginal(url));
    else amend(id, { lost: "the page was closed before its image had been copied" });
  }
  announce();
}

otherTabs.onmessage = ({ data }) => apply(data.id, data.answer);
addEventListener("beforeunload", (event) => {
  if (unsavedChanges) event.preventDefault();
});
