// Uploading a job's files, with a progress bar and a way to cancel.

import { json, randomKey } from "../api.js";
import { button, el, number, setText, show } from "../dom.js";
import { eraseJob } from "./actions.js";

const MEGABYTE = 1e6;

function formOf(fields) {
  const form = new FormData();
  for (const [field, files] of Object.entries(fields)) {
    for (const { name, file } of files) form.append(field, file, name);
  }
  return form;
}

const warnOfLeaving = (event) => event.preventDefault();

export class Uploader {
  #place;
  #bar = el("progress", { "aria-label": "Upload" });
  #text = el("span", { class: "muted" });
  #cancel = null;

  /** The bar is shown in `place` while an upload runs. */
  constructor(place) {
    this.#place = place;
  }

  cancel() {
    this.#cancel?.();
  }

  /** Gives the job, or null if the user cancelled. `fields` maps each field of the form to { name, file } pairs. */
  async start(path, fields) {
    const transfer = new AbortController();
    let allSent = false;
    let cancelled = false;
    const onProgress = (sent, total) => {
      allSent ||= sent === total;
      if (!cancelled) this.#report(sent, total);
    };
    // With this key, a request that is sent again after a lost answer makes no second job.
    const headers = { "Idempotency-Key": randomKey() };
    const options = { method: "POST", body: formOf(fields), headers, signal: transfer.signal, timeout: 0, onProgress };
    const accepted = json(path, options);
    const cancelling = new Promise((resolve) => {
      this.#cancel = () => {
        cancelled = true;
        resolve(null);
        // Once the server has every byte, hanging up would not stop the job, so it is erased as soon as it exists.
        if (allSent) accepted.then(eraseJob, () => {});
        else transfer.abort();
      };
    });
    this.#begin();
    try {
      return await Promise.race([cancelling, accepted]);
    } finally {
      this.#cancel = null;
      removeEventListener("beforeunload", warnOfLeaving);
      show(this.#place);
    }
  }

  #begin() {
    addEventListener("beforeunload", warnOfLeaving);
    this.#bar.removeAttribute("value");
    setText(this.#text, "Uploading…");
    const cancel = button("Cancel the upload", () => this.cancel(), { class: "quiet push" });
    show(this.#place, this.#bar, el("div", { class: "row" }, this.#text, cancel));
  }

  #report(sent, total) {
    this.#bar.value = total ? sent / total : 0;
    const share = `Uploaded ${number(sent / MEGABYTE)} of ${number(total / MEGABYTE)} MB.`;
    setText(this.#text, sent < total ? share : "The server is storing the upload…");
  }
}
