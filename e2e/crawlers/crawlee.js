// Usage: node crawlee.js PROXY URL
// Crawls with Crawlee, which is given no policy of its own.
import { CheerioCrawler, Configuration, LogLevel, ProxyConfiguration, log } from '@crawlee/cheerio';

const [proxy, start] = process.argv.slice(2);
log.setLevel(LogLevel.ERROR);

const crawler = new CheerioCrawler(
  {
    proxyConfiguration: new ProxyConfiguration({ proxyUrls: [proxy] }),
    minConcurrency: 4, // or a busy machine would slow it to one request at a time
    maxRequestRetries: 0,
    requestHandler: ({ enqueueLinks }) => enqueueLinks({ strategy: 'all' }),
  },
  new Configuration({ persistStorage: false }),
);
await crawler.run([start]);
