// The History view: a search of past results, events and versions. The address holds the search.

import { address, go, withQuery } from "../address.js";
import { call, json } from "../api.js";
import { badge, button, byId, el, guarded, muted, number, sentence, show } from "../dom.js";
import { reviewPictures, reviewRows } from "./images.js";
import { changeText, eventText, gapText, moment, period } from "./words.js";

const PAGE_ROWS = 50;
const VERDICTS = { normal: ["Normal", "good"], ood: ["Flagged", "bad"], error: ["Unreadable"] };

function resultCells(row, rows) {
  const { filename, kind, reason, error, answer, answer_kind: answerKind } = row;
  const remark = [kind, error ?? reason].filter(Boolean).join(": ");
  return [
    [button(filename, () => reviewRows(rows, rows.indexOf(row)), { class: "link", "data-key": row.id }), remark && muted(sentence(remark))],
    [badge(...VERDICTS[row.verdict]), answer && muted(`Reviewed: ${answerKind || answer}`)],
    row.score == null ? "" : number(row.score),
    moment(row.scored_at),
    row.source ?? "(unnamed)",
    `${row.detector}@${row.version}`,
  ];
}

function eventCells(event) {
  const { detector, source, start, end, open, pictures, frames } = event;
  const until = open ? null : new Date(new Date(end).getTime() + 1).toISOString();
  const results = withQuery("#history", { of: detector, source: source === "(other)" ? null : source, since: start, until });
  return [
    [eventText(event), el("div", { class: "row" },
      pictures.length && button("Pictures", () => reviewPictures(pictures), { class: "link", "data-key": event.id }),
      frames && el("a", { href: results }, "Its results"))],
    period(event),
    source,
    `${detector}@${event.version}`,
  ];
}

/** What can be listed: its route's name, the filters that it takes, and its table. */
const LISTS = {
  results: {
    title: "Results",
    filters: ["filename", "verdict", "source", "of", "since", "until"],
    headings: ["Image", "Verdict", "Score", "Time", "Camera", "Detector"],
    cells: resultCells,
  },
  events: {
    title: "Events",
    filters: ["source", "of", "since", "until"],
    headings: ["Event", "Time", "Camera", "Detector"],
    cells: eventCells,
  },
  changes: {
    title: "Versions and restarts",
    filters: ["of", "since"],
    headings: ["Change", "Time"],
    cells: (change) => [changeText(change), moment(change.time)],
  },
};

/** The value of a `datetime-local` field for a time, or "" for anything else. */
function localTime(time) {
  const date = new Date(time ?? NaN);
  if (Number.isNaN(date.getTime())) return "";
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

function field(name, value) {
  const attributes = { name, "data-key": name };
  const text = (label, placeholder) => el("label", {}, label, el("input", { ...attributes, value, placeholder, autocapitalize: "none" }));
  const time = (label) => el("label", {}, label, el("input", { ...attributes, type: "datetime-local", step: 1, value: localTime(value) }));
  if (name === "filename") return text("File name", "part-4711*");
  if (name === "source") return text("Camera", "any");
  if (name === "of") return text("Detector", "any");
  if (name !== "verdict") return time(name === "since" ? "From" : "Before");
  const verdicts = Object.entries(VERDICTS).map(([each, [label]]) => el("option", { value: each, selected: each === value }, label));
  return el("label", {}, "Verdict", el("select", attributes, el("option", { value: "" }, "Any"), verdicts));
}

/** A search's fields as the route takes them. The address says `of`, since `detector` is the other views' choice. */
function queryOf(list, options) {
  return Object.fromEntries(list.filters.map((name) => [name === "of" ? "detector" : name, options[name]]));
}

async function download(query) {
  const href = URL.createObjectURL(await call(withQuery("v1/results", { ...query, format: "csv" }), { timeout: 0 }));
  el("a", { href, download: "history.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function drawForm(name, options, searchAgain) {
  const list = LISTS[name];
  const tabs = Object.entries(LISTS).map(([each, { title }]) =>
    el("a", { href: withQuery("#history", { ...options, show: each }), "aria-current": each === name && "true", "data-key": each }, title));
  const form = el("form", { class: "fields" },
    list.filters.map((filter) => field(filter, options[filter])),
    el("button", { "data-key": "search" }, "Search"),
    name === "results" && button("Download CSV", () => download(queryOf(list, options))));
  form.onsubmit = (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    for (const time of ["since", "until"]) given[time] &&= new Date(given[time]).toISOString();
    const before = location.hash;
    go("history", { show: name, ...given });
    if (location.hash === before) searchAgain();
  };
  show(byId("history-search"), el("div", { class: "row tabs" }, tabs), form);
}

function nothingFound({ oldest }, options) {
  const { filename } = options;
  const wider = withQuery("#history", { ...options, filename: `*${filename}*` });
  const reach = oldest === null ? " The history holds no results yet." : oldest && ` The history reaches back to ${moment(oldest)}.`;
  return muted("Nothing matches.", reach, " ",
    oldest && filename && !filename.includes("*") && el("a", { href: wider }, `Search for names that contain ${filename}.`));
}

function drawRows(list, rows, page, older) {
  const cell = (content, rank) => el("td", { "data-heading": list.headings[rank] }, content);
  return [
    el("table", {},
      el("thead", {}, el("tr", {}, list.headings.map((heading) => el("th", {}, heading)))),
      el("tbody", {}, rows.map((row) => el("tr", {}, list.cells(row, rows).map(cell))))),
    page.next && button("Show older", older),
  ];
}

export function showHistory(signal) {
  const { options } = address();
  const name = Object.hasOwn(LISTS, options.show) ? options.show : "results";
  const list = LISTS[name];

  async function load(earlierRows = [], cursor = null) {
    const page = await json(withQuery(`v1/${name}`, { ...queryOf(list, options), limit: PAGE_ROWS, cursor }), { signal });
    const rows = [...earlierRows, ...page[name]];
    show(byId("history-rows"),
      page.gaps?.slice(0, 3).map((gap) => el("p", { class: "notice" }, gapText(gap))),
      rows.length ? drawRows(list, rows, page, () => load(rows, page.next)) : nothingFound(page, options));
  }

  drawForm(name, options, guarded(() => load()));
  show(byId("history-rows"), muted("Searching…"));
  return load().catch((error) => {
    if (!signal.aborted) show(byId("history-rows"));
    throw error;
  });
}
