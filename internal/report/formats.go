package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// WriteTable prints the rows by depth, and then the summary.
func (r *Report) WriteTable(w io.Writer) error {
	const longestRequest = 100
	rows, ruleWidth := slices.Clone(r.Rows), len("RULE")
	sortRows(rows, func(a, b *Row) int { return cmp.Or(strings.Compare(a.Crawl, b.Crawl), cmp.Compare(a.Depth, b.Depth)) })
	for rule := range r.Summary.Rules {
		ruleWidth = max(ruleWidth, len(rule))
	}
	const layout = "%-9s  %-*s  %5s  %6s  %s\n"
	fmt.Fprintf(w, layout, "OUTCOME", ruleWidth, "RULE", "DEPTH", "STATUS", "URL")
	for _, row := range rows {
		request, status := row.request(), "-"
		if len(request) > longestRequest {
			request = fmt.Sprintf("%.*s... (%d characters)", longestRequest-40, request, len(row.URL))
		}
		if row.Status != 0 {
			status = strconv.Itoa(row.Status)
		}
		fmt.Fprintf(w, layout, row.Outcome, ruleWidth, cmp.Or(row.BlockedBy, "-"), strconv.Itoa(row.Depth), status, request)
	}
	fmt.Fprintln(w)
	return r.Summary.Write(w)
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit makes each request a test case. A change fails; of the rest, what is not fetched is skipped.
func (r *Report) WriteJUnit(w io.Writer, changes []Change) error {
	const class = "spidergate.check"
	suite, changed := junitSuite{Name: "spidergate check", Failures: len(changes)}, map[string]bool{}
	for _, c := range changes {
		changed[c.Subject] = true
		suite.Cases = append(suite.Cases, junitCase{Class: class, Name: c.Subject, Failure: &junitNote{c.Got, c.detail()}})
	}
	for rest := r.Rows; len(rest) > 0; {
		rows := take(&rest, rest[0])
		test := junitCase{Class: class, Name: rows[0].request()}
		if changed[test.Name] {
			continue
		}
		if rows[len(rows)-1].Outcome != Fetched {
			test.Skipped = &junitNote{Message: describeAll(rows)}
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, test)
	}
	suite.Tests = len(suite.Cases)
	fmt.Fprint(w, xml.Header, "<testsuites>\n")
	encoder := xml.NewEncoder(w)
	encoder.Indent("  ", "  ")
	if err := encoder.Encode(suite); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n</testsuites>\n")
	return err
}
