package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/internal/console"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
)

// Exit statuses, as shells have them.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignalled = 128
)

type runFlags struct {
	crawl string
	quiet bool
}

func (inv *invocation) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a crawler through a private proxy, and sum up its crawl",
		Long: `Run a command with every proxy and CA variable set for a private proxy, and sum up its crawl.

The proxy has free ports and a fresh crawl, so it works beside a server. The config's listeners,
Redis, passwords and token are ignored. The exit status is the command's; if that is 0 and a
replay lacked a request, it is 1.`,
		Example: `  spidergate run -s DEPTH_LIMIT=2 -- wget -r https://example.com/
  spidergate run --record crawl.warc.gz -- scrapy crawl news
  spidergate run --replay crawl.warc.gz -- scrapy crawl news`,
		Args: wantArgs(1, -1, "a command"),
		RunE: func(cmd *cobra.Command, args []string) error { return inv.run(cmd, args, flags) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetInterspersed(false) // the flags after the command's name are its own
	cmd.Flags().StringVar(&flags.crawl, "crawl", "", "take the settings of the config's crawl of this `name`")
	cmd.Flags().BoolVarP(&flags.quiet, "quiet", "q", false, "show no link, progress or summary")
	inv.recordings.addTo(cmd)
	return cmd
}

// loadPrivate loads a config less what makes it a server's, unless flags give that.
func (inv *invocation) loadPrivate(base *config, crawl string) (*setup, error) {
	base.Log.Level = "warn" // the summary tells of blocks
	s, err := inv.loadWith(base, func(c *config) {
		c.Listen, c.Admin.Listen, c.Admin.Token = "127.0.0.1:0", "127.0.0.1:0", rand.Text()
		c.ClientNetworks, c.State.RedisURL, c.mainCrawl = nil, "", crawl
		for name, configured := range c.Crawls {
			c.Crawls[name] = crawlConfig{Settings: configured.Settings}
		}
	})
	if err != nil || crawl == "" {
		return s, err
	}
	if _, ok := s.Crawls[crawl]; !ok && crawl != policy.DefaultCrawl {
		s.warnings = append(s.warnings, fmt.Sprintf("--crawl: the config has no crawl %q, so the general settings hold", crawl))
	}
	return s, within("--crawl", policy.CheckCrawlName(crawl))
}

func (inv *invocation) run(cmd *cobra.Command, args []string, flags runFlags) error {
	stderr := cmd.ErrOrStderr()
	s, err := inv.loadPrivate(defaultConfig(), flags.crawl)
	if err != nil {
		return err
	}
	log, err := s.startLog(stderr)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return cannotRun(stderr, err)
	}
	recordings, err := inv.recordings.open(log)
	if err != nil {
		return err
	}
	defer recordings.close()

	signals := make(chan os.Signal, 16)
	console.NotifyForChild(signals)
	dir, err := os.MkdirTemp("", "spidergate-run-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	paceCollector()
	svc, err := startService(cmd.Context(), s, log, s.privateStore(dir), recordings)
	if err != nil {
		return err
	}
	seen := new(tally)
	svc.engine.Observe(seen.add)
	child, err := svc.newChild(args, dir)
	if err != nil {
		return errors.Join(err, svc.stop())
	}

	hideStatus := func() {}
	if !flags.quiet {
		fmt.Fprintf(stderr, "spidergate: dashboard at %s\n", svc.dashboardLink())
		hideStatus = console.ShowStatus(os.Stderr, seen.status)
	}
	status, runErr := svc.supervise(child, signals)
	hideStatus()
	stopErr := svc.stop()
	if runErr != nil {
		return cannotRun(stderr, runErr)
	}
	seen.report(stderr, args[0], flags.quiet)
	if err := errors.Join(stopErr, recordings.missed()); err != nil {
		fmt.Fprintln(stderr, "spidergate:", err)
		status = max(status, 1)
	}
	return exitStatus(status)
}

func (s *setup) privateStore(dir string) storeOpener {
	if s.State.RedisURL != "" {
		return s.openStore
	}
	return func(_ context.Context, o state.Options) (state.Store, error) {
		return state.OpenDisk(filepath.Join(dir, "state"), o)
	}
}

func (svc *service) newChild(args []string, dir string) (*exec.Cmd, error) {
	variables, err := clientVariables(svc.authority, urlOf(svc.addresses[0]), dir)
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr, child.Env = os.Stdin, os.Stdout, os.Stderr, os.Environ()
	for _, v := range slices.Concat(variables...) {
		child.Env = append(child.Env, v.Name+"="+v.Value)
	}
	return child, err
}

// supervise runs the child to its end, and returns its status. It fails only if the child cannot start.
func (svc *service) supervise(child *exec.Cmd, signals <-chan os.Signal) (status int, err error) {
	if len(signals) > 0 {
		return statusSignalled + int((<-signals).(syscall.Signal)), nil
	}
	if err := child.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case received := <-signals:
			if !console.ChildHasIt(received) {
				_ = child.Process.Signal(received) // it may have just ended
			}
		case err := <-svc.failed:
			svc.onStop(func() error { return err })
		case <-ended:
			if wait, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				return statusSignalled + int(wait.Signal()), nil
			}
			return child.ProcessState.ExitCode(), nil
		}
	}
}

func cannotRun(stderr io.Writer, err error) error {
	fmt.Fprintln(stderr, "spidergate:", err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitStatus(statusNotFound)
	}
	return exitStatus(statusCannotRun)
}
