// Rows of the history in the viewer, and their small pictures.

import { json } from "../api.js";
import { reviewImages } from "../viewer.js";

const MOST_CACHED = 2000;
const NOT_KEPT = "This image was not kept. Only flagged images are, and only with OODFLOW_GALLERY_SIZE.";

const cache = new Map();

/** A result's row with its `thumbnail`, or null if either has gone. */
export function pictured(id) {
  if (!cache.has(id)) cache.set(id, json(`page/results/${id}`).catch(() => (cache.delete(id), null)));
  if (cache.size > MOST_CACHED) cache.delete(cache.keys().next().value);
  return cache.get(id);
}

function entryOf(row) {
  const { id, scored_at: time, detector, version, alpha, picture, thumbnail } = row;
  const entry = { key: `history/${id}/${time}`, detector, version, alpha, result: row, thumbnail, answerUrl: `v1/results/${id}/answer` };
  return picture ? { ...entry, url: `page/results/${id}/look` } : { ...entry, unavailable: NOT_KEPT };
}

export async function reviewRows(rows, index) {
  const withPictures = await Promise.all(rows.map(async (row) => (row.picture && (await pictured(row.id))) || row));
  return reviewImages(withPictures.map(entryOf), index);
}

/** Opens the viewer on results that the gallery has, at the one with the id `first`. */
export async function reviewPictures(ids, first) {
  const rows = (await Promise.all(ids.map(pictured))).filter(Boolean);
  if (!rows.length) throw new Error("These pictures are no longer kept");
  return reviewRows(rows, Math.max(0, rows.findIndex(({ id }) => id === first)));
}
