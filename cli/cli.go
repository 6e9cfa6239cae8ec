// Package cli is spidergate's command line: commands, flags, the config file, wiring and shutdown.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/internal/clientenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
)

// Main runs spidergate with the given middlewares beside the built-in ones, and exits.
func Main(middlewares ...policy.Definition) {
	clientenv.Disown()
	err := newRootCommand(slices.Concat(builtin.All(), middlewares)).Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "spidergate:", err)
		os.Exit(2)
	}
}

// An exitStatus ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func newRootCommand(middlewares []policy.Definition) *cobra.Command {
	inv := &invocation{middlewares: middlewares}
	root := &cobra.Command{
		Use:   "spidergate",
		Short: "A proxy that gives any crawler Scrapy's spider middlewares, and enforces them",
		Long: `spidergate is a forward proxy that gives any crawler Scrapy's spider middlewares, and enforces them.

With no command it serves until it is stopped. Flags beat SPIDERGATE_* variables, which beat
the config file. Each setting and each global flag has one: SPIDERGATE_LISTEN, SPIDERGATE_DEPTH_LIMIT.`,
		Example: `  spidergate run -s DEPTH_LIMIT=2 -- wget -r https://example.com/
  spidergate -s ALLOWED_DOMAINS=example.com -s DEPTH_LIMIT=2
  spidergate check -s DEPTH_LIMIT=1 crawl.warc.gz`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          inv.serve,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	inv.addFlags(root)
	inv.recordings.addTo(root)
	root.AddCommand(inv.runCommand(), inv.envCommand(), inv.explainCommand(), inv.checkCommand(), inv.configCommand())
	return root
}

// wantArgs checks the number of a command's arguments. With most below 0 there may be any number.
func wantArgs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("%s takes %s; see %s --help", cmd.Name(), what, cmd.CommandPath())
		}
		return nil
	}
}

// stampedVersion is set by the linker in a release.
var stampedVersion string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && stampedVersion == "" {
		return info.Main.Version
	}
	return stampedVersion
}
