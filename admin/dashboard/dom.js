// Builds elements. Children that are strings become text, so nothing from a site is ever markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const empty = (text) => html("p", { class: "empty" }, text);

/** Shows text, or hides the element if there is none. The same text is not announced twice. */
export function say(element, text) {
  element.hidden = !text;
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/** Redraws an element only when its data has changed, so that selections and tooltips last. */
export function draw(element, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  element.replaceChildren(...[build(data)].flat());
}
