// Building elements. Text always goes in as text nodes, so a file's name can never become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);
const fill = (node, attributes, children) => {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = guarded(value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
};
export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces what `place` holds. The focus stays with whatever has the same `data-key`. */
export function show(place, ...children) {
  const key = place.contains(document.activeElement) && document.activeElement.dataset.key;
  place.replaceChildren(...present(children));
  if (key) [...place.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus({ preventScroll: true });
}

/** The same, but only if `facts` have changed, so that polling disturbs nobody. */
export function update(place, facts, build) {
  const drawn = JSON.stringify(facts);
  if (place.drawn !== drawn) show(place, build());
  place.drawn = drawn;
}

export const muted = (...text) => el("p", { class: "muted" }, text);
export const badge = (text, tone = "muted") => el("span", { class: `badge ${tone}` }, text);
export const button = (text, onclick, attributes = {}) =>
  el("button", { type: "button", class: "quiet", "data-key": text, onclick, ...attributes }, text);
export const figures = (pairs) =>
  el("div", { class: "figures" }, pairs.map(([value, label]) => el("div", {}, el("b", {}, value), label)));

export function choice(label, options, chosen, onchange) {
  const select = el("select", { "data-key": label, onchange: () => onchange(select.value) },
    Object.entries(options).map(([value, text]) => el("option", { value, selected: value === String(chosen) }, text)));
  return el("label", {}, label, select);
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;
export const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function showError(error) {
  if (error?.name === "AbortError") return;
  byId("error").textContent = sentence(error?.message ?? "");
  byId("error").hidden = !error;
}

/** Wraps what a user starts: the last error is cleared, and a new one is shown. */
export const guarded = (action) => async (...parameters) => {
  showError(null);
  try {
    await action(...parameters);
  } catch (error) {
    showError(error);
  }
};

/** Repeats `work` until it gives true or the view is left. An error is shown until a later round succeeds. */
export async function poll(signal, milliseconds, work) {
  for (let failed = false, first = true; !signal?.aborted; first = false, await pause(milliseconds)) {
    if (document.hidden && !first) continue;
    try {
      const done = await work();
      if (failed) showError(null);
      failed = false;
      if (done === true) return;
    } catch (error) {
      failed = true;
      showError(error);
    }
  }
}
