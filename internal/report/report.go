// Package report describes what became of a crawl's URLs: as a summary, a table, JSON or JUnit XML,
// and as the difference between two reports.
package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const formatVersion = 1

// An Outcome is what became of a URL.
type Outcome string

// The first five are the engine's.
const (
	Fetched   Outcome = "fetched"
	Filtered  Outcome = "filtered"
	Refused   Outcome = "refused"
	Moved     Outcome = "moved"
	Failed    Outcome = "failed"
	Unreached Outcome = "unreached" // recorded, but only blocked pages lead to it
	Dropped   Outcome = "dropped"   // a link that is taken out of its page
	Missing   Outcome = "missing"   // an allowed link that the recording lacks
)

var outcomes = []Outcome{Fetched, Filtered, Refused, Moved, Failed, Unreached, Dropped, Missing}

// A Row is one request, or one link that was not requested.
type Row struct {
	Crawl     string  `json:"crawl,omitzero"` // empty for the default one
	Method    string  `json:"method"`
	URL       string  `json:"url"`
	Outcome   Outcome `json:"outcome"`
	BlockedBy string  `json:"blocked_by,omitzero"`
	// Unenforced marks a block that ENFORCE turned off.
	Unenforced bool `json:"unenforced,omitzero"`
	position   int32
	Status     int    `json:"status,omitzero"`
	Depth      int    `json:"depth"`
	Priority   int    `json:"priority,omitzero"`
	Referer    string `json:"referer,omitzero"`
	Parent     string `json:"parent,omitzero"`
	Reason     string `json:"reason,omitzero"`
}

func compareRequests(a, b *Row) int {
	if order := cmp.Or(strings.Compare(a.Crawl, b.Crawl), strings.Compare(a.URL, b.URL)); order != 0 {
		return order
	}
	return strings.Compare(a.Method, b.Method)
}

// sortRows is a stable sort. On a million rows, that of package slices takes several times as long.
func sortRows(rows []*Row, compare func(a, b *Row) int) {
	for i, row := range rows {
		row.position = int32(i)
	}
	slices.SortFunc(rows, func(a, b *Row) int { return cmp.Or(compare(a, b), cmp.Compare(a.position, b.position)) })
}

// A Report is the rows of a check, by crawl, URL and method.
type Report struct {
	Format  int     `json:"format"`
	Summary Summary `json:"summary"`
	Rows    []*Row  `json:"urls"`
}

// New sorts rows into a report. Repeats of a request stay in order, and those that are alike count once.
func New(rows []*Row) *Report {
	sortRows(rows, compareRequests)
	r := &Report{Format: formatVersion}
	r.Rows = slices.CompactFunc(rows, func(a, b *Row) bool { return compareRequests(a, b) == 0 && a.verdict() == b.verdict() })
	for _, row := range r.Rows {
		r.Summary.Add(row)
	}
	return r
}

var encoding = json.JoinOptions(json.Deterministic(true), jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true),
	jsontext.AllowInvalidUTF8(true))

// WriteJSON gives each row a line of its own, so that a committed report has short diffs.
func (r *Report) WriteJSON(w io.Writer) error {
	var text bytes.Buffer
	fmt.Fprintf(&text, "{\n  \"format\": %d,\n  \"summary\": ", r.Format)
	if err := json.MarshalWrite(&text, r.Summary, encoding); err != nil {
		return err
	}
	text.WriteString(",\n  \"urls\": [")
	for i, row := range r.Rows {
		if i > 0 {
			text.WriteString(",")
		}
		text.WriteString("\n    ")
		if err := json.MarshalWrite(&text, row, encoding); err != nil {
			return err
		}
		if _, err := text.WriteTo(w); err != nil {
			return err
		}
	}
	text.WriteString("\n  ]\n}\n")
	_, err := text.WriteTo(w)
	return err
}

// Parse reads what WriteJSON wrote.
func Parse(text []byte) (*Report, error) {
	var version struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(text, &version); err != nil {
		return nil, err
	}
	if version.Format == 0 {
		return nil, errors.New(`not a report: it has no "format"`)
	}
	if version.Format != formatVersion {
		return nil, fmt.Errorf("the report has format %d, and this spidergate reads format %d", version.Format, formatVersion)
	}
	r := new(Report)
	if err := json.Unmarshal(text, r, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	for i, row := range r.Rows {
		if row == nil || row.URL == "" || !slices.Contains(outcomes, row.Outcome) {
			return nil, fmt.Errorf("urls[%d] needs a url, and an outcome that is one of %v", i, outcomes)
		}
	}
	sortRows(r.Rows, compareRequests)
	return r, nil
}
