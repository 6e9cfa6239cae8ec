package report

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/spidergate/spidergate/internal/console"
)

// verdict is the part of a row that is compared. A reason quotes settings, and a parent is one of
// several, so either can change while the crawl stays the same.
func (r *Row) verdict() Row {
	return Row{Outcome: r.Outcome, BlockedBy: r.BlockedBy, Unenforced: r.Unenforced, Status: r.Status,
		Depth: r.Depth, Priority: r.Priority, Referer: string([]rune(r.Referer))} // bad UTF-8 as JSON has it
}

// request names the row, as in "POST https://example.com/ (crawl news)".
func (r *Row) request() string {
	name := r.URL
	if r.Method != http.MethodGet {
		name = r.Method + " " + name
	}
	if r.Crawl != "" {
		name += " (crawl " + r.Crawl + ")"
	}
	return console.Printable(name)
}

func (r *Row) describe() string {
	text := string(r.Outcome)
	add := func(present bool, format string, value any) {
		if present {
			text += fmt.Sprintf(format, value)
		}
	}
	add(r.BlockedBy != "", " by %s", r.BlockedBy)
	add(r.Unenforced, " %s", "(not enforced)")
	add(r.Status != 0, ", status %d", r.Status)
	add(true, ", depth %d", r.Depth)
	add(r.Priority != 0, ", priority %d", r.Priority)
	add(r.Referer != "", ", Referer %s", r.Referer)
	add(r.Reason != "", ": %s", r.Reason)
	return console.Printable(text)
}

// A Change is a request, or the summary, on which two reports differ.
type Change struct {
	Subject   string
	Want, Got string
}

// Diff returns the changes from want to got.
func Diff(want, got *Report) (changes []Change) {
	for before, after := want.Rows, got.Rows; len(before)+len(after) > 0; {
		var next *Row
		if len(after) == 0 || len(before) > 0 && compareRequests(before[0], after[0]) < 0 {
			next = before[0]
		} else {
			next = after[0]
		}
		was, is := take(&before, next), take(&after, next)
		if !slices.EqualFunc(was, is, func(a, b *Row) bool { return a.verdict() == b.verdict() }) {
			changes = append(changes, Change{next.request(), describeAll(was), describeAll(is)})
		}
	}
	was, _ := json.Marshal(want.Summary, encoding) // counts cannot fail
	is, _ := json.Marshal(got.Summary, encoding)
	if changes == nil && !slices.Equal(was, is) {
		changes = []Change{{"summary", console.Printable(string(was)), string(is)}}
	}
	return changes
}

// take removes the leading rows that are for the same request as like.
func take(rows *[]*Row, like *Row) (taken []*Row) {
	n := 0
	for n < len(*rows) && compareRequests((*rows)[n], like) == 0 {
		n++
	}
	taken, *rows = (*rows)[:n], (*rows)[n:]
	return taken
}

func describeAll(rows []*Row) string {
	if len(rows) == 0 {
		return "not in the report"
	}
	var each []string
	for _, row := range rows {
		each = append(each, row.describe())
	}
	return strings.Join(each, "; then ")
}

func (c Change) detail() string { return "  - " + c.Want + "\n  + " + c.Got + "\n" }

// WriteChanges prints what was expected and what was found, as a diff would.
func WriteChanges(w io.Writer, changes []Change) error {
	for _, c := range changes {
		if _, err := fmt.Fprintf(w, "%s\n%s", c.Subject, c.detail()); err != nil {
			return err
		}
	}
	return nil
}
