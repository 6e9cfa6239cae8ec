// Reads a crawl's flat counters.

import { sum } from "./format.js";

export const blockKinds = ["dropped", "refused", "filtered"];

/** Returns [name, count] for each counter called spidergate/group/name. */
export function group(stats, name) {
  const prefix = `spidergate/${name}/`;
  return Object.entries(stats)
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, n]) => [key.slice(prefix.length), n]);
}

export const total = (stats, name) => sum(group(stats, name).map(([, n]) => n));
export const requests = (stats) => stats["downloader/request_count"] ?? 0;
export const blocks = (stats) => sum(blockKinds.map((kind) => total(stats, kind)));
