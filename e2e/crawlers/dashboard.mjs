// Uses the dashboard as a person would, while it sends a small crawl through the proxy.
// Usage: node dashboard.mjs CHROMIUM DASHBOARD_LINK PROXY_URL

import assert from "node:assert/strict";
import http from "node:http";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

const [executablePath, link, proxy] = process.argv.slice(2);
const { origin, hash } = new URL(link);
const token = new URLSearchParams(hash.slice(1)).get("token");

function crawl(path, name = "default") {
  const headers = { Host: new URL(path).host, "Proxy-Authorization": `Basic ${btoa(`${name}:x`)}` };
  return new Promise((resolve, reject) =>
    http.get(proxy, { path, headers }, (response) => response.resume().on("end", resolve)).on("error", reject));
}

const api = async (path) => (await fetch(origin + path, { headers: { Authorization: `Bearer ${token}` } })).json();

const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({ viewport: { width: 1400, height: 1000 }, colorScheme: "light" });
const page = await context.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(String(error)));
page.on("request", (request) => {
  if (!request.url().startsWith(origin) || request.url().split("#")[0].includes(token)) faults.push(`requested ${request.url()}`);
});
await page.exposeFunction("reportFault", (fault) => faults.push(fault));
await page.addInitScript(() => addEventListener("securitypolicyviolation", (event) => reportFault(`CSP: ${event.violatedDirective}`)));

/** Waits until read gives want. */
async function expect(read, want) {
  const deadline = Date.now() + 30_000;
  let got;
  while (!isDeepStrictEqual((got = await read()), want) && Date.now() < deadline) await page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual(got, want);
}

const texts = (selector) => () => page.locator(selector).allTextContents();
const visible = (selector) => page.locator(selector).waitFor();
const chain = texts("#chain .toggle b");
const changes = (query = "") => () => api(`/v1/settings/changes${query}`);

