// Usage: node browse.js CHROMIUM PROXY URL
// Opens every page that links lead to, breadth-first, and prints the protocol of each by URL, as JSON.
import { chromium } from 'playwright-core';

const [executablePath, server, start] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  proxy: { server },
  // Whatever Chromium might want without the proxy finds no address.
  args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
const page = await browser.newPage({ ignoreHTTPSErrors: true });

const urls = new Set([start]);
const protocols = {};
for (const url of urls) {
  await page.goto(url);
  const found = await page.evaluate(() => ({
    links: [...document.links].map((link) => link.href),
    protocol: performance.getEntriesByType('navigation')[0].nextHopProtocol,
  }));
  protocols[url] = found.protocol;
  found.links.forEach((link) => urls.add(link));
}
await browser.close();
console.log(JSON.stringify(protocols));
