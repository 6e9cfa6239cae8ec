// Command custom is spidergate with one more middleware, which keeps a crawl on a shop's catalog.
package main

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/cli"
	"github.com/spidergate/spidergate/policy"
)

func main() { cli.Main(definition) }

var skippedLinks = policy.List("CATALOG_SKIP", "The texts of links not to follow.", policy.ParseString)

var definition = policy.Definition{
	Name:     "catalog",
	Priority: 543,
	Settings: []policy.AnySetting{skippedLinks},
	New:      newCatalog,
}

type catalog struct {
	skip  []string
	stats *policy.Stats
}

func newCatalog(c *policy.Crawler) (policy.Middleware, error) {
	m := &catalog{stats: c.Stats}
	for _, text := range skippedLinks.Get(c) {
		m.skip = append(m.skip, strings.ToLower(text))
	}
	if len(m.skip) == 0 {
		return nil, policy.ErrNotConfigured
	}
	c.OnOpened(func() { c.Stats.Counter("catalog/opened").Inc(nil) })
	c.OnClosed(func(reason string) { c.Log.Info("catalog closed: " + reason) })
	return m, nil
}

func (m *catalog) ProcessStartRequest(req *policy.Request) error {
	req.Header().Set("Accept-Language", "en")
	return nil
}

var errCaptcha = errors.New("the page is a captcha")

func (m *catalog) ProcessSpiderInput(resp *policy.Response) error {
	if !resp.IsHTML() {
		return nil
	}
	body, err := resp.Body()
	if bytes.Contains(body, []byte(`id="captcha"`)) {
		return errCaptcha
	}
	return err
}

func (m *catalog) ProcessSpiderOutput(resp *policy.Response, result *policy.Result) error {
	result.Filter(func(link *policy.Request) *policy.Verdict {
		if !slices.Contains(m.skip, strings.ToLower(link.Text())) {
			return nil
		}
		m.stats.Counter("catalog/skipped").Inc(link)
		return policy.Drop("the link says %s", link.Text())
	})
	result.Items = append(result.Items, map[string]any{"url": resp.Request.URL.String(), "links": len(result.Requests)})
	return nil
}

func (m *catalog) ProcessSpiderException(resp *policy.Response, failure error) (*policy.Result, error) {
	if !errors.Is(failure, errCaptcha) {
		return nil, nil
	}
	m.stats.Counter("catalog/captchas").Inc(resp.Request)
	item := map[string]any{"url": resp.Request.URL.String(), "captcha": true}
	return &policy.Result{Items: []policy.Item{item}}, nil
}
