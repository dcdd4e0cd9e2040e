// Every result of a batch that has ended. The server sorts, filters and pages them.

import { address, remember, withQuery } from "./address.js";
import { call, ifDeleted, json, ofDetector } from "./api.js";
import { button, choice, counted, el, figures, muted, number, percent, sentence, show } from "./dom.js";
import { alphaControl, isFlagged, pValue, place, verdict } from "./verdicts.js";
import { fileOf, openViewer } from "./viewer.js";

const ROWS = 50, TYPING_MILLISECONDS = 200;
const SHOWS = { all: "All", flagged: "Flagged", passed: "Normal", unreadable: "Unreadable" };
const ORDERS = { strangest: "Strangest first", plainest: "Most normal first", name: "By name", input: "As sent" };
const NOT_KEPT = "This batch did not keep its images, so they cannot be shown or taught.";

async function download(job) {
  const { done, total } = job.progress, partial = job.status === "succeeded" ? "" : `-PARTIAL-${done}-of-${total}`;
  // Excel takes a file for UTF-8 only if it starts with this mark.
  const href = URL.createObjectURL(new Blob(["\ufeff", await call(`v1/jobs/${job.id}/results?format=csv`)], { type: "text/csv" }));
  el("a", { href, download: `${job.detector}-results${partial}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function feedOf(job, asked, first, firstPage) {
  const pages = new Map([[first, Promise.resolve(firstPage)]]);
  const rowAt = async (index) => {
    const offset = index - (index % ROWS);
    if (!pages.has(offset)) pages.set(offset, json(withQuery(`page/jobs/${job.id}/rows`, { ...asked, offset, limit: ROWS })));
    return (await pages.get(offset)).rows[index - offset];
  };
  const image = (row, original) => json(withQuery(`page/jobs/${job.id}/images/${row.position}`, { alpha: asked.alpha, original }));
  return {
    count: firstPage.matching,
    alpha: () => asked.alpha,
    async look(index) {
      const row = await rowAt(index), key = `${job.id}/${row.position}`;
      const small = job.summary?.strangest.find(({ filename, score }) => filename === row.filename && score === row.score);
      const without = (lack) => ({ key, lack, picture: small?.thumbnail, result: { ...row, regions: row.box && [{ box: row.box }] } });
      if (row.error || !firstPage.images_kept) return without(row.error ? "" : NOT_KEPT);
      return image(row).then((look) => ({ ...look, key }), (error) => without(sentence(error.message)));
    },
    original: async (index) => fileOf(await image(await rowAt(index), true)),
  };
}

function line(row, alpha, open) {
  const why = row.error ?? (isFlagged(row, alpha) && [row.reason, row.box && `in ${place(row.box)}`].filter(Boolean).join(", "));
  return el("tr", {},
    el("td", {}, el("button", { class: "link", onclick: open }, row.filename), why && muted(sentence(why))),
    el("td", {}, verdict(row, alpha)),
    el("td", {}, !row.error && pValue(row)));
}

export async function showResults(place, job, signal) {
  const described = await json(ofDetector(`${job.detector}@${job.version}`), { signal }).catch(ifDeleted({ alpha: job.alpha, smallest_alpha: job.alpha }));
  const given = address().options, wanted = Number(given.alpha);
  const asked = {
    alpha: wanted >= described.smallest_alpha && wanted < 1 ? wanted : job.alpha,
    show: given.show in SHOWS ? given.show : "all",
    order: given.order in ORDERS ? given.order : "strangest",
    name: given.name ?? "",
  };
  const [totals, table, pager] = [el("div"), el("div", {}, muted("Reading the results…")), el("div", { class: "row" })];
  let latest, typing;

  async function turnTo(page, changes = {}) {
    const own = (latest = { ...Object.assign(asked, changes) }), offset = (page - 1) * ROWS;
    remember({ ...own, page });
    const found = await json(withQuery(`page/jobs/${job.id}/rows`, { ...own, offset, limit: ROWS }), { signal });
    if (own !== latest) return;
    const { flagged, passed, unreadable } = found.counts, pages = Math.max(1, Math.ceil(found.matching / ROWS));
    if (page > pages) return turnTo(pages);
    const feed = feedOf(job, own, offset, found), step = (text, to) => button(text, () => to >= 1 && to <= pages && turnTo(to), { "aria-disabled": String(to < 1 || to > pages) });
    show(totals, figures([[number(flagged + passed), "scored"], [number(flagged), "flagged"], [number(own.alpha * (flagged + passed)), "expected by chance"],
      [number(unreadable), "unreadable"], [number(job.skipped), "other files skipped"]]));
    show(table, !found.rows.length ? muted("No result matches.") : el("table", {},
      el("thead", {}, el("tr", {}, ["Image", "Verdict", "P-value"].map((text) => el("th", {}, text)))),
      el("tbody", {}, found.rows.map((row, index) => line(row, own.alpha, () => openViewer(feed, offset + index))))));
    show(pager, found.matching > 0 && button("Review these", () => openViewer(feed, offset), { class: "" }),
      el("span", { class: "muted push", role: "status" }, `${counted(found.matching, "result")}, page ${number(page)} of ${number(pages)}`),
      step("Previous page", page - 1), step("Next page", page + 1));
  }

  const whole = job.status === "succeeded", search = el("input", { type: "search", value: asked.name, oninput: () => new Promise((resolve) => {
    clearTimeout(typing);
    typing = setTimeout(() => resolve(turnTo(1, { name: search.value })), TYPING_MILLISECONDS);
  }) });
  show(place,
    !whole && el("p", { class: "notice" }, `These results are partial: ${number(job.progress.done)} of ${counted(job.progress.total, "image")}.`),
    muted(`Scored with version ${job.version}, and kept until ${new Date(job.expires).toLocaleString()}.`),
    totals,
    job.summary?.drift.drift && el("details", {}, el("summary", {}, "As a whole, this batch differs from the normal images"), el("ul", {}, job.summary.drift.moved.slice(0, 4).map(({ text }) => el("li", {}, sentence(text))))),
    job.skipped_files && el("details", {}, el("summary", {}, "The files that were skipped, since they are no images"),
      el("ul", {}, job.skipped_files.map((name) => el("li", {}, name))),
      job.skipped > job.skipped_files.length && muted(`And ${number(job.skipped - job.skipped_files.length)} more.`)),
    el("div", { class: "fields" },
      alphaControl(described, asked.alpha, (alpha) => turnTo(1, { alpha })),
      choice("Show", SHOWS, asked.show, (show) => turnTo(1, { show })),
      choice("Order", ORDERS, asked.order, (order) => turnTo(1, { order })),
      el("label", {}, "Name has", search),
      button(whole ? "Download CSV" : "Download partial CSV", () => download(job), { class: "quiet push", title: `Its verdicts are at ${percent(job.alpha)}` })),
    el("div", { class: "card" }, pager, table));
  await turnTo(Math.max(1, Math.floor(given.page) || 1)).catch((error) => (error.status ? show(table, muted(sentence(error.message))) : Promise.reject(error)));
}
