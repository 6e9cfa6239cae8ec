package traffic

import (
	"strings"
	"testing"
)

func TestResponsesAnswerOnlyTheirConditions(t *testing.T) {
	type step struct {
		header []string
		status int
		body   string
	}
	tail, head := []string{"Range", "bytes=2-"}, []string{"Range", "bytes=0-1"}
	tag, weak, date := []string{"If-None-Match", `"a"`}, []string{"If-None-Match", `W/"a"`}, []string{"If-Modified-Since", "then"}
	const miss = "a Range or validators that this request does not have"
	for name, c := range map[string]struct {
		recorded []step
		asked    [][]string
		want     []string
	}{
		"part first": {[]step{{tail, 206, "cd"}, {nil, 200, "abcd"}},
			[][]string{nil, head, tail, tail, nil}, []string{"200 abcd", "200 abcd", "206 cd", "206 cd", "200 abcd"}},
		"parts alone": {[]step{{tail, 416, ""}, {head, 206, "ab"}},
			[][]string{nil, tag, head, tail}, []string{miss, miss, "206 ab", "416 "}},
		"revalidated": {[]step{{nil, 200, "v1"}, {date, 304, ""}},
			[][]string{nil, nil, date, tag, nil}, []string{"200 v1", "200 v1", "304 ", "200 v1", "200 v1"}},
		"304 alone": {[]step{{tag, 304, ""}}, [][]string{nil, date, weak}, []string{miss, miss, "304 "}},
		"in order": {[]step{{nil, 200, "v1"}, {tag, 304, ""}, {tag, 200, "v2"}, {nil, 200, "v3"}},
			[][]string{nil, tag, tag, nil, nil}, []string{"200 v1", "304 ", "200 v2", "200 v3", "200 v3"}},
		"whole for any": {[]step{{tag, 200, "v1"}, {tail, 200, "v2"}}, [][]string{nil, nil}, []string{"200 v1", "200 v2"}},
		"unasked":       {[]step{{nil, 304, ""}}, [][]string{nil}, []string{"304 "}},
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, path string) {
				const url = "http://a.test/robots.txt" // which must not pass for absent
				r := recorder(t, path)
				for _, s := range c.recorded {
					fetch(r.Wrap(always(answer(s.status, strings.NewReader(s.body)))), get(url, s.header...))
				}
				a := replayOf(t, r)
				for i, header := range c.asked {
					contains(t, fetch(a, get(url, header...)), c.want[i])
				}
			})
		})
	}
}
