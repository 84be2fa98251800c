// Showing the server's charts, with values under the pointer and zoom by dragging.

import { drawing, fill, h } from "./dom.js";
import { counted, number } from "./format.js";
import { notes, reporting } from "./parts.js";
import { get, latest } from "./server.js";

const GAP = 12;
/** A card's padding and border, on both sides. */
const FRAME = 22;
const NARROWEST = 330;
const READINGS = 8;
const CHARTS = 12;
/** A chart of more points is drawn in hairlines, which browsers paint many times as fast. */
const DENSE = 20_000;

const scaled = (span, value) => (span.is_log ? Math.log(value) : value);

function pixelOf(span, value) {
  const [low, high] = [scaled(span, span.low), scaled(span, span.high)];
  return span.from + ((scaled(span, value) - low) / (high - low)) * (span.to - span.from);
}

function valueAt(span, pixel) {
  const [low, high] = [scaled(span, span.low), scaled(span, span.high)];
  const value = low + ((pixel - span.from) / (span.to - span.from)) * (high - low);
  return span.is_log ? Math.exp(value) : value;
}

/** Of each series, the drawn point that is nearest to the pointer. The nearest of them come first. */
function readingsAt(chart, left, top) {
  const readings = [];
  for (const [index, series] of chart.series.entries()) {
    let best;
    for (const [x, y] of series.points) {
      const at = [pixelOf(chart.x, x), pixelOf(chart.y, y)];
      const distance = Math.hypot(at[0] - left, (at[1] - top) * (series.is_line ? 0.001 : 1));
      if (!(best?.distance <= distance)) best = { index, series, x, y, at, distance };
    }
    if (best?.distance < 40) readings.push(best);
  }
  const gap = ({ at }) => Math.hypot(at[0] - left, at[1] - top);
  return readings.sort((a, b) => gap(a) - gap(b));
}

function tip(chart, readings) {
  const shown = readings.slice(0, READINGS).sort((a, b) => b.y - a.y);
  const place = (x) => chart.categories[x] ?? number(x);
  const line = (reading) =>
    h(
      reading === readings[0] ? ".reading.nearest" : ".reading",
      h("i", { style: { background: reading.series.colour } }),
      h("span", reading.series.name, reading.x !== readings[0].x && ` at ${place(reading.x)}`),
      h("b", number(reading.y)),
    );
  const more = readings.length - shown.length;
  return [
    h("small", `${chart.x_name} ${place(readings[0].x)}`),
    shown.map(line),
    more > 0 && h("small", `${more} more`),
  ];
}

