// Times, events and changes in words, for the Monitor and History views.

import { counted, number, sentence } from "../dom.js";

const FRAME_NOUNS = { flagged: "flagged frame", black: "dark frame", frozen: "frozen frame", unreadable: "unreadable image" };
const AGE_UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];
const DAY = { weekday: "short", day: "numeric", month: "short" };
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit" };

export function moment(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { ...DAY, year, ...CLOCK });
}

export function period({ start, end, open }) {
  if (open) return `Since ${moment(start)}`;
  const sameDay = new Date(start).toDateString() === new Date(end).toDateString();
  return `${moment(start)} to ${sameDay ? new Date(end).toLocaleTimeString([], CLOCK) : moment(end)}`;
}

export function ago(seconds) {
  if (seconds < 3) return "just now";
  const [unit, size] = AGE_UNITS.find(([, length]) => seconds >= 1.5 * length) ?? ["second", 1];
  return new Intl.RelativeTimeFormat("en").format(-Math.round(seconds / size), unit);
}

export function eventText({ kind, counts, drift }) {
  if (kind === "silent") return "No images";
  if (kind === "drift") return `Drift: ${drift.moved[0]?.text ?? "its images have changed"}`;
  const commonestFirst = Object.entries(counts).sort(([, first], [, second]) => second - first);
  return commonestFirst.map(([each, count]) => counted(count, FRAME_NOUNS[each])).join(" and ");
}

export function changeText({ change, detector, version }) {
  return change === "started" ? "The service was started" : `Version ${version} of ${detector} was ${change}`;
}

export function gapText(gap) {
  return sentence(`${period(gap)}: the history has a gap. ${number(gap.results)} of the results were not recorded`);
}
