// Building elements. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

/** `h("a.button", { href }, "Open")`. A child that is null, undefined or false is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      for (const [property, text] of Object.entries(value)) element.style.setProperty(property, text);
    } else if (isPresent(value)) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** A chart or graph that the server drew. */
export function drawing(svg) {
  return document.adoptNode(new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
}

/** Calls `show` only with data that differs from the last, so that a poll keeps focus, scroll and selection. */
export function whenChanged(show) {
  let last;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== last) show(data);
    last = text;
  };
}
