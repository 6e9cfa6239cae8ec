package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/cli/internal/check"
	"github.com/spidergate/spidergate/internal/atomicfile"
	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/internal/textfile"
)

var reportFormats = []string{"table", "json", "junit"}

type checkFlags struct {
	crawl, format, expect string
	update                bool
}

func (inv *invocation) checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Report what the policy would do to recorded traffic",
		Long: `Put WARC or HAR files through the policy, with no crawler and no network, and report what would be
fetched, filtered and refused, and by which rule.

The exit status is 1 if the report differs from --expect, and 2 if there is an error.`,
		Example: `  spidergate check -s DEPTH_LIMIT=1 crawl.warc.gz
  spidergate check crawl.warc.gz --expect report.json --update
  spidergate check crawl.warc.gz --expect report.json --format junit > junit.xml`,
		Args: wantArgs(1, -1, "one or more WARC or HAR files"),
		RunE: func(cmd *cobra.Command, args []string) error { return inv.check(cmd, args, flags) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&flags.format, "format", "table", "the report's `form`: table, json or junit")
	cmd.Flags().StringVar(&flags.expect, "expect", "", "compare with the JSON report in this `file`")
	cmd.Flags().BoolVar(&flags.update, "update", false, "rewrite the file of --expect")
	cmd.Flags().StringVar(&flags.crawl, "crawl", "", "judge every request as part of the crawl of this `name`")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(reportFormats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (inv *invocation) check(cmd *cobra.Command, paths []string, flags checkFlags) error {
	if !slices.Contains(reportFormats, flags.format) {
		return fmt.Errorf("--format: got %q, want table, json or junit", flags.format)
	}
	want, err := flags.expected()
	if err != nil {
		return err
	}
	got, err := inv.checkFiles(cmd, paths, flags.crawl)
	if err != nil {
		return err
	}
	var changes []report.Change
	if want != nil {
		changes = report.Diff(want, got)
	}
	if flags.update {
		var text bytes.Buffer
		if err := errors.Join(got.WriteJSON(&text), atomicfile.Write(flags.expect, text.Bytes(), 0o644)); err != nil {
			return within("--update", err)
		}
	}
	if err := flags.print(cmd, got, changes); err != nil || changes == nil || flags.update {
		return err
	}
	return exitStatus(1)
}

// expected returns the report to compare with, if there is one.
func (f checkFlags) expected() (*report.Report, error) {
	if f.expect == "" {
		if f.update {
			return nil, errors.New("--update needs --expect FILE")
		}
		return nil, nil
	}
	text, err := textfile.Read(f.expect)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case f.update && (absent || err == nil && len(text) == 0):
		return nil, nil
	case absent:
		return nil, fmt.Errorf("--expect %s: there is no such file; write it with --update", f.expect)
	case err != nil:
		return nil, within("--expect", err)
	}
	want, err := report.Parse(text)
	if err != nil { // even with --update: it may be the config or a recording, named by mistake
		return nil, fmt.Errorf("--expect %s: %w\nTo write it afresh, delete it and use --update", f.expect, describeJSONError(err, text))
	}
	return want, nil
}

func (inv *invocation) checkFiles(cmd *cobra.Command, paths []string, crawl string) (*report.Report, error) {
	base := defaultConfig()
	base.DataDir = os.DevNull // it is never used, so there need be no home folder
	s, err := inv.loadPrivate(base, crawl)
	if err != nil {
		return nil, err
	}
	log, err := s.startLog(cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	archive, err := openArchive(paths, log)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	o := check.Options{Policy: s.policy, Limits: s.limits, MaxLinks: s.Limits.PageLinks, Crawl: crawl, Log: log}
	if inv.given["items"] != nil { // the config's file is a server's
		items, err := s.openItems()
		if err != nil {
			return nil, err
		}
		defer items.Close()
		o.Items = items
	}
	return check.Run(cmd.Context(), archive, o)
}

// print writes the report, and what --expect made of it. A table gives way to that.
func (f checkFlags) print(cmd *cobra.Command, got *report.Report, changes []report.Change) (err error) {
	out, notes := bufio.NewWriter(cmd.OutOrStdout()), cmd.ErrOrStderr()
	switch {
	case f.format == "json":
		err = got.WriteJSON(out)
	case f.format == "junit" && f.update:
		err = got.WriteJUnit(out, nil)
	case f.format == "junit":
		err = got.WriteJUnit(out, changes)
	case f.expect == "":
		err = got.WriteTable(out)
	default:
		notes = out
	}
	if f.expect != "" {
		err = errors.Join(err, out.Flush(), f.printChanges(notes, got, changes))
	}
	return errors.Join(err, out.Flush())
}

func (f checkFlags) printChanges(w io.Writer, got *report.Report, changes []report.Change) error {
	err := report.WriteChanges(w, changes)
	switch {
	case f.update:
		fmt.Fprintf(w, "%s is written: %s\n", f.expect, got.Summary.Line())
	case changes == nil:
		fmt.Fprintf(w, "%s matches: %s\n", f.expect, got.Summary.Line())
	default:
		fmt.Fprintf(w, "\nDifferences from %s: %d (- expected, + now). If they are meant, run again with --update.\n", f.expect, len(changes))
	}
	return err
}
