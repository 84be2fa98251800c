// The small parts that views share.

import { fill, h } from "./dom.js";
import { command } from "./format.js";

export const pill = (state, text = state.replace("_", " ")) => h(`span.pill.${state}`, text);

export const dot = (state) => h(`span.dot.${state}`, { title: state, role: "img", "aria-label": state });

export function section(title, ...children) {
  return h(
    "section",
    h(
      "header",
      [title].flat().map((part, index) => (index ? part : h("h2", part))),
    ),
    children,
  );
}

export const empty = (title, ...advice) => h(".empty", h("h2", title), h("p", advice));

/** Its stage stands out from its cell. */
export function taskName(name) {
  const [, stage, cell] = name.match(/^([^[]*)(.*)$/s);
  return h("span.task-name", { title: name }, stage, cell && h("span.cell", cell));
}

export const facts = (...items) =>
  h(
    "p.facts",
    items.filter(Boolean).map((item) => h("span", item)),
  );

const NOTES = 4;

/** What was left out, or could not be read. */
export function notes(texts) {
  const items = texts.map((text) => h("p.note", text));
  const more =
    items.length > NOTES && h("details.note", h("summary", `${items.length - NOTES} more`), items.slice(NOTES));
  return [items.slice(0, NOTES), more];
}

/** Runs `work`, and shows in `place` why it failed. Says whether it went well. */
export async function reporting(place, work) {
  try {
    await work();
    fill(place);
    return true;
  } catch (error) {
    if (error.name !== "AbortError") fill(place, h("p.problem", { role: "alert" }, error.message));
    return false;
  }
}

/** A command, with a button that copies it. */
export function copyable(words) {
  const text = command(words);
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => fill(target, "Copy"), 1200);
  };
  return h(".command", h("code", text), h("button.quiet", { type: "button", onclick: copy }, "Copy"));
}

/** Each option is a value, or a value and its text. */
export function choice(label, options, chosen, choose) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  const items = pairs.map(([value, text]) => h("option", { value, selected: value === (chosen ?? "") }, text));
  const select = h("select", { "aria-label": label, onchange: ({ target }) => choose(target.value) }, items);
  return h("label.choice", h("span", label), select);
}

/** The axes and parameters that rows can be pooled over. */
export function groupChoice(columns, chosen, choose) {
  const settings = columns.filter((column) => column.role === "setting" && column.varies);
  return choice("Group over", [["", "nothing"], ...settings.map((column) => column.name)], chosen, choose);
}

export const menu = (label, ...items) => h("details.menu", h("summary.button", label), h(".sheet", items));
