// Questions that must be answered first.

import { byId } from "./dom.js";

const answerOf = (dialog) =>
  new Promise((resolve) => {
    dialog.returnValue = "";
    dialog.onclose = () => resolve(Boolean(dialog.returnValue));
    dialog.showModal();
  });

let asking = null;

/** Gives the key, or null. Calls that are refused together share one question. */
export function askForKey(title) {
  if (!asking) {
    byId("key-title").textContent = title;
    byId("key").value = "";
    asking = answerOf(byId("key-dialog")).then((given) => (given ? byId("key").value.trim() : null)).finally(() => (asking = null));
  }
  return asking;
}

export function confirmed(title, text, action) {
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = action;
  return answerOf(byId("confirm-dialog"));
}
