package e2e

import (
	"regexp"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestDashboardInChromium(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, rig.Pages{
		"http://a.test/":    rig.Links("/one", "/gone", "http://other.test/"),
		"http://a.test/one": rig.Links("/two"),
	})
	p := rig.Start(t, site.Config(), rig.Settings(rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}, "DEPTH_LIMIT": 1}))
	link := p.Await(regexp.MustCompile(`Dashboard +(\S+)`))[1]
	if output, err := rig.Node(t, "dashboard.mjs", testenv.Program(t, "chromium"), link, p.URL).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
