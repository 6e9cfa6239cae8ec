package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func get(url string, outcome Outcome, status int) *Row {
	return &Row{Method: "GET", URL: url, Outcome: outcome, Status: status}
}

func TestDiff(t *testing.T) {
	const fetched, absent = "fetched, status 200, depth 0", "not in the report"
	reworded, retried := get("a", Fetched, 200), get("a", Filtered, 503)
	reworded.Reason, reworded.Parent = "other words", "another page"
	for _, tt := range []struct {
		name string
		got  []*Row
		want []Change
	}{
		{"the same, in another order and with repeats", []*Row{get("c", Fetched, 200), reworded, get("c", Fetched, 200)}, nil},
		{"one gone and one new", []*Row{get("a", Fetched, 200), get("b", Fetched, 200)}, []Change{{"b", absent, fetched}, {"c", fetched, absent}}},
		{"a retry", []*Row{retried, get("c", Fetched, 200), get("a", Fetched, 200)}, []Change{{"a", fetched, "filtered, status 503, depth 0; then " + fetched}}},
		{"nothing", nil, []Change{{"a", fetched, absent}, {"c", fetched, absent}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, Diff(New([]*Row{get("a", Fetched, 200), get("c", Fetched, 200)}), New(tt.got))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTextFromOutsideStaysText(t *testing.T) {
	const hostile = "\x1b[2J\n</testcase>\"\xff"
	for name, rows := range map[string][]*Row{"empty": nil,
		"hostile": {{Crawl: "<a>", Method: "\x1b", URL: "https://a.test/?<&>", Outcome: Refused, Reason: hostile, Referer: hostile}}} {
		t.Run(name, func(t *testing.T) {
			r := New(rows)
			var table, junit, saved bytes.Buffer
			if err := errors.Join(r.WriteTable(&table), WriteChanges(&table, Diff(New(nil), r)), r.WriteJUnit(&junit, nil), r.WriteJSON(&saved)); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(table.String(), "\x1b") {
				t.Errorf("got an escape in %q", table.String())
			}
			var parsed struct {
				Cases []struct{} `xml:"testsuite>testcase"`
			}
			if err := xml.Unmarshal(junit.Bytes(), &parsed); err != nil || len(parsed.Cases) != len(rows) {
				t.Errorf("got %v and %s, want %d cases", err, &junit, len(rows))
			}
			read, err := Parse(saved.Bytes())
			if err != nil {
				t.Fatal(err)
			}
			if changes := Diff(read, r); changes != nil {
				t.Errorf("against its own JSON: got %q, want no change", changes)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{"settings": {}}`:                                         "not a report",
		`{"format": 2, "new": true}`:                               "has format 2",
		`{"format": 1, "urls": [null]}`:                            "urls[0] needs",
		`{"format": 1, "urls": [{"url": "a", "outcome": "fine"}]}`: "urls[0] needs",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSummary(t *testing.T) {
	var s Summary
	for _, row := range []*Row{{Outcome: Fetched}, {Outcome: Fetched, Depth: 2}, {Outcome: Fetched, Depth: 2},
		{Outcome: Dropped, BlockedBy: "offsite", Unenforced: true}, {Outcome: Refused, BlockedBy: "offsite", Depth: 9}} {
		s.Add(row)
	}
	want := `3 fetched, 1 refused, 1 link dropped

Blocked by rule
  offsite  1 refused, 1 link dropped
  ENFORCE is false, so 1 of these were only counted

Fetched by depth
  0  1  ###############
  1  0  ` + `
  2  2  ##############################
`
	var got strings.Builder
	if err := s.Write(&got); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &got, want)
	}
}
