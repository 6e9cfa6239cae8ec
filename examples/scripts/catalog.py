"""Keeps a crawl on a shop's catalog: the Scrapy original of catalog.star."""

import logging
from collections.abc import AsyncIterator
from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response, TextResponse

logger = logging.getLogger(__name__)


class CaptchaError(Exception):
    """The site answered with a captcha."""


class CatalogMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self.skip = [text.lower() for text in crawler.settings.getlist("CATALOG_SKIP")]
        if not self.skip or crawler.stats is None:
            raise NotConfigured
        self.stats = crawler.stats
        crawler.signals.connect(self.opened, signal=signals.spider_opened)
        crawler.signals.connect(self.closed, signal=signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def opened(self) -> None:
        self.stats.inc_value("catalog/opened")

    def closed(self, reason: str) -> None:
        logger.info("catalog closed: %s", reason)

    async def process_start(
        self, start: AsyncIterator[object]
    ) -> AsyncIterator[object]:
        async for entry in start:
            if isinstance(entry, Request):
                entry.headers["Accept-Language"] = "en"
            yield entry

    def process_spider_input(self, response: Response) -> None:
        if isinstance(response, TextResponse) and response.css("#captcha"):
            raise CaptchaError

    async def process_spider_output(
        self, response: Response, result: AsyncIterator[object]
    ) -> AsyncIterator[object]:
        links = 0
        async for entry in result:
            if isinstance(entry, Request):
                if entry.meta.get("link_text", "").lower() in self.skip:
                    self.stats.inc_value("catalog/skipped")
                    continue
                links += 1
            yield entry
        yield {"url": response.url, "links": links}

    def process_spider_exception(
        self, response: Response, exception: Exception
    ) -> list[object] | None:
        if not isinstance(exception, CaptchaError):
            return None
        self.stats.inc_value("catalog/captchas")
        return [{"url": response.url, "captcha": True}]
