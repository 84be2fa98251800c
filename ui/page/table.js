// A sheet of results as a table. Only the rows in sight are in the document.

import { resultLink } from "./address.js";
import { h } from "./dom.js";
import { aligned, duration, moment, number } from "./format.js";
import { dot, taskName } from "./parts.js";

const ROW_HEIGHT = 34;
const SPARE_ROWS = 5;
/** A column's width is fitted to this many rows. */
const SAMPLE = 300;
const LETTER = 7.6;
const LONGEST_TEXT = 300;

const isNumber = (value) => typeof value === "number";
const isUnsound = (value) => ["NaN", "Infinity", "-Infinity"].includes(value);

/** `metrics.val.acc` as `metrics` and `val.acc`. An expression stays whole. */
function split(name) {
  const parts = name.match(/^(\w+)\.([\w.]+)$/);
  return parts ? parts.slice(1) : ["", name];
}

function settingColumn({ name }, index) {
  const text = (row) => String(row[index] ?? "");
  return { name, sort: name, kind: "setting", text, exact: text, value: (row) => row[index] };
}

/** `deviation` and `count` are places in a row, where it is a mean. */
function valueColumn(name, index, rows, { deviation, count, members } = {}) {
  let [low, high, isWhole] = [Infinity, -Infinity, true];
  for (const row of rows) {
    if (!isNumber(row[index])) continue;
    [low, high] = [Math.min(low, row[index]), Math.max(high, row[index])];
    isWhole &&= Number.isInteger(row[index]);
  }
  const format = isWhole ? number : aligned(Math.max(-low, high));
  const spread = (row) =>
    (isNumber(row[deviation]) ? ` ± ${format(row[deviation])}` : "") +
    (isNumber(row[count]) && row[count] !== row[members] ? ` (n = ${row[count]})` : "");
  return {
    name,
    sort: name,
    kind: "value",
    spread,
    value: (row) => row[index],
    text: (row) => (isNumber(row[index]) ? format(row[index]) : String(row[index] ?? "")),
    exact: (row) => String(row[index] ?? ""),
    share: (row) => (isNumber(row[index]) && high > low ? (row[index] / 2 - low / 2) / (high / 2 - low / 2) : null),
  };
}

/** The settings that differ, then the values, then when and how long. A mean takes in its deviation and count. */
export function layOut({ columns, rows }) {
  const places = new Map(columns.map((column, index) => [column.name, index]));
  const members = places.get("n");
  const fact = (name, format, sort) => {
    const value = (row) => row[places.get(name)];
    const text = (row) => (value(row) === null ? "" : format(value(row)));
    return { name, sort, kind: "fact", value, text, exact: (row) => String(value(row) ?? "") };
  };
  const shown = members === undefined ? [] : [fact("n", String)];
  for (const [index, column] of columns.entries()) {
    const [, base, part] = column.name.match(/^(.*)\.(n|mean|std)$/s) ?? [];
    const isPooled = members !== undefined && ["n", "mean", "std"].every((end) => places.has(`${base}.${end}`));
    if (column.role === "setting" && (column.varies || rows.length === 1)) {
      shown.push(settingColumn(column, index));
    } else if (column.role === "value" && !isPooled) {
      shown.push(valueColumn(column.name, index, rows));
    } else if (column.role === "value" && part === "mean") {
      const [deviation, count] = [places.get(`${base}.std`), places.get(`${base}.n`)];
      shown.push(valueColumn(base, index, rows, { deviation, count, members }));
    }
  }
  shown.push(fact("seconds", duration, "seconds"), fact("started", moment, ""));
  if (columns[places.get("commit")]?.varies) shown.push(fact("commit", (commit) => commit.slice(0, 8), "commit"));
  return { shown, task: places.get("task"), status: places.get("status") };
}

function widthOf(column, sample) {
  const letters = sample.map((row) => column.text(row).length + (column.spread?.(row).length ?? 0));
  const heading = Math.max(...split(column.name).map((part) => part.length)) + 2;
  return Math.round(Math.min(36, Math.max(4, heading, ...letters)) * LETTER + 24);
}

/** It is shaded by where its value lies between the column's least and greatest. */
function cell(column, row) {
  const [share, value] = [column.share?.(row) ?? null, column.value(row)];
  const classes = `${column.kind} ${column.isNumeric ? "numeric" : ""} ${isUnsound(value) ? "unsound" : ""}`;
  return h(
    "td",
    {
      class: classes,
      style: share ? { "background-color": `rgb(74 118 245 / ${(0.2 * share ** 2).toFixed(3)})` } : {},
      title: column.exact(row).slice(0, 4 * LONGEST_TEXT),
    },
    value === null ? h("span.absent", "–") : column.text(row).slice(0, LONGEST_TEXT),
    column.spread && h("span.faint", column.spread(row)),
  );
}

