// Calls to the service. They ask for a key when it wants one, and wait while it is away or busy.

import { askForKey } from "./dialogs.js";
import { byId, pause } from "./dom.js";

const TRY_AGAIN = [429, 502, 503, 504];
const PAUSE_MILLISECONDS = 1000, BUSY_MILLISECONDS = 60_000, SILENT_MILLISECONDS = 130_000;
const waits = new Map();
let declined = false;

export async function changeKey() {
  const key = await askForKey("Enter a key");
  if (key) sessionStorage.setItem("key", key);
  declined &&= !key;
  return Boolean(key);
}

function waiting(call, why) {
  why ? waits.set(call, why) : waits.delete(call);
  const text = [...waits.values()][0] ?? "";
  if (byId("waiting").textContent !== text) byId("waiting").textContent = text;
}

async function attempt(path, { signal, headers, ...options }, key) {
  const signals = [signal, !options.body && AbortSignal.timeout(SILENT_MILLISECONDS)].filter(Boolean);
  try {
    const response = await fetch(path, { ...options, signal: AbortSignal.any(signals), headers: { ...headers, ...(key && { Authorization: `Bearer ${key}` }) } });
    return { status: response.status, body: await response.blob() };
  } catch {
    signal?.throwIfAborted();
    await requireReadable(options.body);
    return null;
  }
}

/** A file that has changed since it was chosen fails as a lost connection does. */
async function requireReadable(body) {
  for (const file of body instanceof FormData ? body.values() : [body].filter(Boolean)) {
    await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Error("A file has changed or gone since you chose it: choose it again")));
  }
}

/** Gives the answer's body. Only for requests that are safe to repeat. */
export async function call(path, options = {}) {
  const own = {};
  let typed = null, busySince = null;
  try {
    for (;;) {
      const answer = await attempt(path, options, typed ?? sessionStorage.getItem("key"));
      if (answer && typed && ![401, 403].includes(answer.status)) sessionStorage.setItem("key", typed);
      if (answer?.status < 300) return answer.body;
      const detail = answer && (await detailOf(answer));
      if (!answer || (TRY_AGAIN.includes(answer.status) && Date.now() - (busySince ??= Date.now()) < BUSY_MILLISECONDS)) {
        waiting(own, answer ? `Waiting for the server: ${detail}.` : "The server cannot be reached. This page goes on when it is back.");
        await pause(PAUSE_MILLISECONDS);
        continue;
      }
      if (answer.status !== 401 && !(answer.status === 403 && detail.includes("Bearer"))) {
        throw Object.assign(new Error(detail), { status: answer.status });
      }
      typed = await keyFor(answer.status, typed, !options.method);
    }
  } finally {
    waiting(own, null);
  }
}

async function keyFor(status, refused, onlyLooking) {
  const wanted = status === 401 && !sessionStorage.getItem("key") ? "API key" : status === 401 ? "key" : "admin key";
  // Polling must not ask again and again.
  const key = declined && onlyLooking ? null : await askForKey(refused ? `That is not the ${wanted}` : `Enter the ${wanted}`);
  declined = !key;
  if (!key) throw new Error(status === 401 ? "This server needs a key. Choose Key, above, to enter one" : "Nothing was changed: this takes the admin key");
  return key;
}

async function detailOf({ status, body }) {
  try {
    return JSON.parse(await body.text()).detail ?? `the server answered ${status}`;
  } catch {
    return `the server answered ${status}`;
  }
}

export const json = async (path, options) => JSON.parse(await (await call(path, options)).text());
/** For a call's `catch`: what to give if the thing has been deleted. */
export const ifDeleted = (otherwise) => (error) => (error.status === 404 ? otherwise : Promise.reject(error));
export const ofDetector = (detector, rest = "") => `v1/detectors/${encodeURIComponent(detector)}${rest}`;
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Each field has { name, file } pairs. A name with a folder in it lets the server skip clutter. */
export async function startJob(path, fields) {
  const body = new FormData(), warn = (event) => event.preventDefault();
  for (const [field, files] of Object.entries(fields)) for (const { name, file } of files) body.append(field, file, name);
  addEventListener("beforeunload", warn);
  return json(path, { method: "POST", body, headers: { "Idempotency-Key": newKey() } }).finally(() => removeEventListener("beforeunload", warn));
}
