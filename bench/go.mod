module github.com/spidergate/spidergate/bench

go 1.26.0

require (
	github.com/elazarl/goproxy v1.9.4
	github.com/hashicorp/golang-lru/v2 v2.0.7
	golang.org/x/net v0.64.0
)

require golang.org/x/text v0.44.0 // indirect
