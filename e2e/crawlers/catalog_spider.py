"""Follows every link from the URL given as `-a url=`, with no errback."""

from collections.abc import AsyncIterator, Iterator

from scrapy import Request, Spider
from scrapy.http import Response, TextResponse
from scrapy.linkextractors import LinkExtractor


class CatalogSpider(Spider):
    name = "catalog"
    url: str

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url)

    def parse(self, response: Response) -> Iterator[Request]:
        if isinstance(response, TextResponse):
            for link in LinkExtractor().extract_links(response):
                yield Request(link.url, meta={"link_text": link.text})
