package e2e

import (
	"encoding/xml"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestRecordThenReplayUnderRun(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"c.warc", "c.warc.gz", "c.har"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, file := cliSite(t), filepath.Join(t.TempDir(), name)
			config := rig.WriteConfig(t, site.Config())
			run := func(flags string, command ...string) cliResult {
				testenv.Program(t, command[0])
				return cliRun(t, append(append([]string{"run", "-c", config}, strings.Fields(flags)...), command...)...)
			}
			wget := []string{"wget", "-qr", "--header", "Authorization: hunter2", "https://a.test/"}
			run("-s DEPTH_LIMIT=2 --record "+file, wget...).want(t, 0, "4 fetched")
			recorded := cliRead(t, file)
			if strings.Contains(recorded, "hunter2") {
				t.Error("the recording has a credential")
			}

			site.Reset()
			run("--record "+file, wget...).want(t, 2, "--overwrite")
			run("--overwrite --record "+file+" --replay "+file, wget...).want(t, 2, "being replayed")
			run("--overwrite --record "+file+" --listen "+site.Plain.String(), wget...).want(t, 2, "listen")
			if cliRead(t, file) != recorded {
				t.Error("a run that failed to start changed the recording")
			}
			run("-s DEPTH_LIMIT=1 --replay "+file, wget...).want(t, 0, "3 fetched, 1 link dropped")
			run("--replay "+file, "curl", "-si", "https://a.test/2x").want(t, 1, "HTTP/2 502",
				`proxy-status: spidergate; error=destination_not_found; details="GET https://a.test/2x is not in the recording; the nearest recorded URL is https://a.test/2"`,
				"requests not in the recording: 1")
			if hits := site.Hits(); len(hits) > 0 {
				t.Errorf("got requests %v at the site, want none", hits)
			}
			if run("-s DEPTH_LIMIT=1 --keep-secrets --overwrite --record "+file, wget...).want(t, 0); name != "c.warc.gz" && !strings.Contains(cliRead(t, file), "hunter2") {
				t.Error("--keep-secrets kept no credential")
			}
		})
	}
}

func TestRecordingHasTheMiddlewaresRobotsTxt(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, rig.Pages{"https://a.test/robots.txt": "User-agent: *\nDisallow: /no\n", "https://a.test/": rig.Links("/no")})
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first.warc"), filepath.Join(dir, "second.har")
	run := func(flags ...string) cliResult {
		return cliRun(t, slices.Concat([]string{"run", "-c", rig.WriteConfig(t, site.Config()), "-s", "ROBOTSTXT_OBEY=1"}, flags,
			[]string{testenv.Program(t, "curl"), "-s", "https://a.test/", "https://a.test/no"})...)
	}
	const verdicts = "robots  1 refused, 1 link dropped"
	run("--record", first).want(t, 0, verdicts)
	site.Reset()
	run("--replay", first, "--record", second).want(t, 0, verdicts)
	run("--replay", second).want(t, 0, verdicts)
	cliRun(t, "check", "-s", "ROBOTSTXT_OBEY=1", second).want(t, 0, "1 fetched, 1 link dropped")

	// A miss that was recorded as a dead link would pass in every later replay.
	run("--replay", first, "--record", second, "--overwrite", "-s", "ROBOTSTXT_OBEY=0").want(t, 1, "not in the recording: 1")
	run("--replay", second, "-s", "ROBOTSTXT_OBEY=0").want(t, 1, "not in the recording: 1")
	if hits := site.Hits(); len(hits) > 0 {
		t.Errorf("got requests %v at the site, want none", hits)
	}
}

func TestServerRecordsAndReplays(t *testing.T) {
	t.Parallel()
	site, dir := cliSite(t), t.TempDir()
	serve := func(flags ...string) *rig.Proxy {
		return rig.Serve(t, rig.Command(t, append(flags, "-c", rig.WriteConfig(t, site.Config()))...))
	}
	files := map[string]string{"https://a.test/": filepath.Join(dir, "a.har"), "https://b.test/": filepath.Join(dir, "b.warc.gz")}
	var replay []string
	for url, file := range files {
		recording := serve("--record", file)
		client := recording.Client("")
		rig.Get(t, client, url)
		client.CloseIdleConnections()
		recording.Stop(syscall.SIGTERM)
		replay = append(replay, "--replay", file)
	}
	site.Reset()
	client := serve(replay...).Client("")
	for url, want := range map[string]int{"https://a.test/": http.StatusOK, "https://b.test/": http.StatusOK,
		"https://a.test/1": http.StatusBadGateway, "https://a.test/robots.txt": http.StatusNotFound} {
		if got := rig.Get(t, client, url).StatusCode; got != want {
			t.Errorf("%s: got %d, want %d", url, got, want)
		}
	}
	if hits := site.Hits(); len(hits) > 0 {
		t.Errorf("got requests %v at the site, want none", hits)
	}
}

