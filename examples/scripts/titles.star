def process_spider_output(response, result):
    title = response.css("title::text").get()
    if title:
        result.append({"url": response.url, "title": title.strip()})
    return result
