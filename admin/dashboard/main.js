// Signs in, picks the crawl, and keeps every panel up to date.

import { call, crawlPath, describe, repeat, session } from "./api.js";
import { refreshChain } from "./chain.js";
import { byId, draw, html, say } from "./dom.js";
import { explainIn } from "./explain.js";
import { followFeed, stopFeed } from "./feed.js";
import { showOverview } from "./overview.js";
import { resetRates, showRates } from "./rates.js";
import "./theme.js";

const pollInterval = 1000;
const defaultCrawl = "default"; // it can be asked about before it has started
const picker = byId("crawl");
let watching = new AbortController();

function setSignedIn(signedIn) {
  for (const element of document.querySelectorAll(".signed-in")) element.hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
}

function signOut(reason = "") {
  watching.abort();
  stopFeed();
  session.token = "";
  setSignedIn(false);
  byId("sign-in-error").textContent = reason;
  byId("token").focus();
}

function showConnection(trouble) {
  say(byId("status"), trouble ? "Disconnected" : "Live");
  say(byId("trouble"), trouble && `${trouble}. These figures are the last known; trying again every second.`);
  document.body.classList.toggle("disconnected", Boolean(trouble));
}

function showCrawls(crawls, chosen) {
  const names = crawls.length ? crawls.map((crawl) => crawl.name) : [chosen];
  draw(picker, names, () => names.map((name) => html("option", { value: name }, name)));
  if (picker.value !== chosen) picker.value = chosen;
  byId("welcome").hidden = crawls.length > 0;
}

/** Returns the wanted crawl if it exists, or else the one that was active last, or else "". */
function choose(crawls, wanted) {
  if (crawls.some((crawl) => crawl.name === wanted)) return wanted;
  return crawls.toSorted((a, b) => Date.parse(b.last_active) - Date.parse(a.last_active))[0]?.name ?? "";
}

async function poll(wanted, signal) {
  const crawls = await call("v1/crawls");
  if (signal.aborted) return;
  const chosen = choose(crawls, wanted);
  if (chosen !== wanted) return watch(chosen);
  const crawl = chosen || defaultCrawl;
  showCrawls(crawls, crawl);
  const [stats, hosts] = await Promise.all([
    call(crawlPath(crawl, "stats")),
    call(crawlPath(crawl, "hosts"), { query: { sort: "requests", limit: 5 } }),
    refreshChain(crawl),
  ]);
  if (signal.aborted) return;
  showOverview(stats, hosts);
  showRates(stats);
  setSignedIn(true);
  showConnection("");
}

/** Turns every panel to one crawl. With null, the first poll chooses. */
function watch(crawl) {
  watching.abort();
  const { signal } = (watching = new AbortController());
  if (crawl !== null) {
    if (sessionStorage.getItem("crawl") !== "") resetRates(); // the first crawl's rates rise from the zeros before it
    sessionStorage.setItem("crawl", crawl);
    explainIn(crawl || defaultCrawl);
    followFeed(crawl);
  }
  repeat(signal, pollInterval, () =>
    poll(crawl, signal).catch((error) => {
      if (signal.aborted) return;
      if (error.status === 401) return signOut("That is not the admin token.");
      setSignedIn(true);
      showConnection(describe(error));
    }),
  );
}

function start() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linked !== null) {
    history.replaceState(null, "", location.pathname);
    session.token = linked;
  }
  if (session.token) watch(sessionStorage.getItem("crawl"));
  else signOut();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  session.token = byId("token").value.trim();
  event.target.reset();
  start();
});
byId("sign-out").addEventListener("click", () => signOut());
picker.addEventListener("change", () => watch(picker.value));
addEventListener("hashchange", start);
start();
