package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spidergate/spidergate/policy"
)

const maxTopHosts = 100

type crawlSummary struct {
	Name       string    `json:"name"`
	Created    time.Time `json:"created"`
	LastActive time.Time `json:"last_active"`
}

func (a *api) listCrawls(w http.ResponseWriter, r *http.Request) error {
	crawls, err := a.Engine.Crawls(r.Context())
	if err != nil {
		return err
	}
	var summaries []crawlSummary
	for _, c := range crawls {
		summaries = append(summaries, crawlSummary{c.Name, c.Created.UTC(), c.LastActive.UTC()})
	}
	return writeList(w, summaries)
}

func (a *api) deleteCrawl(w http.ResponseWriter, r *http.Request) error {
	if err := a.Engine.DeleteCrawl(r.Context(), pathParam(r, "crawl")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *api) getStats(w http.ResponseWriter, r *http.Request) error {
	stats, err := a.Engine.Stats(r.Context(), pathParam(r, "crawl"))
	if err != nil {
		return err
	}
	return writeJSON(w, stats)
}

func (a *api) listHosts(w http.ResponseWriter, r *http.Request) error {
	switch sort := queryParam(r, "sort"); sort {
	case "", "host":
		return writePage(w, r, maxPageSize, a.Engine.Hosts)
	case "requests":
		return writePage(w, r, maxTopHosts, a.topHosts)
	default:
		return badRequest(`sort: got %.40q, want "host" or "requests"`, sort)
	}
}

func (a *api) topHosts(ctx context.Context, crawl, cursor string, limit int) ([]policy.HostFigures, string, error) {
	if cursor != "" {
		return nil, "", badRequest("cursor: sort=requests has one page only; sort by host to page through all")
	}
	hosts, err := a.Engine.TopHosts(ctx, crawl, limit)
	return hosts, "", err
}

func (a *api) listFrontier(w http.ResponseWriter, r *http.Request) error {
	return writePage(w, r, maxPageSize, a.Engine.Frontier)
}

// writePage answers with one page of a crawl's list, and a link to the next if there is one.
func writePage[T any](w http.ResponseWriter, r *http.Request, most int,
	list func(ctx context.Context, crawl, cursor string, limit int) ([]T, string, error),
) error {
	limit, err := pageSize(r, most)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	items, next, err := list(r.Context(), pathParam(r, "crawl"), query.Get("cursor"), limit)
	if err != nil {
		return err
	}
	if next != "" {
		query.Set("cursor", next)
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, canonicalPath(r), query.Encode()))
	}
	return writeList(w, items)
}

// canonicalPath returns the path of a call on a crawl, with all escaped that a Link header cannot hold.
func canonicalPath(r *http.Request) string {
	return strings.Replace(r.Pattern, "{crawl}", url.PathEscape(pathParam(r, "crawl")), 1)
}

func (a *api) explain(w http.ResponseWriter, r *http.Request) error {
	text := queryParam(r, "url")
	target, err := policy.ParseURL(text)
	if err != nil {
		return badRequest("url: got %.200q, want a URL such as https://example.com/", text)
	}
	explanation, err := a.Engine.Explain(r.Context(), pathParam(r, "crawl"), target)
	if err != nil {
		return err
	}
	return writeJSON(w, explanation)
}
