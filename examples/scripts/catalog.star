"""Keeps a crawl on a shop's catalog."""

SETTINGS = {"CATALOG_SKIP": []}

def from_crawler(crawler):
    self.skip = [text.lower() for text in crawler.settings.getlist("CATALOG_SKIP")]
    if not self.skip:
        return NotConfigured
    crawler.signals.connect(opened, signal = signals.spider_opened)
    crawler.signals.connect(closed, signal = signals.spider_closed)

def opened():
    crawler.stats.inc_value("catalog/opened")

def closed(reason):
    logger.info("catalog closed: %s", reason)

def process_start_requests(start_requests):
    for request in start_requests:
        request.headers["Accept-Language"] = "en"
    return start_requests

def process_spider_input(response):
    if response.css("#captcha"):
        fail("the page is a captcha")

def process_spider_output(response, result):
    links = 0
    for entry in result:
        if not isinstance(entry, Request):
            continue
        if entry.text.lower() in self.skip:
            crawler.stats.inc_value("catalog/skipped")
            entry.drop("the link says " + entry.text)
        else:
            links += 1
    return result + [{"url": response.url, "links": links}]

def process_spider_exception(response, exception):
    if "the page is a captcha" not in exception:
        return None
    crawler.stats.inc_value("catalog/captchas")
    return [{"url": response.url, "captcha": True}]
