package check

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
)

// A download is a response that is no page, to a request with that header.
type download struct {
	header http.Header
	status int
	cut    bool
}

func (d download) RoundTrip(*http.Request) (*http.Response, error) {
	body, length := io.Reader(strings.NewReader(strings.Repeat("x", 10_000))), int64(10_000)
	if d.cut {
		body, length = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF)), 20_000
	}
	return &http.Response{StatusCode: d.status, Body: io.NopCloser(body), ContentLength: length,
		Header: http.Header{"Content-Type": {"application/zip"}, "Content-Length": {fmt.Sprint(length)}}}, nil
}

func TestResponsesThatAreNotWhole(t *testing.T) {
	ranged, cached := http.Header{"Range": {"bytes=2-"}}, http.Header{"If-None-Match": {`"a"`}}
	for name, c := range map[string]struct {
		downloads []download
		want      string
	}{
		"beside a whole one": {[]download{{ranged, 206, false}, {ranged, 416, false}, {nil, 200, false}, {cached, 304, false}}, "fetched 200 false;"},
		"a part alone":       {[]download{{ranged, 206, false}}, "fetched 206 true;"},
		"a 304 alone":        {[]download{{cached, 304, false}}, "fetched 304 true;"},
		"cut short":          {[]download{{nil, 200, true}}, "failed 200 true;"},
	} {
		for _, file := range []string{"r.warc", "r.warc.gz", "r.har"} {
			t.Run(name+"/"+file, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), file)
				recorder := must(traffic.NewRecorder(path, traffic.RecordOptions{}))
				for _, d := range c.downloads {
					req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, site+"/a.zip", nil))
					req.Header = d.header
					resp := must(recorder.Wrap(d).RoundTrip(req))
					_, _ = io.Copy(io.Discard, resp.Body) // some are meant to fail
					resp.Body.Close()
				}
				must(0, recorder.Close())
				var got string
				for _, row := range judge(t, policy.Config{}, path).Rows {
					got += fmt.Sprintf("%s %d %t;", row.Outcome, row.Status, row.Reason != "")
				}
				if got != c.want {
					t.Errorf("outcome, status and whether there is a reason: got %q, want %q", got, c.want)
				}
			})
		}
	}
}
