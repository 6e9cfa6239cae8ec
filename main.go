// Command spidergate is a forward proxy that gives any crawler Scrapy's spider middlewares, and
// enforces them.
package main

import "github.com/spidergate/spidergate/cli"

func main() { cli.Main() }
