// Compare: chosen results side by side.

import { go, link, resultLink } from "./address.js";
import { curveCharts, figure, innerWidth, onResize } from "./charts.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { choice, empty, groupChoice, notes, reporting, section } from "./parts.js";
import { get, latest, url } from "./server.js";
import { table } from "./table.js";

const SCALES = [
  ["", "automatic"],
  ["linear", "linear"],
  ["log", "logarithmic"],
];

const label = (result) => h("a.label", { href: resultLink(result.key) }, result.label);

function patch(text) {
  const kind = (line) => ({ "+": "span.added", "-": "span.removed", "@": "span.faint" })[line[0]] ?? "span";
  return h(
    "pre.patch",
    text
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => h(kind(line), `${line}\n`)),
  );
}

function codeChanges({ results, code }) {
  const change = ({ name, lines }) => [h("h3", name), lines && patch(lines)];
  const names = (members) => [
    members.slice(0, 4).map((index) => label(results[index])),
    members.length > 4 && `and ${members.length - 4} more`,
  ];
  return code.map(({ base, members, changes }) =>
    h(".card.change", h("header", "From", names(base), "to", names(members)), changes.map(change)),
  );
}

function pictures({ results, images }) {
  const tile = (reference, path, index) => {
    const source = url("file", { key: results[index].key, reference, name: path });
    const image = h("img", { src: source, alt: `${path} of ${results[index].label}`, loading: "lazy" });
    return h("figure.tile", h("a", { href: source, target: "_blank" }, image), h("figcaption", label(results[index])));
  };
  const strip = ({ reference, path, members }) =>
    h(
      ".card.strip",
      h("h3", path, members.length < results.length && h("span.faint", ` in ${members.length} of ${results.length}`)),
      h(
        ".tiles",
        members.map((index) => tile(reference, path, index)),
      ),
    );
  return images.map(strip);
}

function scatter(lifetime) {
  const [controls, place, problem] = [h(".controls"), h(".scatter"), h("")];
  const element = section(["Parameter against value", controls], problem, place);
  element.hidden = true;
  let asked;
  const load = latest(lifetime, (signal, columns, state) => {
    asked = [columns, state];
    const names = (test) => columns.filter(test).map((column) => column.name);
    const xs = names((column) => column.role === "setting" && column.varies && column.name !== state.get("over"));
    const ys = [true, false].flatMap((varies) =>
      names((column) => column.role === "value" && column.varies === varies && column.has_numbers),
    );
    element.hidden = xs.length === 0 || ys.length === 0;
    if (element.hidden) return;
    const [x, y] = [state.get("x") ?? xs[0], state.get("y") ?? ys[0]];
    fill(
      controls,
      choice("Value", ys, y, (y) => go({ y })),
      choice("against", xs, x, (x) => go({ x })),
    );
    return reporting(problem, async () => {
      const fields = { key: state.getAll("key"), over: state.get("over"), x, y, width: innerWidth(place) };
      fill(place, figure(await get("scatter", fields, signal)));
    });
  });
  onResize(place, lifetime, () => asked && load(...asked));
  return { element, load };
}

/** Calls `load` only when its fields have changed. */
function once(load) {
  let [last, answer] = [];
  return (fields) => {
    if (JSON.stringify(fields) !== last) answer = load(fields);
    last = JSON.stringify(fields);
    return answer;
  };
}

export function compare(root, lifetime) {
  const curves = curveCharts(lifetime, (from, to) => go({ from, to }));
  const searches = curveCharts(lifetime, undefined, "searches");
  const dots = scatter(lifetime);
  const [title, controls, chartControls, problem] = [h("h1", "Compare"), h(".controls"), h(".controls"), h("")];
  const [rows, code, images] = [h(""), h("section", { hidden: true }), h("section", { hidden: true })];
  const page = [
    h("header.title", title, controls),
    problem,
    rows,
    h("", section(["Curves", chartControls], curves.element)),
    h("", section("The last search, with all its trials", searches.element)),
    h(".pair", dots.element, code),
    images,
  ];
  const loadCurves = once(curves.load);
  const loadSearches = once(searches.load);
  const loadSheet = once((fields) => get("results", fields, lifetime));
  const loadDifferences = once(
    latest(lifetime, async (signal, fields) => {
      const found = await get("differences", fields, signal);
      const same = h("p.card.plain", "None. These results differ only in parameters and axes.");
      fill(
        code,
        h("header", h("h2", "Code and data that differ")),
        found.code.length ? codeChanges(found) : same,
        notes(found.notes),
      );
      const more = found.more_images > 0 && notes([`${counted(found.more_images, "more image")}: see each result.`]);
      fill(images, h("header", h("h2", "Images")), pictures(found), more);
      [code.hidden, images.hidden] = [found.results.length < 2, found.images.length === 0];
    }),
  );

  return latest(lifetime, async (signal, state) => {
    const [key, over] = [state.getAll("key"), state.get("over")];
    if (key.length === 0) {
      fill(root, empty("Nothing to compare", "Tick some rows in ", h("a", { href: link("results") }, "Results"), "."));
      return;
    }
    if (!root.contains(rows)) fill(root, page);
    const [scale, from, to] = ["scale", "from", "to"].map((name) => state.get(name));
    const reset = h("button", { onclick: () => go({ from: null, to: null }) }, "Reset zoom");
    fill(
      chartControls,
      from ? reset : h("span.hint", "Drag to zoom"),
      choice("Scale", SCALES, scale, (scale) => go({ scale })),
    );
    loadCurves({ key, over, scale, from, to });
    loadSearches({ key });
    await reporting(problem, async () => {
      const each = await loadSheet({ key });
      const sheet = over ? await get("results", { key, over }, signal) : each;
      signal.throwIfAborted();
      fill(title, `Compare ${counted(each.total, "result")}`);
      fill(
        controls,
        groupChoice(each.columns, over, (over) => go({ over })),
      );
      const grid = sheet.rows.length > 0 && table(sheet);
      fill(rows, grid?.element, notes(sheet.notes));
      if (grid) grid.draw();
      dots.load(each.columns, state);
      await loadDifferences({ key });
    });
  });
}