async function enter(label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

const steps = {
  async "asks for the token, and refuses a wrong one"() {
    await page.goto(origin);
    await enter("Admin token", "wrong");
    await expect(texts("#sign-in-error"), ["That is not the admin token."]);
    await enter("Admin token", token);
    await visible("#welcome");
    await page.getByRole("button", { name: "Sign out" }).click();
    await visible("#sign-in");
  },

  async "signs in by the start-up link, and hides the token"() {
    await page.goto("about:blank");
    await Promise.all([page.waitForResponse(/v1\/events/), page.goto(link)]);
    await expect(texts("#status"), ["Live"]);
    assert.equal(page.url(), `${origin}/`);
  },

  async "watches a crawl"() {
    for (const path of ["/", "/one", "/gone", "/two"]) await crawl(`http://a.test${path}`);
    await expect(texts("#feed .badge"), ["refused", "filtered", "fetched", "fetched"]);
    await expect(texts("#totals div:nth-child(-n+4) dd"), ["3", "2", "1", "1"]);
    await expect(texts("#depths text"), ["1", "2"]);
    await expect(texts("#rules li"), ["depth2", "offsite1", "httperror1"]);
    await expect(texts("#hosts li"), ["a.test3"]);
    for (const chart of ["request", "block"]) await visible(`#${chart}-chart svg:not([aria-label^="At most 0 "]) .area`);
    assert.equal(await page.isVisible("#welcome"), false);
  },

  async "filters the feed"() {
    await page.selectOption("#feed-outcome", "filtered");
    await expect(texts("#feed .url"), ["http://a.test/gone"]);
    await page.selectOption("#feed-outcome", "");
    await page.fill("#feed-text", "DEPTH");
    await expect(texts("#feed .url"), ["http://a.test/two", "http://a.test/one"]);
    await page.fill("#feed-text", "");
  },

  async "explains a URL that is typed, or chosen from the feed by keyboard"() {
    await enter("URL to explain", "http://a.test/two");
    await expect(texts(".headline .badge"), ["Blocked by depth"]);
    await expect(texts(".path li"), ["http://a.test/", "http://a.test/one", "http://a.test/two"]);
    await expect(texts(".verdicts .bad b"), ["depth"]);
    await page.focus("#feed");
    for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await expect(texts(".path li"), ["http://a.test/", "http://a.test/one"]);
    await enter("URL to explain", "nonsense");
    await visible("#explanation .error");
  },

  async "changes a priority, and undoes it"() {
    await expect(async () => (await chain()).slice(0, 1), ["httperror"]);
    const before = await chain();
    await enter("Priority of depth", "10");
    await expect(chain, ["depth", ...before.filter((name) => name !== "depth")]);
    await expect(changes(), { SPIDER_MIDDLEWARES: { depth: 10 } });
    assert.equal(await page.evaluate(() => document.activeElement.id), "priority-depth");
    await enter("Priority of depth", "0");
    await visible("#idle #priority-depth");
    await page.getByLabel("Undo Priority of depth").click();
    await expect(chain, before);
    await expect(() => page.inputValue("#priority-depth"), "900");
  },

  async "edits settings, with an error beside a bad one"() {
    await enter("DEPTH_LIMIT", "many");
    await expect(texts("#setting-DEPTH_LIMIT + .error"), ['DEPTH_LIMIT: got "many", want a whole number, 0 or more']);
    await page.keyboard.press("Escape");
    assert.equal(await page.inputValue("#setting-DEPTH_LIMIT"), "1");
    await enter("ALLOWED_DOMAINS", "a.test,b.test");
    await expect(() => page.inputValue("#setting-ALLOWED_DOMAINS"), "a.test, b.test");
    await page.getByRole("switch", { name: "REFERER_ENABLED" }).press("Space");
    await expect(changes(), { ALLOWED_DOMAINS: ["a.test", "b.test"], REFERER_ENABLED: false });
  },

  async "keeps a hostile crawl name and URL as text, and changes that crawl alone"() {
    const name = "<b>a/b%</b>";
    const markup = "<img/src=x/onerror=reportFault('ran')>";
    await crawl("http://a.test/", name);
    await Promise.all([page.waitForResponse(/v1\/events\?crawl=%3C/), page.selectOption("#crawl", name)]);
    await crawl(`http://a.test/?q="'>${markup}&lt;`, name);
    await expect(texts("#feed .url"), ["http://a.test/?q=%22%27%3E%3Cimg/src=x/onerror=reportFault(%27ran%27)%3E&lt;"]);
    await page.click("#feed .url");
    await expect(texts(".path li"), await texts("#feed .url")());
    await enter("URL to explain", markup); // URLs come back escaped, but an error quotes this as it is
    await page.locator("#explanation .error", { hasText: markup }).waitFor();
    assert.equal(await page.locator("main img, #crawl b").count(), 0);

    await page.selectOption("#scope", "one");
    await page.getByLabel("Undo ALLOWED_DOMAINS").waitFor({ state: "hidden" });
    await enter("DEPTH_LIMIT", "7");
    await expect(changes(`?crawl=${encodeURIComponent(name)}`), { DEPTH_LIMIT: 7 });
    await page.selectOption("#scope", "all");
    await page.locator("#overrides", { hasText: "DEPTH_LIMIT" }).waitFor();
  },

  async "has two themes, and fits a phone"() {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.getByRole("button", { name: "Dark theme" }).click();
    assert.notEqual(await background(), light);
    await page.setViewportSize({ width: 360, height: 700 });
    await expect(() => page.evaluate(() => document.documentElement.scrollWidth), 360);
  },

  async "says when it is disconnected, and recovers"() {
    await context.setOffline(true);
    await expect(texts("#status"), ["Disconnected"]);
    await context.setOffline(false);
    await expect(texts("#status"), ["Live"]);
  },

  async "broke no rule, under a policy that is in force"() {
    assert.deepEqual(faults, []);
    await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<p>")));
    await expect(() => faults, ["CSP: require-trusted-types-for"]);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
  }
} finally {
  await browser.close();
}
