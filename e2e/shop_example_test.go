package e2e

import (
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

var recordShop = flag.Bool("record-shop", false, "record examples/shop.warc.gz again, and rewrite its report")

const shopHome = "https://shop.example/"

// shopSite is the site of examples/shop.warc.gz.
func shopSite(w http.ResponseWriter, r *http.Request) {
	search := "/search?q=tea" + strings.Repeat("&sort=price", 10)
	links, found := map[string][]string{
		shopHome:                           {"/teas/", "/sale", "/gift-cards", search, "https://ads.example/click"},
		shopHome + "teas/":                 {"/", "sencha"},
		shopHome + "teas/sale":             {"sencha"},
		shopHome + "teas/sencha":           {"sencha/reviews"},
		shopHome + "teas/sencha/reviews":   {"reviews/2"},
		shopHome + "teas/sencha/reviews/2": {},
		"https://shop.example" + search:    {"/teas/sencha"},
		"https://ads.example/click":        {},
	}[rig.URLOf(r)]
	switch {
	case r.URL.Path == "/sale":
		http.Redirect(w, r, "/teas/sale", http.StatusFound)
	case r.URL.Path == "/robots.txt":
		_, _ = io.WriteString(w, "User-agent: *\nDisallow: /checkout\n")
	case found:
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, rig.Links(links...))
	default:
		http.NotFound(w, r)
	}
}

func shopFile(name string) string { return filepath.Join(testenv.Root(), "examples", name) }

// TestShopReport regenerates the example with: go test ./e2e -run TestShopReport -record-shop
func TestShopReport(t *testing.T) {
	check := []string{"check", "-c", shopFile("shop.json"), shopFile("shop.warc.gz"), "--expect", shopFile("shop.report.json")}
	if *recordShop {
		site := rig.NewSite(t, http.HandlerFunc(shopSite))
		recorded := cliRun(t, "run", "--record", shopFile("shop.warc.gz"), "--overwrite", "--upstream-ca", site.CAFile,
			"--connect-to", fmt.Sprint("*.example:443=", site.Secure), "--", testenv.Program(t, "wget"), "-r", "-H", "-e", "robots=off", shopHome, shopHome+"robots.txt")
		recorded.want(t, wgetServerError)
		cliRun(t, append(check, "--update")...).want(t, 0)
	}
	cliRun(t, check...).want(t, 0, "matches: 6 fetched, 1 filtered, 3 refused, 1 unreached")
}

func TestShopReplaysForWget(t *testing.T) {
	t.Parallel()
	got := cliRun(t, "run", "-c", shopFile("shop.json"), "--replay", shopFile("shop.warc.gz"), "--", testenv.Program(t, "wget"), "-q", "-r", "-H", shopHome)
	got.want(t, wgetServerError, "6 fetched, 1 filtered, 3 links dropped")
	var saved []string
	if err := fs.WalkDir(os.DirFS(filepath.Join(got.dir, "shop.example")), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			saved = append(saved, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"index.html", "robots.txt", "sale", "teas/index.html", "teas/sencha"}, saved); diff != "" {
		t.Errorf("files saved (-want +got):\n%s", diff)
	}
}
