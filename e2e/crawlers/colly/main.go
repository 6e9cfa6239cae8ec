// Command colly crawls from the URL that it is given, with no policy of its own. It takes its proxy
// and its CA from the environment.
package main

import (
	"log"
	"os"

	"github.com/gocolly/colly/v2"
)

func main() {
	collector := colly.NewCollector(colly.ParseHTTPErrorResponse())
	collector.OnHTML("a[href]", func(e *colly.HTMLElement) {
		_ = e.Request.Visit(e.Attr("href")) // a page that fails or was visited ends only its own branch
	})
	if err := collector.Visit(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
