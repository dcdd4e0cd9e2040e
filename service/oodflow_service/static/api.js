// Calls to the service. They ask for a key when it wants one, and wait while it is away or busy.

import { askForKey } from "./dialogs.js";
import { byId, pause, setText } from "./dom.js";

const RETRIED_STATUSES = [408, 429, 502, 503, 504];
const RETRY_MILLISECONDS = 1000;
/** How long the service's own "busy" or "unavailable" is retried. A proxy's is retried for ever. */
const BUSY_MILLISECONDS = 60_000;
const SILENCE_SECONDS = 10;
/** A little longer than the server lets one of the page's requests wait. */
const TIMEOUT_MILLISECONDS = 130_000;

/** Why each call that is waiting does so. */
const waitingCalls = new Map();
let keyDeclined = false;

function setWaiting(call, reason) {
  if (reason) waitingCalls.set(call, reason);
  else waitingCalls.delete(call);
  const [firstReason = ""] = waitingCalls.values();
  setText(byId("waiting"), firstReason);
}

export async function changeKey() {
  const key = await askForKey("Enter a key");
  if (!key) return false;
  sessionStorage.setItem("key", key);
  keyDeclined = false;
  return true;
}

/** Gives one request's answer, or null if none came. Unlike fetch, XMLHttpRequest reports an upload's progress. */
function send(path, options, key) {
  const { method = "GET", body, headers = {}, signal, onProgress, timeout = TIMEOUT_MILLISECONDS } = options;
  signal?.throwIfAborted();
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  let silence = null;

  function watchForSilence() {
    clearTimeout(silence);
    setWaiting(request, null);
    const reason = `The server has not answered for ${SILENCE_SECONDS} seconds. This page goes on when it does.`;
    silence = setTimeout(() => setWaiting(request, reason), 1000 * SILENCE_SECONDS);
  }

  request.open(method, path);
  request.responseType = "blob";
  request.timeout = timeout;
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
  request.onprogress = watchForSilence;
  request.upload.onprogress = ({ loaded, total }) => {
    watchForSilence();
    onProgress?.(loaded, total);
  };
  return new Promise((resolve) => {
    request.onloadend = () => {
      clearTimeout(silence);
      setWaiting(request, null);
      signal?.removeEventListener("abort", abort);
      resolve(request.status ? { status: request.status, body: request.response ?? new Blob() } : null);
    };
    signal?.addEventListener("abort", abort);
    watchForSilence();
    request.send(body);
  });
}

/** A file that has moved since it was chosen fails as a lost connection does, so it must be told apart. */
async function requireReadable(body) {
  const files = body instanceof FormData ? [...body.values()] : [body];
  for (const file of files.filter((each) => each instanceof Blob)) {
    try {
      await file.slice(0, 1).arrayBuffer();
    } catch {
      throw new Error(`The file ${file.name} has moved or changed since you chose it. Choose it again`);
    }
  }
}

/** What a refusal says. The service's own are problem documents, so any other comes from a proxy. */
async function problemOf({ status, body }) {
  const detail = await body.text().then((text) => JSON.parse(text).detail).catch(() => null);
  if (typeof detail === "string") return { status, detail, fromProxy: false };
  const cause = status === 413 ? "refused the upload as too large" : `answers ${status}`;
  return { status, detail: `a proxy in front of the server ${cause}`, fromProxy: true };
}

const wantsKey = ({ status, detail }) => status === 401 || (status === 403 && detail.includes("Bearer"));

async function keyFor(status, refusedKey, onlyLooking) {
  let wanted = "admin key";
  if (status === 401) wanted = sessionStorage.getItem("key") ? "key" : "API key";
  // Polling must not ask again and again.
  const mayAsk = !(keyDeclined && onlyLooking);
  const key = mayAsk ? await askForKey(refusedKey ? `That is not the ${wanted}` : `Enter the ${wanted}`) : null;
  keyDeclined = !key;
  if (key) return key;
  if (status === 401) throw new Error("This server needs a key. Choose Key, above, to enter one");
  throw new Error("Nothing was changed: this takes the admin key");
}

/** Gives the answer's body. It is only for requests that are safe to repeat. A refusal's error has its `status`. */
export async function call(path, options = {}) {
  const thisCall = Symbol(path);
  let typedKey = null;
  let busySince = null;

  async function waitBecause(reason) {
    setWaiting(thisCall, reason);
    await pause(RETRY_MILLISECONDS);
  }

  try {
    for (;;) {
      const answer = await send(path, options, typedKey ?? sessionStorage.getItem("key"));
      options.signal?.throwIfAborted();
      if (!answer) {
        await requireReadable(options.body);
        await waitBecause("The server cannot be reached. This page goes on when it is back.");
        continue;
      }
      if (typedKey && ![401, 403].includes(answer.status)) sessionStorage.setItem("key", typedKey);
      if (answer.status < 300) return answer.body;
      const problem = await problemOf(answer);
      if (wantsKey(problem)) {
        typedKey = await keyFor(problem.status, typedKey, !options.method);
        continue;
      }
      busySince = problem.fromProxy ? null : (busySince ?? Date.now());
      const patient = problem.fromProxy || Date.now() - busySince < BUSY_MILLISECONDS;
      if (!RETRIED_STATUSES.includes(problem.status) || !patient) {
        throw Object.assign(new Error(problem.detail), { status: problem.status });
      }
      await waitBecause(`Waiting for the server: ${problem.detail}.`);
    }
  } finally {
    setWaiting(thisCall, null);
  }
}

export async function json(path, options) {
  const body = await call(path, options);
  return JSON.parse(await body.text());
}

export function postJson(path, content) {
  return json(path, { method: "POST", body: JSON.stringify(content), headers: { "Content-Type": "application/json" } });
}

/** For a call's `catch`: what to give if the thing has been deleted. */
export const ifDeleted = (otherwise) => (error) => (error.status === 404 ? otherwise : Promise.reject(error));
export const ofDetector = (detector, rest = "") => `v1/detectors/${encodeURIComponent(detector)}${rest}`;
export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
