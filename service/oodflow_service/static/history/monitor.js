// The Monitor view: a card for each camera of every detector, with trouble first.

import { address, go, withQuery } from "../address.js";
import { call, json } from "../api.js";
import { confirmed } from "../dialogs.js";
import { badge, button, byId, choice, counted, el, figures, muted, number, pause, percent, sentence, show, showError, update } from "../dom.js";
import { timeline } from "./chart.js";
import { pictured, reviewPictures } from "./images.js";
import { ago, eventText, gapText, moment, period } from "./words.js";

const REFRESH_MILLISECONDS = 1500;
const HIDDEN_REFRESH_MILLISECONDS = 10_000;
/** A request that is unanswered this long, or a history that is this far behind, makes the cards stale. */
const STALE_SECONDS = 5;
const SHOWN_PICTURES = 6;
const SPANS = { 1: "The last hour", 8: "The last 8 hours", 24: "The last 24 hours", 168: "The last 7 days" };
const STATES = {
  silent: ["Silent", "bad"],
  unreadable: ["Unreadable", "bad"],
  black: ["Covered or dark", "bad"],
  frozen: ["Frozen", "bad"],
  flagged: ["Flagging now", "bad"],
  drift: ["Drifted", "bad"],
  starting: ["Too few images"],
  steady: ["Steady", "good"],
};

const inTrouble = ({ state }) => STATES[state][1] === "bad";
const total = (source, field) => source.counts.reduce((sum, counts) => sum + counts[field], 0);

async function retire({ id, name }) {
  const text = `${name} leaves Monitor until it sends again. Its results and events stay in the history, and its pictures are deleted.`;
  if (await confirmed("Retire this camera?", text, "Retire it")) await call(`v1/sources/${id}`, { method: "DELETE" });
}

function summary(source, overview, stale) {
  const { name, detector, version, state, drift, last_seen: lastSeen } = source;
  const [text, tone] = STATES[state];
  const images = total(source, "images");
  const errors = total(source, "errors");
  const seen = stale ? moment(lastSeen) : ago((new Date(overview.now) - new Date(lastSeen)) / 1000);
  return [
    el("div", { class: "row" }, el("h3", {}, name), stale ? badge(`Stale, was: ${text}`) : badge(text, tone)),
    muted(`Version ${version} of ${detector}. Last seen ${seen}.`),
    figures([
      [number(images), "images"],
      [images > errors ? percent(total(source, "flagged") / (images - errors)) : "–", "flagged"],
      errors && [number(errors), "unreadable"],
    ].filter(Boolean)),
    timeline(source, overview),
    drift?.drift && [el("h4", {}, "How its images have changed"),
      el("ul", {}, drift.moved.slice(0, 4).map((shift) => el("li", {}, sentence(shift.text))))],
    source.events.length && [el("h4", {}, "Events"),
      el("ul", {}, source.events.map((event) => el("li", {}, `${period(event)}: ${eventText(event)}`)))],
  ];
}

function thumbnail(ids, id) {
  const made = el("button", { class: "quiet", "data-key": id, "aria-label": "A flagged image", onclick: () => reviewPictures(ids, id) });
  pictured(id).then((row) => {
    made.hidden = !row;
    if (!row) return;
    made.ariaLabel = made.title = `${row.filename}, ${moment(row.scored_at)}`;
    show(made, el("img", { src: row.thumbnail, alt: "" }));
  });
  return made;
}

function footer(source) {
  const { detector, name, pictures, state } = source;
  const link = (text, options) =>
    el("a", { href: withQuery("#history", { of: detector, source: name, ...options }), "data-key": text }, text);
  return [
    pictures.length && el("div", { class: "pictures" }, pictures.slice(0, SHOWN_PICTURES).map((id) => thumbnail(pictures, id))),
    el("div", { class: "row links" },
      link("Flagged results", { verdict: "ood" }),
      link("All events", { show: "events" }),
      state === "silent" && button("Retire", () => retire(source), { class: "quiet push" })),
  ];
}

/** Cards are kept from one drawing to the next, so that the pictures and the focus stay while the figures move. */
function drawCards(cards, overview, stale) {
  const place = byId("cameras");
  const shown = overview.sources.map((source) => {
    const label = `${source.name} of ${source.detector}`;
    if (!cards.has(source.id)) cards.set(source.id, el("article", { "aria-label": label }, el("div"), el("div")));
    const card = cards.get(source.id);
    card.className = `card${stale ? " stale" : inTrouble(source) ? " trouble" : ""}`;
    show(card.firstChild, summary(source, overview, stale));
    update(card.lastChild, [source.pictures, source.state === "silent"], () => footer(source));
    return card;
  });
  const inOrder = shown.length === place.children.length && shown.every((card, rank) => place.children[rank] === card);
  if (inOrder) return;
  const focused = document.activeElement;
  place.replaceChildren(...shown);
  if (place.contains(focused)) focused.focus({ preventScroll: true });
}

function notes({ sources, gaps, gallery }, stale) {
  const troubled = sources.filter(inTrouble).length;
  const standing = troubled ? `${number(troubled)} in trouble` : "none in trouble";
  return [
    stale && el("p", { class: "notice bad" }, stale),
    gaps.slice(0, 3).map((gap) => el("p", { class: "notice" }, gapText(gap))),
    !sources.length && muted("No camera has sent an image. Each names itself with ?source= in its score requests."),
    sources.length && !stale && muted(`${counted(sources.length, "camera")}, ${standing}.`,
      !gallery && " No pictures are kept: set OODFLOW_GALLERY_SIZE to review what is flagged."),
  ];
}

function draw(cards, overview, answered) {
  let stale = null;
  if (overview.delay_seconds > STALE_SECONDS) stale = "The history cannot be written, so these cards are stale.";
  if (!answered) stale = `There has been no news since ${moment(overview.now)}, so these cards are stale.`;
  const troubled = overview.sources.filter(inTrouble).length;
  const prefix = stale ? "(stale) " : troubled ? `(${troubled}) ` : "";
  document.title = `${prefix}oodflow: monitor`;
  update(byId("monitor-notes"), [stale, troubled, overview.sources.length, overview.gaps], () => notes(overview, stale));
  drawCards(cards, overview, stale);
}

/** It goes on asking while the tab is hidden, since the tab's title is then all that shows trouble. */
export async function showMonitor(signal) {
  const hours = Object.hasOwn(SPANS, address().options.hours) ? address().options.hours : "24";
  const cards = new Map();
  let overview = null;
  show(byId("monitor-span"), choice("Figures of", SPANS, hours, (chosen) => go("monitor", { hours: chosen })));
  show(byId("cameras"));
  update(byId("monitor-notes"), null, () => muted("Loading…"));
  const markStale = () => overview && !signal.aborted && draw(cards, overview, false);
  let failed = false;
  while (!signal.aborted) {
    const overdue = setTimeout(markStale, 1000 * STALE_SECONDS);
    try {
      overview = await json(withQuery("v1/sources", { hours }), { signal });
      if (failed) showError(null);
      failed = false;
      if (!signal.aborted) draw(cards, overview, true);
    } catch (error) {
      failed = true;
      showError(error);
      markStale();
    }
    clearTimeout(overdue);
    const next = Date.now() + HIDDEN_REFRESH_MILLISECONDS;
    do {
      await pause(REFRESH_MILLISECONDS);
    } while (document.hidden && Date.now() < next);
  }
}
