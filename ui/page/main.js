// Showing the view that the address names.
//
// A view is a function of an element and a signal that ends it. It gives a function that shows a state.

import { current } from "./address.js";
import { compare } from "./compare.js";
import { h } from "./dom.js";
import { now } from "./now.js";
import { result } from "./result.js";
import { results } from "./results.js";
import { seals } from "./seals.js";
import { get } from "./server.js";

const VIEWS = { now, results, compare, result, seals };
const tabs = [...document.querySelectorAll("nav [data-view]")];
let shown = null;

function show() {
  const { view, state } = current();
  const name = Object.hasOwn(VIEWS, view) ? view : "now";
  if (shown?.name !== name) {
    shown?.life.abort();
    const [root, life] = [h(`main.${name}`), new AbortController()];
    document.querySelector("main").replaceWith(root);
    document.title = `${name[0].toUpperCase()}${name.slice(1)} · pipe`;
    scrollTo(0, 0);
    shown = { name, life, update: VIEWS[name](root, life.signal) };
  }
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  shown.update(state);
}

addEventListener("hashchange", ({ oldURL }) => {
  // A tab leads back to the table or comparison as it was left.
  const left = new URL(oldURL).hash;
  const tab = tabs.find((tab) => tab.dataset.view !== "now" && left.startsWith(`#${tab.dataset.view}?`));
  tab?.setAttribute("href", left);
  show();
});

addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]"))
    menu.open = menu.contains(target) && !target.closest("a");
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
  if (event.key === "/" && !event.target.matches("input")) {
    document.querySelector(".filter input")?.focus();
    event.preventDefault();
  }
});

show();
get("project").then(({ name }) => document.querySelector("#project").append(name));
