// The files that were dropped on Score. Each is scored in the view's context, and again when that changes.

import { withQuery } from "../address.js";
import { json, randomKey } from "../api.js";
import { pinned, resultIn, sameContext } from "../context.js";
import { showError } from "../dom.js";
import { isPlainPicture } from "../drop.js";
import { noteResult } from "../review/answers.js";
import { fileOf } from "../review/looks.js";

const MOST_KEPT = 200;
/** Refusals that are about the file. After any other failure it goes on waiting. */
const FILE_FAULTS = [413, 422, 500];

/** One dropped file. It may hold several images, as a TIFF stack does. */
class Try {
  key = `try ${randomKey()}`;
  /** A look for each of its images. */
  looks = [];
  /** The context of those looks. */
  scoredIn = null;

  constructor({ name, file }) {
    this.name = name;
    this.isPlain = isPlainPicture(this);
    this.preview = this.isPlain ? URL.createObjectURL(file) : null;
    // A copy, so that the file can be scored again and taught after it has been moved.
    this.copy = file.arrayBuffer().then((bytes) => new Blob([bytes]), () => null);
  }

  async #ask(detector, options) {
    const body = await this.copy;
    if (!body?.size) {
      const cause = body ? "the file is empty" : "the file has moved or changed since you chose it";
      throw Object.assign(new Error(cause), { status: 422 });
    }
    const path = withQuery(`page/detectors/${detector}/look`, { filename: this.name, ...options });
    return json(path, { method: "POST", body });
  }

  async score(context) {
    try {
      this.looks = await this.#ask(pinned(context), { alpha: context.alpha });
    } catch (error) {
      if (!FILE_FAULTS.includes(error.status)) throw error;
      this.looks = [{ result: { filename: this.name, verdict: "error", error: error.message } }];
    }
    this.scoredIn = context;
    if (this.preview) URL.revokeObjectURL(this.preview);
    this.preview = null;
  }

  async #original(detector, part) {
    const copy = await this.copy;
    if (copy && this.isPlain && this.looks.length <= 1) return copy;
    const looks = await this.#ask(detector, { original: true });
    return fileOf(looks[part]);
  }

  /** The viewer's entries for its images. Of a look from another context, only the picture is used. */
  entries(context, detector) {
    const fresh = sameContext(context, this.scoredIn);
    const looks = this.looks.length ? this.looks : [null];
    return looks.map((look, part) => ({
      detector,
      ...context,
      key: `${this.key}#${part}`,
      source: this,
      name: look?.result.filename ?? this.name,
      result: look && resultIn(context, look.result, this.scoredIn),
      look: fresh ? look : look && { picture: look.picture, size: look.size },
      thumbnail: look?.picture ?? this.preview,
      original: () => this.#original(context ? pinned(context) : detector, part),
    }));
  }
}

export class Tries {
  /** The newest drop comes first. */
  #tries = [];
  #context = null;
  /** The name that answers go to. It is known before the context is, so no key is lost while the server is away. */
  detector = null;
  #inViewer = null;
  #scoring = false;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get entries() {
    return this.#tries.flatMap((each) => each.entries(this.#context, this.detector));
  }

  add(files) {
    this.#tries = [...files.map((file) => new Try(file)), ...this.#tries].slice(0, MOST_KEPT);
    this.#scoreStale();
  }

  clear() {
    this.#tries = [];
  }

  /** With null, nothing is scored. */
  setContext(context) {
    this.#context = context;
    this.#scoreStale();
  }

  /** The image in the viewer is scored first. */
  prefer(entry) {
    this.#inViewer = entry.source;
    this.#scoreStale();
  }

  /** Every try needs a verdict, but only the one in the viewer and the next need their marks at this very rate. */
  #nextStale() {
    const context = this.#context;
    const start = Math.max(0, this.#tries.indexOf(this.#inViewer));
    const inOrder = [...this.#tries.slice(start), ...this.#tries.slice(0, start)];
    const withoutMarks = inOrder.slice(0, 2).find((each) => !sameContext(context, each.scoredIn));
    return withoutMarks ?? inOrder.find((each) => !each.entries(context)[0].result);
  }

  async #scoreStale() {
    if (this.#scoring) return;
    this.#scoring = true;
    try {
      while (this.#context) {
        const context = this.#context;
        const stale = this.#nextStale();
        if (!stale) break;
        await stale.score(context);
        stale.entries(context).forEach(noteResult);
        this.#onChange();
      }
    } catch (error) {
      // The view sets the context every few seconds, which tries again.
      showError(new Error(`The files go on waiting: ${error.message}`));
    } finally {
      this.#scoring = false;
    }
  }
}
