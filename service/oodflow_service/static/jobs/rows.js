// A batch's results in one context, under one filter and order. The server gives them a page at a time.

import { withQuery } from "../address.js";
import { json } from "../api.js";

export const ROWS_A_PAGE = 50;
export const NOT_KEPT = "This batch did not keep its images, so they cannot be shown or taught.";

/** Names an image of a batch, by its position among the results. */
export const keyOf = (job, position) => `${job.id}/${position}`;

/** It is also the list of entries that the viewer takes. */
export class Rows {
  /** The number of rows that match. It is known once a page has come. */
  length = 0;
  #job;
  #context;
  #filter;
  #pages = new Map();

  /** `filter` is { show, order, name }. */
  constructor(job, context, filter) {
    this.#job = job;
    this.#context = context;
    this.#filter = filter;
  }

  /** Pages count from 1. */
  page(number) {
    if (!this.#pages.has(number)) this.#pages.set(number, this.#fetch(number));
    return this.#pages.get(number);
  }

  async #fetch(number) {
    const offset = (number - 1) * ROWS_A_PAGE;
    const options = { ...this.#filter, alpha: this.#context.alpha, offset, limit: ROWS_A_PAGE };
    try {
      const found = await json(withQuery(`page/jobs/${this.#job.id}/rows`, options));
      this.length = found.matching;
      return found;
    } catch (error) {
      this.#pages.delete(number);
      throw error;
    }
  }

  async at(index) {
    const { rows, images_kept: kept } = await this.page(Math.floor(index / ROWS_A_PAGE) + 1);
    const row = rows[index % ROWS_A_PAGE];
    const { id, summary } = this.#job;
    const notable = summary?.strangest.find(({ filename, score }) => filename === row.filename && score === row.score);
    return {
      ...this.#context,
      key: keyOf(this.#job, row.position),
      result: { ...row, regions: row.box && [{ box: row.box }] },
      url: kept && !row.error ? `page/jobs/${id}/images/${row.position}` : null,
      thumbnail: notable?.thumbnail,
      unavailable: NOT_KEPT,
    };
  }
}
