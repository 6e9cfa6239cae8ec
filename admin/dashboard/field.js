// One value that is edited in place, with its error and its undo button.

import { describe } from "./api.js";
import { html, say } from "./dom.js";

/** Writes a value as -s takes it, which is a form that the API takes too. */
function asText(value) {
  const isWord = (item) => typeof item !== "object" && !/,|^\s|\s$|^$/.test(item);
  if (Array.isArray(value) && value.every(isWord)) return value.join(", ");
  if (value === null) return "";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** save(value) applies a value, or with null undoes the live change, and then has show called. */
export function field({ id, label, help, isSwitch, save }) {
  const error = html("p", { id: `${id}-error`, class: "error", role: "alert", hidden: "" });
  const input = html("input", { id, "aria-label": label, "aria-describedby": error.id, title: help,
    ...(isSwitch ? { type: "checkbox", role: "switch" } : { spellcheck: false, autocomplete: "off", placeholder: "none" }) });
  const undo = html("button", { type: "button", class: "undo", "aria-label": `Undo ${label}`, hidden: "" }, "Undo");
  const property = isSwitch ? "checked" : "value";
  let inForce = input[property];
  let saves = Promise.resolve();

  function fail(text) {
    say(error, text);
    input.setAttribute("aria-invalid", Boolean(text));
  }

  function revert() {
    input[property] = inForce;
    fail("");
  }

  async function apply(value) {
    const sent = input[property];
    try {
      await save(value);
      if (input[property] === sent) revert();
    } catch (problem) {
      if (isSwitch) revert();
      fail(describe(problem));
    }
  }

  // One save at a time, in the order asked for. Enter also fires change, so the second finds nothing to do.
  function commit() {
    const value = input[property];
    saves = saves.then(() => (value === inForce ? fail("") : input[property] === value && apply(value)));
  }
  input.addEventListener("change", commit);
  input.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") commit();
    if (key === "Escape") revert();
  });
  undo.addEventListener("click", () => {
    input.focus(); // the button is about to go
    saves = saves.then(() => apply(null));
  });

  function show(value, changed) {
    const edited = input[property] !== inForce;
    inForce = isSwitch ? value : asText(value);
    if (!edited && input[property] !== inForce) input[property] = inForce;
    undo.hidden = !changed;
    input.classList.toggle("changed", changed);
  }

  return { input, undo, error, show };
}
