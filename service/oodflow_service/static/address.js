// The page's address: #view, #view?options, or #jobs/ID?options.

export function address() {
  const [path, query] = location.hash.slice(1).split("?");
  const [view, id] = path.split("/");
  return { view, id, options: Object.fromEntries(new URLSearchParams(query)) };
}

/** Options without a value are left out. */
export function withQuery(path, options = {}) {
  const query = String(new URLSearchParams(Object.entries(options).filter(([, value]) => value != null && value !== "")));
  return query ? `${path}?${query}` : path;
}

export const go = (path, options) => (location.hash = withQuery(path, options));

/** Changes the options without leaving the view. */
export const remember = (options) =>
  history.replaceState(null, "", withQuery(location.hash.split("?")[0] || "#score", { ...address().options, ...options }));