function heading(column, order) {
  const [group, name] = split(column.name);
  const label = [h("small", group), h("span", name)];
  const isSorted = order && column.sort !== undefined && order.by === column.sort;
  const direction = isSorted && (order.isDescending || order.by === "" ? "descending" : "ascending");
  const canSort = order && column.sort !== undefined;
  return h(
    "th",
    { scope: "col", class: `${column.kind} ${column.isNumeric ? "numeric" : ""}`, "aria-sort": direction },
    canSort
      ? h("button", { title: column.name, onclick: () => order.choose(column) }, label)
      : h("", { title: column.name }, label),
  );
}

/**
 * `order` is `{ by, isDescending, choose }`, and `choice` is `{ keys, changed }`. Either may be left out.
 * `draw` must be called once the element is in the document.
 */
export function table(sheet, { order, choice } = {}) {
  const { rows, keys } = sheet;
  const { shown, task, status } = layOut(sheet);
  const isNarrow = innerWidth < 700;
  // A phone has room for two columns, so the one that orders the rows comes first.
  if (isNarrow && order?.by) shown.sort((a, b) => (b.sort === order.by) - (a.sort === order.by));
  const sample = rows.slice(0, SAMPLE);
  for (const column of shown) column.isNumeric = sample.some((row) => isNumber(column.value(row)));
  const widths = shown.map((column) => widthOf(column, sample));
  const longestName = Math.max(8, ...sample.map((row) => row[task].length + (row[status] === "done" ? 0 : 8)));
  const nameWidth = Math.min(isNarrow ? 170 : 380, longestName * 7 + (choice ? 76 : 50));

  const isChosen = (index) => keys[index].every((key) => choice.keys.has(key));
  let lastToggled = null;
  const setChosen = (from, to, isOn) => {
    for (const key of keys.slice(from, to + 1).flat()) choice.keys[isOn ? "add" : "delete"](key);
    choice.changed();
    draw();
  };
  const toggle = (index, event) => {
    const other = event.shiftKey && lastToggled !== null ? lastToggled : index;
    lastToggled = index;
    setChosen(Math.min(index, other), Math.max(index, other), event.target.checked);
  };
  const tick = (label, onclick) => choice && h("input", { type: "checkbox", "aria-label": label, onclick });
  const line = (index) => {
    const row = rows[index];
    const href = keys[index].length > 1 ? `#compare?key=${keys[index].join("&key=")}` : resultLink(keys[index][0]);
    const name = h("a", { href }, dot(row[status]), taskName(row[task]));
    const mark = row[status] !== "done" && h(`span.status.${row[status]}`, row[status]);
    const first = h(
      "th",
      { scope: "row" },
      h(
        "",
        tick(`Choose ${row[task]}`, (event) => toggle(index, event)),
        name,
        mark,
      ),
    );
    return h(
      "tr",
      { "aria-rowindex": index + 2 },
      first,
      shown.map((column) => cell(column, row)),
    );
  };

  const all = tick("Choose all", ({ target }) => setChosen(0, rows.length - 1, target.checked));
  const columns = [nameWidth, ...widths].map((width) => h("col", { style: { width: `${width}px` } }));
  const corner = h("th", { scope: "col" }, h("", all, "task"));
  const [above, body, below] = [h("tr"), h("tbody"), h("tr")];
  const grid = h(
    "table",
    { "aria-rowcount": rows.length + 1, style: { "min-width": `${widths.reduce((a, b) => a + b, nameWidth)}px` } },
    h("colgroup", columns),
    h(
      "thead",
      h(
        "tr",
        corner,
        shown.map((column) => heading(column, order)),
      ),
    ),
    h("tbody", { "aria-hidden": "true" }, above),
    body,
    h("tbody", { "aria-hidden": "true" }, below),
  );
  const element = h(".table.card", { onscroll: () => draw() }, grid);
  const lines = new Map();
  function draw() {
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(
      rows.length,
      first + Math.ceil(Math.max(innerHeight, screen.height) / ROW_HEIGHT) + 2 * SPARE_ROWS,
    );
    above.style.height = `${first * ROW_HEIGHT}px`;
    below.style.height = `${(rows.length - end) * ROW_HEIGHT}px`;
    for (const [index, old] of lines) {
      if (index < first || index >= end) {
        old.remove();
        lines.delete(index);
      }
    }
    // Rows that stay are not touched, so that the keyboard's focus stays too.
    for (let index = end - 1; index >= first; index--) {
      if (!lines.has(index)) {
        lines.set(index, body.insertBefore(line(index), lines.get(index + 1) ?? null));
      }
      if (choice) lines.get(index).querySelector("input").checked = isChosen(index);
    }
    if (choice) all.checked = choice.keys.size > 0 && keys.every((_, index) => isChosen(index));
  }
  return { element, draw, shown };
}
