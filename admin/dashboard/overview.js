// The totals, the depth histogram, blocks by rule and the top hosts.

import { byId, draw, empty, html, svg } from "./dom.js";
import { bytes, compact, count, sum } from "./format.js";
import { blockKinds, group, requests, total } from "./stats.js";

const maxColumns = 8;

export function showOverview(stats, hosts) {
  draw(byId("totals"), stats, totals);
  draw(byId("depths"), group(stats, "depth"), histogram);
  draw(byId("rules"), blockKinds.map((kind) => group(stats, kind)), rules);
  draw(byId("hosts"), hosts, topHosts);
}

function totals(stats) {
  return [
    ["Requests sent", count(requests(stats))],
    ["Links dropped", count(total(stats, "dropped"))],
    ["Requests refused", count(total(stats, "refused"))],
    ["Responses filtered", count(total(stats, "filtered"))],
    ["Errors", count(stats["downloader/exception_count"] ?? 0)],
    ["Downloaded", bytes(stats["downloader/response_bytes"] ?? 0)],
  ].map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

/** A deep crawl has several depths in each column. */
function histogram(depths) {
  if (!depths.length) return empty("No request has been sent.");
  const levels = Math.max(...depths.map(([depth]) => Number(depth))) + 1;
  const step = Math.ceil(levels / maxColumns);
  const columns = Array(Math.ceil(levels / step)).fill(0);
  for (const [depth, n] of depths) columns[Math.floor(depth / step)] += n;
  const most = Math.max(...columns, 1);
  return html("ol", { class: "histogram" }, columns.map((n, i) => {
    const depth = step > 1 ? `${i * step}–${(i + 1) * step - 1}` : `${i}`;
    const height = n && Math.max(1.5, (84 * n) / most);
    return html("li", {},
      svg("svg", { role: "img", "aria-label": `Depth ${depth}: ${count(n)} requests` },
        svg("rect", { class: "sent", x: "14%", width: "72%", y: `${100 - height}%`, height: `${height}%`, rx: 3 }),
        svg("text", { x: "50%", y: `${96 - height}%` }, compact(n))),
      html("span", { "aria-hidden": true }, depth));
  }));
}

/** Draws rows of { name, parts, title }, where parts are [class, count], to one scale. */
function bars(rows) {
  const size = (row) => sum(row.parts.map(([, n]) => n));
  const most = Math.max(...rows.map(size), 1);
  return html("ol", { class: "bars" }, rows.toSorted((a, b) => size(b) - size(a)).map((row) => {
    let end = 0;
    const segments = row.parts.filter(([, n]) => n).map(([kind, n]) => {
      const x = end;
      end += (100 * n) / most;
      return svg("rect", { class: kind, x: `${x}%`, width: `${Math.max(end - x, 0.8)}%`, height: "100%" });
    });
    return html("li", { title: `${row.name}: ${row.title}` },
      html("span", {}, row.name), html("b", {}, count(size(row))),
      svg("svg", { role: "img", "aria-label": row.title }, segments));
  }));
}

function rules(groups) {
  const partsByRule = new Map();
  groups.forEach((counts, i) => {
    for (const [rule, n] of counts) partsByRule.set(rule, [...(partsByRule.get(rule) ?? []), [blockKinds[i], n]]);
  });
  if (!partsByRule.size) return empty("Nothing has been blocked.");
  const title = (parts) => parts.map(([kind, n]) => `${count(n)} ${kind}`).join(", ");
  return [
    bars([...partsByRule].map(([name, parts]) => ({ name, parts, title: title(parts) }))),
    html("p", { class: "legend" }, blockKinds.map((kind) => html("span", { class: kind }, kind))),
  ];
}

function topHosts(hosts) {
  const reached = hosts.filter((host) => host.requests);
  if (!reached.length) return empty("No host has been reached.");
  return bars(reached.map((host) => ({
    name: host.host,
    parts: [["sent", host.requests]],
    title: `${count(host.requests)} requests, ${count(host.blocked)} blocked, ${count(host.errors)} errors, ${bytes(host.bytes)}`,
  })));
}
