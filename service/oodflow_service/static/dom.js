// Building elements. Text always goes in as text nodes, so a file's name can never become markup.

export const byId = (id) => document.getElementById(id);

const fill = (node, attributes, children) => {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = guarded(value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
};
export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const muted = (text) => el("p", { class: "muted" }, text);
export const badge = (text, tone = "muted") => el("span", { class: `badge ${tone}` }, text);
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;

export function showError(error) {
  byId("error").textContent = error?.message ?? "";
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

/** Thumbnails of scored images, from a batch's summary or the gallery. */
export const pictureGrid = (images) =>
  el("div", { class: "grid" }, images.map((image) =>
    el("figure", {},
      image.thumbnail && el("img", { src: image.thumbnail, alt: "" }),
      el("figcaption", {},
        el("b", { class: image.ood ? "bad" : "" }, `${image.ood ? "Flagged" : "Passed"} · ${number(image.score)}`),
        el("span", { title: image.filename }, image.filename.split("/").pop()),
        image.time && el("span", {}, new Date(image.time).toLocaleTimeString()),
        image.source && el("span", {}, image.source)))));
