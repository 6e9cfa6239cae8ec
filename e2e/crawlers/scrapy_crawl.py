"""Runs the crawls that standard input lists, as JSON, and prints what each one did.

A crawl has a name, a proxy, start URLs and Scrapy settings. All share one process, since starting
Scrapy costs more than a small crawl does.
"""

import json
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any

import scrapy
import scrapy.utils.defer
from scrapy import Request, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler, CrawlerProcess
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.referer import RefererMiddleware

RELS = ("author", "canonical", "copyright", "index", "next", "prev", "search")
LINKS = "//a/@href | //area/@href | //iframe/@src | //link[{}]/@href".format(
    " or ".join(f"@rel='{rel}'" for rel in RELS)
)


class BreadthFirst(BaseScheduler):
    """Hands out one request at a time, in the order found, so that a crawl always goes the same way."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.queue: deque[Request] = deque()
        self.fetched: set[str] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "BreadthFirst":
        return cls(crawler)

    def has_pending_requests(self) -> bool:
        return bool(self.queue)

    def enqueue_request(self, request: Request) -> bool:
        if "redirect_times" in request.meta:  # it keeps its depth, and so its place
            self.queue.appendleft(request)
        else:
            self.queue.append(request)
        return True

    def next_request(self) -> Request | None:
        engine: Any = self.crawler.engine
        while self.queue and not engine._slot.inprogress:
            request = self.queue.popleft()
            if request.url not in self.fetched:
                self.fetched.add(request.url)
                return request
        return None


class OffsiteInChain(BaseSpiderMiddleware):
    """Asks Scrapy's offsite middleware, which is a downloader middleware, at a place in the chain."""

    def get_processed_request(self, request: Request, response: Response | None) -> Request | None:
        offsite = self.crawler.get_downloader_middleware(OffsiteMiddleware)
        assert offsite
        try:
            offsite.process_request(request)
        except IgnoreRequest:
            return None
        return request


class Follower(scrapy.Spider):
    """Follows every link, and notes each download."""

    proxy: str
    dont_filter: bool
    report: dict[str, Any]

    async def start(self) -> AsyncIterator[Request]:
        self.crawler.signals.connect(self.note, signals.response_downloaded)
        for url in self.start_urls:
            yield Request(url, meta={"proxy": self.proxy}, dont_filter=self.dont_filter)

    def parse(self, response: Response) -> Iterator[Request]:
        self.report["parsed"].append(response.url)
        if not isinstance(response, HtmlResponse):
            return
        for href in response.xpath(LINKS).getall():
            if href.startswith("#"):
                continue
            url = response.urljoin(href.strip().partition("#")[0])
            if url.startswith(("http:", "https:")):
                yield Request(url, meta={"proxy": self.proxy, "page": response.url})

    def note(self, response: Response, request: Request) -> None:
        referer = self.crawler.get_spider_middleware(RefererMiddleware)
        page = request.meta.get("page")
        self.report["downloads"][request.url] = {
            "depth": int(response.headers.get("Spidergate-Depth") or request.meta.get("depth", 0)),
            "priority": int(response.headers.get("Spidergate-Priority") or request.priority),
            "redirected": "redirect_times" in request.meta,
            "ceiling": referer.default_policy().referrer(page, request.url) if referer and page else None,
        }

    def closed(self, reason: str) -> None:
        assert self.crawler.stats
        self.report["stats"] = {k: v for k, v in self.crawler.stats.get_stats().items() if isinstance(v, int)}


def main() -> None:
    scrapy.utils.defer._DEFER_DELAY = 0.001  # Scrapy idles for a tenth of a second before each callback
    process = CrawlerProcess(
        {
            "SCHEDULER": BreadthFirst,
            "EXTENSIONS_BASE": {},
            "LOG_LEVEL": "ERROR",
            "RETRY_ENABLED": False,
            "REDIRECT_PRIORITY_ADJUST": 0,
        }
    )
    reports: dict[str, Any] = {}
    for crawl in json.load(sys.stdin):
        name, settings = crawl["name"], crawl["settings"]
        reports[name] = {"downloads": {}, "parsed": []}
        spider = type(
            "Spider", (Follower,), {"name": name, "custom_settings": {**settings, "USER_AGENT": name}}
        )
        process.crawl(
            spider,
            report=reports[name],
            proxy=crawl["proxy"],
            start_urls=crawl["start"],
            # These two are settings in spidergate, and belong to the spider in Scrapy.
            allowed_domains=settings.get("ALLOWED_DOMAINS"),
            dont_filter="START_URLS" in settings,
        )
    process.start()
    json.dump(reports, sys.stdout)


if __name__ == "__main__":
    main()
