// Modal dialogs, and the questions that must be answered before anything else.

import { byId } from "./dom.js";

/** The dialogs that are open, the topmost last. */
let stack = [];

export const topDialog = () => stack.findLast((dialog) => dialog.open) ?? null;

/** A modal dialog hides the rest of the page, also from a screen reader, so the messages move into it. */
function moveMessages() {
  (topDialog() ?? document.querySelector("main")).append(byId("messages"));
}

export function openDialog(dialog) {
  if (dialog.open) return;
  stack = [...stack.filter((each) => each !== dialog), dialog];
  dialog.addEventListener("close", moveMessages, { once: true });
  dialog.showModal();
  moveMessages();
}

function answerOf(dialog) {
  return new Promise((resolve) => {
    dialog.returnValue = "";
    dialog.onclose = () => resolve(Boolean(dialog.returnValue));
    openDialog(dialog);
  });
}

let keyQuestion = null;

async function askOnce(title) {
  byId("key-title").textContent = title;
  byId("key").value = "";
  const given = await answerOf(byId("key-dialog"));
  keyQuestion = null;
  return given ? byId("key").value.trim() : null;
}

/** Gives the key, or null. Calls that are refused together share one question. */
export function askForKey(title) {
  keyQuestion ??= askOnce(title);
  return keyQuestion;
}

export function confirmed(title, text, action) {
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = action;
  return answerOf(byId("confirm-dialog"));
}
