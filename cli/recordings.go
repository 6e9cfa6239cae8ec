package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/internal/console"
	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/proxy/upstream"
)

type recordingFlags struct {
	record                 string
	overwrite, keepSecrets bool
	replay                 []string
}

func (f *recordingFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.record, "record", "", "write what origins send to a .warc, .warc.gz or .har `file`")
	flags.BoolVar(&f.overwrite, "overwrite", false, "let --record replace a file")
	flags.BoolVar(&f.keepSecrets, "keep-secrets", false, "let --record keep credentials and cookie values")
	flags.StringArrayVar(&f.replay, "replay", nil, "answer from a WARC or HAR `file`, never from the network; repeatable")
}

// recordings are the files that stand in for the network, or take down what it says.
type recordings struct {
	recordingFlags
	archive *traffic.Archive // nil if nothing is replayed
}

func (f recordingFlags) open(log *slog.Logger) (r *recordings, err error) {
	if f.record == "" && (f.overwrite || f.keepSecrets) {
		return nil, errors.New("--overwrite and --keep-secrets need --record FILE")
	}
	if written, err := os.Stat(f.record); err == nil {
		for _, path := range f.replay {
			if read, err := os.Stat(path); err == nil && os.SameFile(read, written) {
				return nil, fmt.Errorf("--record %s: that file is being replayed; record to another", f.record)
			}
		}
	}
	r = &recordings{recordingFlags: f}
	if f.replay != nil {
		r.archive, err = openArchive(f.replay, log)
	}
	return r, within("--replay", err)
}

func (r *recordings) close() {
	if r.replaying() {
		r.archive.Close()
	}
}

func (r *recordings) replaying() bool { return r.archive != nil }

func (r *recordings) inUse() bool { return r.replaying() || r.record != "" }

// transport returns what is to take the network's place, and a function that completes the recording.
func (r *recordings) transport(network http.RoundTripper, log *slog.Logger) (_ http.RoundTripper, finish func() error, _ error) {
	if r.replaying() {
		network = replay{r.archive}
	}
	if r.record == "" {
		return network, func() error { return nil }, nil
	}
	recorder, err := traffic.NewRecorder(r.record, traffic.RecordOptions{
		Overwrite: r.overwrite, KeepSecrets: r.keepSecrets, Software: "spidergate " + version(), Log: log})
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("--record %s: the file exists; choose another name, or replace it with --overwrite", r.record)
	}
	if err != nil {
		return nil, nil, err
	}
	return recorder.Wrap(network), recorder.Close, nil
}

// replay gives an archive's errors the types that Proxy-Status needs.
type replay struct{ archive *traffic.Archive }

func (r replay) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.archive.RoundTrip(req)
	if _, missed := errors.AsType[*traffic.MissError](err); missed {
		err = &upstream.Error{Type: "destination_not_found", Err: err, Remedy: "record the crawl again, with --record"}
	} else if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		err = &upstream.Error{Type: "http_response_timeout", Err: err}
	}
	return resp, err
}

// openArchive indexes recordings, with a progress bar on a terminal.
func openArchive(paths []string, log *slog.Logger) (*traffic.Archive, error) {
	var bar *progressbar.ProgressBar
	var progress func(path string, done, total int64)
	if console.IsTerminal(os.Stderr) {
		progress = func(path string, done, total int64) {
			if bar == nil && done > 0 && done < total { // a small file is done before it gets here
				bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
					progressbar.OptionSetDescription("indexing "+console.Printable(filepath.Base(path))), progressbar.OptionSetWidth(20),
					progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			if bar != nil {
				if _ = bar.Set64(done); done == total { // a bar that cannot be drawn is no loss
					bar = nil
				}
			}
		}
	}
	archive, err := traffic.Open(paths, progress)
	if bar != nil {
		_ = bar.Clear()
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range archive.Warnings() {
		log.Warn(warning)
	}
	return archive, nil
}

// missed returns an error if the replay has lacked a request.
func (r *recordings) missed() error {
	if !r.replaying() || r.archive.Misses() == 0 {
		return nil
	}
	return fmt.Errorf("requests not in the recording: %d; record the crawl again, with --record", r.archive.Misses())
}
