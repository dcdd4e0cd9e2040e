// Looks at images that the server keeps. A look is a result with its heat map and the picture that was scored.

import { withQuery } from "../address.js";
import { json } from "../api.js";
import { pinned } from "../context.js";
import { sentence } from "../dom.js";

const MOST_KEPT = 24;

const cacheKey = (entry) => `${entry.key} ${pinned(entry)} ${entry.alpha}`;

/** The image file of a look that was asked for with `original`. */
export function fileOf({ original, result }) {
  if (!original) throw new Error(result.error ?? "the server does not keep this image");
  return new Blob([Uint8Array.from(atob(original), (letter) => letter.charCodeAt(0))]);
}

export async function fetchOriginal(url) {
  return fileOf(await json(withQuery(url, { original: true })));
}

/** Fetches looks one at a time, the most wanted first, so that a reviewer seldom waits and never floods the server. */
export class LookCache {
  #looks = new Map();
  #wanted = [];
  #loading = null;
  #onLoad;

  constructor(onLoad) {
    this.#onLoad = onLoad;
  }

  /** An entry's look, `{ failure }` if it could not be had, or undefined while it has not come. */
  get(entry) {
    return this.#looks.get(cacheKey(entry));
  }

  clear() {
    this.want([]);
    this.#looks.clear();
  }

  want(entries) {
    this.#wanted = entries.filter((entry) => entry.url);
    if (!this.#loading) this.#loadWanted();
    else if (!this.#wanted.map(cacheKey).includes(this.#loading.key)) this.#loading.request.abort();
  }

  async #loadWanted() {
    for (;;) {
      const entry = this.#wanted.find((each) => !this.get(each));
      this.#loading = entry && { key: cacheKey(entry), request: new AbortController() };
      if (!entry) return;
      const { key, request } = this.#loading;
      const look = await json(withQuery(entry.url, { alpha: entry.alpha }), { signal: request.signal })
        .catch((error) => ({ failure: sentence(error.message) }));
      if (request.signal.aborted) continue;
      this.#looks.set(key, look);
      if (this.#looks.size > MOST_KEPT) this.#looks.delete(this.#looks.keys().next().value);
      this.#onLoad();
    }
  }
}
