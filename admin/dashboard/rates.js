// Charts how fast the counters grow, from when the page was opened.

import { byId, html, svg } from "./dom.js";
import { compact, count } from "./format.js";
import { blocks, requests } from "./stats.js";

const shortestSpan = 30; // seconds
const longestSpan = 300;
const smoothing = 3; // samples; other replicas report in steps
let samples = [];

export function resetRates() {
  samples = [];
}

export function showRates(stats) {
  const now = performance.now() / 1000;
  const sample = { at: now, request: requests(stats), block: blocks(stats) };
  if (sample.request < samples.at(-1)?.request) resetRates(); // the crawl was forgotten
  samples = [...samples.filter(({ at }) => now - at <= longestSpan), sample];
  const span = Math.max(shortestSpan, now - samples[0].at);
  for (const series of ["request", "block"]) {
    const points = samples.slice(1).map((to, i) => {
      const from = samples[Math.max(0, i + 1 - smoothing)];
      return { age: now - to.at, rate: Math.max(0, to[series] - from[series]) / (to.at - from.at) };
    });
    byId(`${series}-rate`).replaceChildren(html("b", {}, count(points.at(-1)?.rate ?? 0)), " a second");
    byId(`${series}-chart`).replaceChildren(...timeline(points, span));
  }
}

function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= n) * power;
}

function timeline(points, span) {
  const peak = Math.max(0, ...points.map(({ rate }) => rate));
  const top = roundUp(Math.max(peak, 1));
  const corners = points.map(({ age, rate }) => [100 - (100 * age) / span, 100 - (100 * rate) / top]);
  const ago = span < 120 ? `${Math.round(span)} s` : `${Math.round(span / 60)} min`;
  const label = `At most ${count(peak)} a second in the last ${ago}`;
  return [
    html("div", { class: "y-axis", "aria-hidden": true }, [top, top / 2, 0].map((n) => html("span", {}, compact(n)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
      corners.length > 1 && [
        svg("polygon", { class: "area", points: `${corners[0][0]},100 ${corners.join(" ")} 100,100` }),
        svg("polyline", { class: "line", points: corners.join(" ") }),
      ]),
    html("div", { class: "x-axis", "aria-hidden": true }, html("span", {}, `${ago} ago`), html("span", {}, "now")),
  ];
}
