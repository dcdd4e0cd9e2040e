// Every result of a batch that has ended, to sort, filter, download and review.

import { address, remember, withQuery } from "../address.js";
import { call, ifDeleted, json, ofDetector } from "../api.js";
import { contextOf, pinned, putOnScreen } from "../context.js";
import {
  bullets, button, choice, counted, el, figures, guarded, muted, notice, number, percent, sentence, show, table,
} from "../dom.js";
import { alphaControl, isFlagged, pValue, place, verdict } from "../verdicts.js";
import { reviewImages } from "../viewer.js";
import { Groups } from "./groups.js";
import { ROWS_A_PAGE, Rows } from "./rows.js";

const TYPING_MILLISECONDS = 200;
const DOWNLOAD_MILLISECONDS = 60_000;
const MOST_SHIFTS = 4;
const SHOWS = { all: "All", flagged: "Flagged", passed: "Normal", unreadable: "Unreadable" };
const ORDERS = { strangest: "Strangest first", plainest: "Most normal first", name: "By name", input: "As sent" };
/** Excel takes a file for UTF-8 only if it starts with this. */
const BYTE_ORDER_MARK = "\ufeff";

async function download(job, context) {
  const { done, total } = job.progress;
  const partial = job.status === "succeeded" ? "" : `-PARTIAL-${done}-of-${total}`;
  const csv = await call(withQuery(`v1/jobs/${job.id}/results`, { format: "csv", alpha: context.alpha }));
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, csv], { type: "text/csv" }));
  el("a", { href, download: `${job.detector}-results${partial}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MILLISECONDS);
}

function cells(row, open) {
  const causes = [row.kind && `like the kind ${row.kind}`, row.reason, row.box && `in ${place(row.box)}`];
  const why = row.error ?? (isFlagged(row) && causes.filter(Boolean).join(", "));
  return [
    [el("button", { class: "link", onclick: open }, row.filename), why && muted(sentence(why))],
    verdict(row),
    !row.error && pValue(row),
  ];
}

function totals({ flagged, passed, unreadable }, job, context) {
  const scored = flagged + passed;
  return figures([
    [number(scored), "scored"],
    [number(flagged), "flagged"],
    context.ownThreshold === null && [number(context.alpha * scored), "expected by chance"],
    [number(unreadable), "unreadable"],
    [number(job.skipped), "other files skipped"],
  ].filter(Boolean));
}

function drift({ summary }) {
  if (!summary?.drift?.drift) return null;
  return el("details", {},
    el("summary", {}, "As a whole, this batch differs from the normal images"),
    bullets(summary.drift.moved.slice(0, MOST_SHIFTS).map(({ text }) => sentence(text))));
}

function kinds({ summary, alpha: scoredAlpha }, context) {
  const named = Object.entries(summary?.kinds ?? {}).map(([kind, count]) => `${number(count)} ${kind}`);
  return named.length && context.alpha === scoredAlpha && muted(`Flagged as known kinds: ${named.join(", ")}.`);
}

function skipped({ skipped: count, skipped_files: names }) {
  if (!names) return null;
  return el("details", {},
    el("summary", {}, "The files that were skipped, since they are no images"),
    bullets(names),
    count > names.length && muted(`And ${number(count - names.length)} more.`));
}

class Results {
  #job;
  #described;
  #signal;
  #context;
  #filter;
  /** The rows of this context and filter. A change to either makes new ones. */
  #rows;
  #groups;
  #totals = el("div");
  #pager = el("div", { class: "row" });
  #table = el("div", {}, muted("Reading the results…"));

  constructor(job, described, signal) {
    const { alpha, show: shown, order, name = "" } = address().options;
    this.#job = job;
    this.#described = described;
    this.#signal = signal;
    this.#groups = new Groups(job, signal);
    const asked = contextOf(described, alpha ?? job.alpha);
    // Stored results can be judged again only by their p-values.
    this.#context = asked.rateAlone ? asked : { ...asked, alpha: job.alpha };
    this.#filter = {
      show: Object.hasOwn(SHOWS, shown) ? shown : "all",
      order: Object.hasOwn(ORDERS, order) ? order : "strangest",
      name,
    };
  }

  elements() {
    const job = this.#job;
    const whole = job.status === "succeeded";
    const { done, total } = job.progress;
    const downloadText = whole ? "Download CSV" : "Download partial CSV";
    return [
      !whole && notice(`These results are partial: ${number(done)} of ${counted(total, "image")}.`),
      muted(`Scored with version ${job.version}, and kept until ${new Date(job.expires).toLocaleString()}.`),
      this.#totals,
      drift(job),
      skipped(job),
      this.#groups.element,
      el("div", { class: "fields" },
        this.#rateControl(),
        choice("Show", SHOWS, this.#filter.show, (shown) => this.refilter({ show: shown })),
        choice("Order", ORDERS, this.#filter.order, (order) => this.refilter({ order })),
        el("label", {}, "Name has", this.#searchField()),
        button(downloadText, () => download(job, this.#context), { class: "quiet push" })),
      el("div", { class: "card" }, this.#pager, this.#table),
    ];
  }

  #rateControl() {
    const { rateAlone, ownThreshold, alpha } = this.#context;
    if (!rateAlone && ownThreshold === null) {
      return muted(`This version passes small flaws, so the batch stays at its rate of ${percent(alpha)}.`);
    }
    return alphaControl(this.#described, this.#context, (chosen) => this.#setRate(chosen));
  }

  #searchField() {
    let typing = null;
    const search = guarded(() => this.refilter({ name: field.value }));
    const field = el("input", { type: "search", value: this.#filter.name });
    field.oninput = () => {
      clearTimeout(typing);
      typing = setTimeout(search, TYPING_MILLISECONDS);
    };
    return field;
  }

  #setRate(alpha) {
    this.#context = contextOf(this.#described, alpha);
    return this.refilter({});
  }

  refilter(changes, page = 1) {
    if (this.#signal.aborted) return;
    this.#filter = { ...this.#filter, ...changes };
    this.#rows = new Rows(this.#job, this.#context, this.#filter);
    putOnScreen(this.#context);
    return this.#turnTo(page);
  }

  async #turnTo(page) {
    const rows = this.#rows;
    remember({ ...this.#filter, alpha: this.#context.alpha, page });
    // Until the new rows have come, the old ones must not be taken for them.
    this.#table.inert = true;
    const found = await rows.page(page);
    if (rows !== this.#rows || this.#signal.aborted) return;
    const pages = Math.max(1, Math.ceil(rows.length / ROWS_A_PAGE));
    if (page > pages) return this.#turnTo(pages);
    const offset = (page - 1) * ROWS_A_PAGE;
    const lines = found.rows.map((row, index) => cells(row, () => reviewImages(rows, offset + index)));
    show(this.#totals, totals(found.counts, this.#job, this.#context), kinds(this.#job, this.#context));
    this.#groups.show(this.#context);
    show(this.#table, lines.length ? table(["Image", "Verdict", "P-value"], lines) : muted("No result matches."));
    this.#table.inert = false;
    this.#drawPager(page, pages);
  }

  /** The rows on screen may be those of the last rate or filter, so this waits for the present ones. */
  async #review(page) {
    const rows = this.#rows;
    const first = this.#table.inert ? 1 : page;
    await rows.page(first);
    if (rows.length) await reviewImages(rows, (first - 1) * ROWS_A_PAGE);
  }

  #drawPager(page, pages) {
    const step = (text, to) => {
      const exists = to >= 1 && to <= pages;
      return button(text, () => exists && this.#turnTo(to), { "aria-disabled": String(!exists) });
    };
    const position = `${counted(this.#rows.length, "result")}, page ${number(page)} of ${number(pages)}`;
    show(this.#pager,
      this.#rows.length && button("Review these", () => this.#review(page), { class: "" }),
      el("span", { class: "muted push", role: "status" }, position),
      step("Previous page", page - 1),
      step("Next page", page + 1));
  }

  fail(error) {
    show(this.#table, muted(sentence(error.message)));
    this.#table.inert = false;
  }
}

export async function showResults(place, job, signal) {
  const deleted = { name: job.detector, version: job.version, alpha: job.alpha, smallest_alpha: job.alpha };
  const described = await json(ofDetector(pinned(job)), { signal }).catch(ifDeleted(deleted));
  const results = new Results(job, described, signal);
  show(place, results.elements());
  try {
    await results.refilter({}, Math.max(1, Math.floor(address().options.page) || 1));
  } catch (error) {
    if (!error.status) throw error;
    results.fail(error);
  }
}
