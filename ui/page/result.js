// Result: all that is known of one key.

import { resultLink, short } from "./address.js";
import { curveCharts } from "./charts.js";
import { drawing, fill, h, whenChanged } from "./dom.js";
import { bytes, counted, duration, moment } from "./format.js";
import { logPane } from "./log.js";
import { copyable, facts, notes, pill, reporting, section, taskName } from "./parts.js";
import { get, latest, poll, url } from "./server.js";

const LOG_BYTES = 64 << 10;

function listing(title, sheet, role) {
  const entries = [...sheet.columns.entries()].filter(([, column]) => column.role === role);
  const entry = ([index, { name }]) =>
    h("", h("dt", name), h("dd", String(sheet.rows[0][index] ?? "null").slice(0, 2000)));
  return entries.length > 0 && section(title, h("dl.card", entries.map(entry)));
}

function lineage({ svg, keys, notes: remarks }) {
  const graph = drawing(svg);
  for (const [index, node] of graph.querySelectorAll(".node").entries()) {
    const anchor = document.createElementNS(graph.namespaceURI, "a");
    anchor.setAttribute("href", resultLink(keys[index]));
    node.replaceWith(anchor);
    anchor.append(node);
  }
  return keys.length > 1 && section("Lineage", h(".card.graph-frame", graph), notes(remarks));
}

function output(key, { name, path, size, held, files, more }) {
  const address = (file) => url("file", { key, reference: file.reference, name: file.path });
  const item = (file) =>
    h("li", h("a", { href: address(file), target: "_blank" }, file.path), h("span.faint", bytes(file.size)));
  const tile = (file) =>
    h(
      "figure.tile",
      h(
        "a",
        { href: address(file), target: "_blank" },
        h("img", { src: address(file), alt: file.path, loading: "lazy" }),
      ),
      file.reference !== name && h("figcaption", file.path),
    );
  const [images, others] = [true, false].map((isImage) => files.filter((file) => file.is_image === isImage));
  const isOneFile = files.length === 1 && files[0].reference === name;
  const place = isOneFile ? h("a", { href: address(files[0]), target: "_blank" }, path) : h("span", path);
  const destination = path.replace(/\/+$/, "").split("/").at(-1).replace(/^-/, "./-");
  return h(
    ".card.output",
    h("header", h("h3", name), place, size > 0 && h("span.faint", bytes(size)), held && pill("held", "held out")),
    !isOneFile && others.length > 0 && h("ul.files", others.map(item)),
    images.length > 0 && h(".tiles", images.map(tile)),
    notes(more > 0 ? [`${counted(more, "more file")}.`] : []),
    files.length > 0
      ? copyable(["pipe", "get", short(key), name, destination])
      : !held && h("p.note", "It has no file in this store."),
  );
}

function head(result) {
  const { started, seconds, commit, host, device } = result;
  return [
    h("header.title", h("h1", taskName(result.task)), pill(result.status)),
    facts(
      h("code", { title: result.key }, short(result.key)),
      started && moment(started),
      seconds !== null && duration(seconds),
      commit && h("code", { title: commit }, `commit ${commit.slice(0, 8)}`),
      host && `${host}, ${device}`,
    ),
    result.warnings.map((text) => h("p.problem", text)),
    notes(result.sheet.notes),
  ];
}

function recipe(parts) {
  const entry = ({ name, text, node }) =>
    h("", h("dt", name), h("dd", text, text && " ", node && h("span.faint", node)));
  return parts.length > 0 && section("What its key covers", h("dl.card.recipe", parts.map(entry)));
}

export function result(root, lifetime) {
  return latest(lifetime, (signal, state) => {
    const [top, problem, graph, side, end] = [h(""), h(""), h(""), h("aside"), h("")];
    const curves = curveCharts(signal);
    const [curveSection, logSection] = [section("Curves", curves.element), h("")];
    curveSection.hidden = true;
    fill(root, problem, top, h(".split", h("", graph, curveSection, logSection, end), side));
    const show = whenChanged((found) => {
      document.title = `${found.task} · pipe`;
      fill(top, head(found));
      fill(graph, lineage(found.lineage));
      const outputs =
        found.outputs.length > 0 &&
        section(
          "Outputs",
          found.outputs.map((each) => output(found.key, each)),
        );
      fill(side, listing("Values", found.sheet, "value"), listing("Parameters", found.sheet, "setting"), outputs);
      fill(end, recipe(found.parts));
    });
    let log;
    poll(signal, async () => {
      let goesOn = Boolean(log);
      await reporting(problem, async () => {
        const found = await get("result", { key: state.get("key") }, signal);
        show(found);
        const key = short(found.key);
        if (!log) {
          log = logPane(found.key, signal, LOG_BYTES);
          fill(logSection, section("Log", h(".card.terminal", log.element)));
        }
        goesOn = found.status === "running" || found.status === "pending";
        await Promise.all([log.load(), curves.load({ key })]);
      });
      return goesOn;
    });
  });
}
