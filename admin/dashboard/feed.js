// The live list of decisions, newest first.

import { describe, listen, repeat } from "./api.js";
import { byId, html, say } from "./dom.js";
import { explain } from "./explain.js";
import { count, time } from "./format.js";

const maxKept = 2000;
const maxShown = 100;
const drawInterval = 250;
const retryInterval = 1000;
const tones = { fetched: "good", refused: "bad", filtered: "warn", failed: "bad", moved: "" };
const [list, text, outcome, pause] = ["feed", "feed-text", "feed-outcome", "feed-pause"].map(byId);

let crawl = null; // "" until there is one
let stream = new AbortController();
let kept = []; // for when the filter changes
let waiting = []; // those that match it and are not drawn yet
let missed = 0;
let trouble = "";
let paused = false;

export function stopFeed() {
  stream.abort();
  crawl = null;
}

/** The stream of all crawls carries on into the first, which may be over before a poll finds it. */
export function followFeed(name) {
  const carriesOn = crawl === "";
  crawl = name;
  kept = kept.filter((decision) => decision.crawl === crawl);
  missed = 0;
  refilter();
  if (carriesOn) return;
  stream.abort();
  const { signal } = (stream = new AbortController());
  repeat(signal, drawInterval, () => {
    // Rows must not slide away from under the keyboard's focus.
    if (!paused && !list.querySelector(":focus-visible")) drawWaiting();
    showNotes();
  });
  repeat(signal, retryInterval, () => listen({ crawl }, signal, hear).catch((error) => {
    if (!signal.aborted) trouble = describe(error);
  }));
}

function keep(decisions, decision, most) {
  if (decisions.push(decision) >= 2 * most) decisions.splice(0, most);
}

function hear(name, data) {
  if (name === "open") trouble = "";
  if (name === "dropped") missed += data.dropped;
  if (name !== "decision" || (crawl && data.crawl !== crawl)) return;
  keep(kept, data, maxKept);
  if (matches(data)) keep(waiting, data, maxShown);
}

function matches(decision) {
  const rules = [decision.blocked_by, ...Object.keys(decision.links_dropped_by ?? {})];
  return (!outcome.value || outcome.value === decision.outcome) &&
    [decision.url, decision.status, ...rules].join(" ").toLowerCase().includes(text.value.trim().toLowerCase());
}

function refilter() {
  list.replaceChildren();
  waiting = kept.filter(matches);
  drawWaiting();
}

function drawWaiting() {
  list.prepend(...waiting.slice(-maxShown).reverse().map(row));
  waiting = [];
  while (list.children.length > maxShown) list.lastChild.remove();
}

function showNotes() {
  byId("feed-note").textContent = trouble || (missed ? `${count(missed)} skipped to keep up` : "");
  const why = kept.length ? "No decision matches the filter." : "Waiting for the next request.";
  say(byId("feed-empty"), list.firstChild ? "" : why);
}

function remark(decision) {
  const links = (n) => `${count(n)} ${n === 1 ? "link" : "links"}`;
  const by = (rules) => `by ${rules.join(", ")}${decision.enforced ? "" : " (not enforced)"}`;
  if (decision.blocked_by) return by([decision.blocked_by]);
  if (decision.links_dropped_by) return `${links(decision.links_dropped)} dropped ${by(Object.keys(decision.links_dropped_by))}`;
  return decision.reason ?? (decision.links ? links(decision.links) : "");
}

function row(decision) {
  const title = `${decision.method} ${decision.url}`;
  return html("li", {},
    html("time", { class: "muted" }, time(decision.time)),
    html("span", { class: `badge ${tones[decision.outcome]}` }, decision.outcome),
    html("span", { class: "muted" }, String(decision.status)),
    html("button", { class: "url", type: "button", tabindex: -1, title, onclick: () => explain(decision.url) }, decision.url),
    html("span", { class: "muted remark", title: decision.reason ?? remark(decision) }, remark(decision)),
    html("span", { class: "muted depth" }, `depth ${decision.depth}`));
}

list.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = [...list.querySelectorAll("button")];
  buttons[buttons.indexOf(event.target) + step]?.focus();
});
text.addEventListener("input", refilter);
outcome.addEventListener("change", refilter);
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
});
