// The address holds all state, after its `#`: a view's name, and then a query.

export function current() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view: view || "now", state: new URLSearchParams(query) };
}

/** A list repeats its name, and what is empty is left out. */
export function query(fields) {
  if (fields instanceof URLSearchParams) return fields;
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return new URLSearchParams(pairs.filter(([, item]) => item || item === 0));
}

export function link(view, fields = {}) {
  const text = query(fields).toString();
  return text ? `#${view}?${text}` : `#${view}`;
}

function changed(changes) {
  const { view, state } = current();
  for (const name of Object.keys(changes)) state.delete(name);
  for (const [name, value] of query(changes)) state.append(name, value);
  return link(view, state);
}

/** A step that the browser's Back undoes. */
export function go(changes) {
  location.hash = changed(changes);
}

/** A change that the view has already shown. */
export function note(changes) {
  history.replaceState(null, "", changed(changes));
}

/** As much of a key as an address holds. */
export const short = (key) => key.split(":").at(-1).slice(0, 12);

export const resultLink = (key) => link("result", { key: short(key) });