func TestCheckAgainstAnExpectedReport(t *testing.T) {
	t.Parallel()
	expected := filepath.Join(t.TempDir(), "report.json")
	check := func(flags ...string) cliResult {
		return cliRun(t, append([]string{"check", "-c", shopFile("shop.json"), shopFile("shop.warc.gz")}, flags...)...)
	}
	check("--expect", expected).want(t, 2, "write it with --update")
	check("--update").want(t, 2, "--update needs --expect")
	check("--format", "yaml").want(t, 2, "want table, json or junit")
	check("--expect", shopFile("shop.json")).want(t, 2, "not a report")
	check(shopFile("shop.report.json")).want(t, 2, "shop.report.json")

	written := check("--expect", expected, "--update", "--format", "json").want(t, 0)
	if saved := cliRead(t, expected); saved != written.stdout || saved != cliRead(t, shopFile("shop.report.json")) {
		t.Errorf("got the report\n%s\nwant the example's, and the same on stdout", saved)
	}
	if left, _ := os.ReadDir(written.dir); len(left) > 0 {
		t.Errorf("got %v in the home folder, want nothing", left)
	}
	check("--expect", expected, "-s", "ALLOWED_DOMAINS=shop.example,unused.example").want(t, 0, "matches")
	check("--expect", expected, "-s", "ENFORCE=false").want(t, 1, "(not enforced)")
	check("--expect", expected, "-s", "DEPTH_LIMIT=1").want(t, 1,
		"https://shop.example/teas/sencha\n  - fetched, status 200, depth 2, Referer https://shop.example/teas/\n  + refused by depth, status 403, depth 2: ")

	var junit struct {
		Cases []struct{} `xml:"testsuite>testcase"`
	}
	output := check("--expect", expected, "-s", "DEPTH_LIMIT=1", "--format", "junit").want(t, 1).stdout
	if err := xml.Unmarshal([]byte(output), &junit); err != nil || len(junit.Cases) != 11 || strings.Count(output, "<failure") != 2 {
		t.Errorf("got %v and\n%s\nwant 11 cases, of which 2 fail", err, output)
	}
	check("--expect", expected, "-s", "DEPTH_LIMIT=1", "--update").want(t, 0, "is written")
	check("--expect", expected, "-s", "DEPTH_LIMIT=1").want(t, 0)
}

func TestCheckJudgesWgetsOwnWARC(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, http.HandlerFunc(shopSite))
	got := cliRun(t, "run", "--upstream-ca", site.CAFile, "--connect-to", "*.example:443="+site.Secure.String(), "--",
		testenv.Program(t, "wget"), "-qrH", "--warc-file", "shop", shopHome).want(t, wgetServerError)
	cliRun(t, "check", "-c", shopFile("shop.json"), filepath.Join(got.dir, "shop.warc.gz")).want(t, 0,
		"refused    depth          3     403  https://shop.example/teas/sencha/reviews\n",
		"unreached  depth          4       -  https://shop.example/teas/sencha/reviews/2\n",
		"fetched    -              1     200  https://shop.example/teas/sale\n")
}

func TestAReplayKeepsToNoDelay(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "c.warc")
	crawl := []string{testenv.Program(t, "curl"), "-sf", "--max-time", "20", "https://a.test/", "https://a.test/1"}
	cliRun(t, slices.Concat([]string{"run", "-c", rig.WriteConfig(t, cliSite(t).Config()), "--record", file}, crawl)...).want(t, 0, "2 fetched")
	cliRun(t, slices.Concat([]string{"run", "-s", "DOWNLOAD_DELAY=3600", "--replay", file}, crawl)...).want(t, 0, "2 fetched")
}
