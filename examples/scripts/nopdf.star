def process_spider_output(response, result):
    return [r for r in result if not (isinstance(r, Request) and r.url.endswith(".pdf"))]
