// Results: the table.

import { go, link, note } from "./address.js";
import { fill, h } from "./dom.js";
import { counted, whole } from "./format.js";
import { choice, copyable, empty, groupChoice, menu, notes, reporting } from "./parts.js";
import { get, latest, url } from "./server.js";
import { table } from "./table.js";

/** No more than the server compares. */
const MOST_CHOSEN = 500;
const ALL_STAGES = "*";
const AGES = [
  ["", "any time"],
  ["1h", "last hour"],
  ["8h", "last 8 hours"],
  ["1d", "last day"],
  ["7d", "last week"],
];

function request(state, stage) {
  const fields = Object.fromEntries(
    ["where", "sort", "descending", "over", "since"].map((name) => [name, state.get(name)]),
  );
  return { ...fields, stage: stage === ALL_STAGES ? null : stage, column: state.getAll("column") };
}

function commandOf({ stage, descending, column, ...flags }) {
  const flag = (name, value) => (value.startsWith("-") ? [`--${name}=${value}`] : [`--${name}`, value]);
  const given = Object.entries(flags).filter(([, value]) => value);
  const words = [...given, ...column.map((text) => ["column", text])].flatMap(([name, value]) => flag(name, value));
  return ["pipe", "results", stage, ...words, descending && "--descending"].filter(Boolean);
}

function stageTabs(stages, chosen) {
  const total = stages.reduce((sum, stage) => sum + stage.count, 0);
  const tab = (name, text, count) =>
    h(
      "a",
      { href: link("results", { stage: name }), "aria-current": name === chosen && "true" },
      text,
      h("small", whole(count)),
    );
  return [stages.map(({ name, count }) => tab(name, name, count)), stages.length > 1 && tab(ALL_STAGES, "All", total)];
}

function columnMenu(shown, given) {
  const names = given.length ? given : shown.filter((column) => column.kind === "value").map((column) => column.name);
  const input = h("input", { placeholder: "max(curve.val_acc)", "aria-label": "Add a column", spellcheck: "false" });
  const add = (event) => {
    event.preventDefault();
    if (input.value.trim()) go({ column: [input.value.trim(), ...names] });
  };
  const item = (name) => {
    const hide = () => go({ column: names.filter((other) => other !== name) });
    return h("li", h("code", name), h("button.quiet", { "aria-label": `Hide ${name}`, onclick: hide }, "×"));
  };
  return menu(
    "Columns",
    h("form", { onsubmit: add }, input, h("button", "Add")),
    h("ul", names.map(item)),
    given.length > 0 && h("button.quiet", { onclick: () => go({ column: [] }) }, "Show all values"),
  );
}

function sameInAll({ columns, rows }) {
  const same = [...columns.entries()].filter(([, column]) => column.role === "setting" && !column.varies);
  const item = ([index, { name }]) => h("span", `${name.replace(/^params\./, "")} `, h("b", String(rows[0][index])));
  return rows.length > 1 && same.length > 0 && h("p.same", "Same in all rows:", same.map(item));
}

export function results(root, lifetime) {
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter",
    placeholder: "Filter, as in metrics.val_acc > 0.9 and params.lr < 0.01",
    spellcheck: "false",
    autocapitalize: "off",
    oninput: () => filter.value || apply(),
  });
  const apply = (event) => {
    event?.preventDefault();
    go({ where: filter.value.trim() });
  };
  const [tabs, controls, problem] = [h("nav.tabs", { "aria-label": "Stages" }), h(".controls"), h("")];
  const [place, foot, tray] = [h(".table-place", { "aria-busy": "true" }), h("footer"), h(".tray", { hidden: true })];
  fill(root, tabs, h(".toolbar", h("form.filter", { onsubmit: apply }, filter), controls), problem, place, foot, tray);

  const stages = get("stages", {}, lifetime);
  stages.catch(() => {});
  let [shownTable, shownStage] = [null, null];

  function showTray(keys, over) {
    const clear = () => {
      keys.clear();
      showTray(keys, over);
      shownTable.draw();
    };
    const fits = keys.size <= MOST_CHOSEN;
    note({ key: fits ? [...keys] : [] });
    tray.hidden = keys.size === 0;
    fill(
      tray,
      h("span", `${counted(keys.size, "result")} chosen`, !fits && `, and at most ${MOST_CHOSEN} can be compared`),
      h("button.quiet", { onclick: clear }, "Clear"),
      fits && h("a.button.primary", { href: link("compare", { over, key: [...keys] }) }, "Compare"),
    );
  }

  function show(sheet, fields, keys) {
    const choose = (column) => {
      // The greatest value is more often wanted than the least.
      const descending = column.sort === fields.sort ? !fields.descending : column.kind === "value";
      go({ sort: column.sort, descending: column.sort && descending && 1 });
    };
    const order = { by: fields.sort ?? "", isDescending: Boolean(fields.descending), choose };
    const scrolled = shownStage === fields.stage ? (shownTable?.element.scrollLeft ?? 0) : 0;
    shownStage = fields.stage;
    shownTable = sheet.rows.length
      ? table(sheet, { order, choice: { keys, changed: () => showTray(keys, fields.over) } })
      : null;
    fill(place, shownTable?.element ?? empty("No result matches", "Change the filter, or the time."));
    shownTable?.draw();
    shownTable?.element.scrollTo(scrolled, 0);
    fill(
      controls,
      groupChoice(sheet.columns, fields.over, (over) => go({ over })),
      choice("Started", AGES, fields.since, (since) => go({ since })),
      columnMenu(shownTable?.shown ?? [], fields.column),
      h("a.button", { href: url("csv", fields), download: "results.csv" }, "Download CSV"),
    );
    const count = h("b.count", counted(sheet.total, fields.over ? "group" : "result"));
    fill(foot, notes(sheet.notes), h(".summary", count, sameInAll(sheet), copyable(commandOf(fields))));
    if (shownTable) showTray(keys, fields.over);
  }

  return latest(lifetime, async (signal, state) => {
    filter.value = state.get("where") ?? "";
    place.setAttribute("aria-busy", true);
    const wentWell = await reporting(problem, async () => {
      const stage = state.get("stage") ?? (await stages).richest;
      if (!stage) {
        fill(root, empty("No results yet", "Each task of ", h("code", "pipe run"), " adds a row here."));
        return;
      }
      signal.throwIfAborted();
      note({ stage });
      const fields = request(state, stage);
      const [sheet, known] = await Promise.all([get("results", fields, signal), stages.then((all) => all.stages)]);
      fill(tabs, stageTabs(known, stage));
      show(sheet, fields, new Set(state.getAll("key")));
    });
    if (signal.aborted) return;
    place.removeAttribute("aria-busy");
    place.classList.toggle("outdated", !wentWell);
    if (!wentWell) problem.firstChild?.append(" ", h("a", { href: link("results") }, "Reset the table"));
  });
}
