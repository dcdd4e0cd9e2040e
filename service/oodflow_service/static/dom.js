// Building elements. Text always goes in as text nodes, so a file's name can never become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = guarded(value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces what `place` holds. The focus stays with whatever has the same `data-key`. */
export function show(place, ...children) {
  const focusedKey = place.contains(document.activeElement) && document.activeElement.dataset.key;
  place.replaceChildren(...present(children));
  if (!focusedKey) return;
  const successor = [...place.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focusedKey);
  successor?.focus({ preventScroll: true });
}

const drawnFacts = new WeakMap();

/** Calls `show` only if `facts` have changed since the last call, so that polling disturbs nobody. */
export function update(place, facts, build) {
  const serialised = JSON.stringify(facts);
  if (drawnFacts.get(place) !== serialised) show(place, build());
  drawnFacts.set(place, serialised);
}

/** Sets text only if it differs, so that a screen reader does not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const muted = (...text) => el("p", { class: "muted" }, text);
export const notice = (...text) => el("p", { class: "notice" }, text);
export const badge = (text, tone = "muted") => el("span", { class: `badge ${tone}` }, text);
export const bullets = (items) => el("ul", {}, items.filter(Boolean).map((item) => el("li", {}, item)));

export function button(text, onclick, attributes = {}) {
  return el("button", { type: "button", class: "quiet", "data-key": text, onclick, ...attributes }, text);
}

/** A row of large figures, from [value, label] pairs. */
export function figures(pairs) {
  return el("div", { class: "figures" }, pairs.map(([value, label]) => el("div", {}, el("b", {}, value), label)));
}

/** A table, from its headings and its rows of cells. */
export function table(headings, rows) {
  return el("table", {},
    el("thead", {}, el("tr", {}, headings.map((heading) => el("th", {}, heading)))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))))));
}

/** A labelled drop-down list. `options` maps each value to its text. */
export function choice(label, options, chosen, onchange) {
  const items = Object.entries(options).map(([value, text]) =>
    el("option", { value, selected: value === String(chosen) }, text));
  const select = el("select", { "data-key": label, onchange: () => onchange(select.value) }, items);
  return el("label", {}, label, select);
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((100 * share).toPrecision(share > 0.99 ? 4 : 2))}%`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function sentence(text) {
  if (!text) return text;
  const fullStop = /[.?]$/.test(text) ? "" : ".";
  return text[0].toUpperCase() + text.slice(1) + fullStop;
}

/** Shows an error at the edge of the window, or clears it if given null. */
export function showError(error) {
  if (error?.name === "AbortError") return;
  setText(byId("error"), sentence(error?.message ?? ""));
  byId("error").hidden = !error;
}

/** Wraps what a user starts: the last error is cleared, and a new one is shown. */
export function guarded(action) {
  return async (...parameters) => {
    showError(null);
    try {
      await action(...parameters);
    } catch (error) {
      showError(error);
    }
  };
}

/** Repeats `work` until it gives true or the view is left. An error is shown until a later round succeeds. */
export async function poll(signal, milliseconds, work) {
  let failed = false;
  while (!signal?.aborted) {
    try {
      const done = await work();
      if (failed) showError(null);
      failed = false;
      if (done === true) return;
    } catch (error) {
      failed = true;
      showError(error);
    }
    do {
      await pause(milliseconds);
    } while (document.hidden && !signal?.aborted);
  }
}
