// Draws the path of pages that led to a URL, and each middleware's verdict on it.

import { call, crawlPath, describe } from "./api.js";
import { byId, html } from "./dom.js";

const input = byId("explain-url");
const output = byId("explanation");
let crawl;
let asked = 0; // so that a slow answer does not replace a later one

export function explainIn(name) {
  crawl = name;
  asked++;
  output.replaceChildren();
}

export async function explain(url) {
  const turn = ++asked;
  input.value = url;
  const parts = await call(crawlPath(crawl, "explain"), { query: { url } })
    .then(explanation, (error) => [html("p", { class: "error" }, describe(error))]);
  if (turn !== asked) return;
  output.replaceChildren(...parts);
  output.scrollIntoView({ block: "nearest" });
}

function headline(answer) {
  if (!answer.allowed) return `${answer.enforced ? "Blocked" : "Would be blocked"} by ${answer.blocked_by}`;
  if (answer.moved_to) return "Redirected";
  return answer.fetched ? "Allowed, and fetched" : "Allowed, not fetched yet";
}

function explanation(answer) {
  const tone = answer.allowed ? "good" : "bad";
  const facts = [answer.kind === "start" ? "start request" : answer.kind, `depth ${answer.depth}`, `priority ${answer.priority}`];
  return [
    html("p", { class: "headline" },
      html("strong", { class: `badge ${tone}` }, headline(answer)),
      html("span", {}, answer.reason || answer.moved_to),
      answer.remedy && html("span", { class: "muted" }, `To allow it, ${answer.remedy}.`)),
    html("div", {},
      html("h3", {}, "Path ", html("span", {}, facts.join(" · "))),
      html("ol", { class: `path ${tone}` }, answer.path.map((url) => html("li", { class: "url" }, url))),
      answer.referer && html("p", { class: "muted referer" }, `Referer: ${answer.referer}`)),
    html("div", {}, html("h3", {}, "Verdicts"), html("ol", { class: "verdicts" }, answer.verdicts.map(verdict))),
  ];
}

function verdict({ middleware, allowed, reason }) {
  const passes = reason ? `passes: ${reason}` : "passes";
  return html("li", { class: allowed ? "good" : "bad" },
    html("b", {}, middleware), html("span", { class: "muted" }, allowed ? passes : reason));
}

byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  explain(input.value.trim());
});
