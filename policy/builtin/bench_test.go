package builtin_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

// BenchmarkPolicies puts real pages through the engine and the disk store, with each policy and with all.
func BenchmarkPolicies(b *testing.B) {
	files, _ := filepath.Glob(filepath.Join(testenv.Shared(b, "pages"), "*.html"))
	robotsTxt := "User-agent: *\nAllow: /admin/ajax\nDisallow: /admin/\nDisallow: /search\nDisallow: /*.json$\n"
	for _, word := range strings.Fields("sort filter print share session reply cart login preview export") {
		robotsTxt += fmt.Sprintf("Disallow: /%s/\nDisallow: /*?%[1]s=\nDisallow: /*/%[1]s$\n", word)
	}
	server := httptest.NewServer(serving(robotsTxt))
	defer server.Close()
	variants := map[string]object{
		"robots": {"ROBOTSTXT_OBEY": true},
		"budget": {"CLOSESPIDER_PAGECOUNT": 1e9, "HOST_PAGECOUNT": 1e9},
		"rules": {"LINK_ALLOW": `^https?://[^/]+/`, "LINK_DENY": `/(login|logout|signup)\b,[?&](sort|replytocom)=,(?i)/print/,/tag/.*/page/\d+`,
			"LINK_DENY_EXTENSIONS": "pdf,zip,jpg,png,mp4,tar.gz", "LINK_OBEY_NOFOLLOW": true},
		"traps": {"TRAPS_ENABLED": true},
	}
	all := object{}
	for _, settings := range variants {
		maps.Copy(all, settings)
	}
	variants["all"], variants["none"] = all, nil
	for _, name := range slices.Sorted(maps.Keys(variants)) {
		b.Run(name, func(b *testing.B) {
			store, err := state.OpenDisk(b.TempDir(), state.Options{CacheURLs: 1_000_000, MaxCrawls: 1, Log: slog.New(slog.DiscardHandler)})
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { store.Close() })
			crawl := policytest.NewWith(b, policy.Config{Middlewares: builtin.All(), Settings: variants[name]},
				policy.Options{Store: store, Transport: server.Client().Transport})
			replies := make([]policy.Reply, len(files))
			for i, file := range files {
				page, err := os.ReadFile(file)
				replies[i] = policy.Reply{Status: http.StatusOK, HTML: true, Header: http.Header{"Content-Type": {"text/html; charset=utf-8"}},
					Body: func() ([]byte, error) { return page, err }}
			}
			for i := 0; b.Loop(); i = (i + 1) % len(files) {
				x := arrive(b.Context(), b, crawl, http.MethodGet, server.URL+"/pages/"+filepath.Base(files[i]))
				if _, err := x.Respond(b.Context(), replies[i]); err != nil || x.Refusal != nil {
					b.Fatal(err, x.Refusal)
				}
				x.Close(0)
			}
		})
	}
}
