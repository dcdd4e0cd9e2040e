// The page's address: #view, #view?options, or #jobs/ID?options.

export function address() {
  const [path, query] = location.hash.slice(1).split("?");
  const [view, id] = path.split("/");
  return { view, id, options: Object.fromEntries(new URLSearchParams(query)) };
}

/** Adds options to a path, which may have some already. An empty one is left out, and a list is repeated. */
export function withQuery(path, options = {}) {
  const [bare, existing] = path.split("?");
  const query = new URLSearchParams(existing);
  for (const [name, values] of Object.entries(options)) {
    query.delete(name);
    for (const value of [values].flat()) {
      if (value != null && value !== "") query.append(name, value);
    }
  }
  return String(query) ? `${bare}?${query}` : bare;
}

export function go(path, options) {
  location.hash = withQuery(path, options);
}

/** Changes the options without leaving the view. */
export function remember(options) {
  history.replaceState(null, "", withQuery(location.hash || "#score", options));
}