/** `zoom`, if given, is told the two values of x between which the pointer was dragged. */
export function figure(chart, zoom) {
  const svg = drawing(chart.svg);
  const [marks, box, range] = [h(".marks"), h(".tip", { hidden: true }), h(".range", { hidden: true })];
  const front = svg.cloneNode(false);
  front.setAttribute("aria-hidden", "true");
  front.setAttribute("class", "front");
  const isDense = chart.series.reduce((sum, series) => sum + series.points.length, 0) > DENSE;
  const plot = h(isDense ? ".plot.dense" : ".plot", svg, h("", front), marks, range, box);
  let dragStart = null;
  const pointer = (event) => {
    const frame = svg.getBoundingClientRect();
    const ratio = chart.width / frame.width;
    const left = Math.max(chart.x.from, Math.min(chart.x.to, (event.clientX - frame.left) * ratio));
    return { left, top: (event.clientY - frame.top) * ratio, ratio };
  };
  // A copy of one series over the faded chart, so that the browser need not draw all again.
  let stressed;
  const stress = (index) => {
    if (String(index) === stressed) return;
    stressed = String(index);
    const groups = [...svg.querySelectorAll(`[data-series="${index}"]`)].map((group) => group.cloneNode(true));
    for (const group of groups) group.removeAttribute("data-series");
    fill(front, groups);
    plot.classList.toggle("stressed", groups.length > 0);
  };
  plot.addEventListener("pointermove", (event) => {
    const { left, top, ratio } = pointer(event);
    const px = (pixel) => `${pixel / ratio}px`;
    const readings = top <= chart.y.from + 8 && dragStart === null ? readingsAt(chart, left, top) : [];
    const mark = ({ at, series }) => h("i", { style: { left: px(at[0]), top: px(at[1]), background: series.colour } });
    fill(marks, readings.slice(0, READINGS).map(mark));
    const isOnLine = readings.length > 1 && Math.abs(readings[0].at[1] - top) < 8;
    stress(isOnLine ? readings[0].index : event.target.closest("[data-series]")?.dataset.series);
    box.hidden = readings.length === 0;
    if (readings.length) {
      fill(box, tip(chart, readings));
      const beside = left > chart.width / 2 ? left / ratio - 14 - box.offsetWidth : left / ratio + 14;
      box.style.left = `${Math.max(0, Math.min(plot.clientWidth - box.offsetWidth, beside))}px`;
      box.style.top = px(chart.y.to);
    }
    range.hidden = dragStart === null;
    if (dragStart !== null) {
      const [width, height] = [Math.abs(left - dragStart), chart.y.from - chart.y.to];
      const sides = { left: px(Math.min(left, dragStart)), width: px(width), top: px(chart.y.to), height: px(height) };
      Object.assign(range.style, sides);
    }
  });
  plot.addEventListener("pointerleave", () => {
    fill(marks);
    stress(undefined);
    box.hidden = true;
  });
  plot.addEventListener("pointerdown", (event) => {
    if (!zoom || event.pointerType !== "mouse" || event.button !== 0) return;
    dragStart = pointer(event).left;
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointerup", (event) => {
    const ends = [dragStart, pointer(event).left].sort((a, b) => a - b);
    if (dragStart !== null && ends[1] - ends[0] > 6) zoom(...ends.map((end) => valueAt(chart.x, end)));
    dragStart = null;
    range.hidden = true;
  });
  return h("figure.card", { "data-chart": chart.title }, plot);
}

/** Calls `redraw` once `element` has settled at a new width. */
export function onResize(element, signal, redraw) {
  let [width, timer] = [0, undefined];
  const observer = new ResizeObserver(() => {
    if (width && element.clientWidth && Math.abs(element.clientWidth - width) > 20) {
      clearTimeout(timer);
      timer = setTimeout(redraw, 150);
    }
    width = element.clientWidth || width;
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

export const innerWidth = (element) => Math.floor(element.clientWidth - FRAME);

/** One chart for each curve of some tasks, finished or running. `load` takes the fields of the request to `route`. */
export function curveCharts(lifetime, zoom, route = "curves") {
  const [grid, remarks, problem] = [h(".charts"), h(""), h("")];
  const element = h("", problem, grid, remarks);
  let [asked, most] = [null, CHARTS];
  const load = latest(lifetime, async (signal, fields) => {
    asked = fields;
    let count = 0;
    grid.setAttribute("aria-busy", true);
    await reporting(problem, async () => {
      const room = (element.closest("section").parentElement.clientWidth || innerWidth(document.body)) + GAP;
      const columns = Math.max(1, Math.min(3, Math.floor(room / (NARROWEST + GAP))));
      const drawn = await get(route, { ...fields, most, columns, room: Math.floor(room), frame: GAP + FRAME }, signal);
      grid.style.setProperty("--columns", drawn.columns);
      fill(
        grid,
        drawn.charts.map((chart) => figure(chart, zoom)),
      );
      const showMore = () => {
        most += 4 * CHARTS;
        load(asked);
      };
      const more = h(
        "p.note",
        `${counted(drawn.more, "more curve")}. `,
        h("button", { onclick: showMore }, "Show more"),
      );
      fill(remarks, drawn.more > 0 && more, notes(drawn.notes));
      count = drawn.charts.length + drawn.notes.length;
    });
    if (signal.aborted) return;
    grid.removeAttribute("aria-busy");
    element.closest("section").hidden = count === 0 && !problem.firstChild;
  });
  onResize(element, lifetime, () => asked && load(asked));
  return { element, load };
}
