package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
)

func (inv *invocation) configCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Check the configuration", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(&cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the configuration, with its scripts and CA files, and touch nothing",
		Long: `Check the config file, variables and flags as a start would, with the scripts and CA files that
they name. Nothing is written, bound or dialled. The exit status is 2 if there is a fault.`,
		Example: "  spidergate config check\n  spidergate config check staging.json -s DEPTH_LIMIT=3",
		Args:    wantArgs(0, 1, "one file at most"),
		RunE:    inv.checkConfig,
	})
	return cmd
}

func (inv *invocation) checkConfig(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		inv.configFile = args[0]
	}
	s, err := inv.load(defaultConfig())
	if err != nil {
		return err
	}
	if _, err := s.startLog(cmd.ErrOrStderr()); err != nil {
		return err
	}
	if err := s.checkAuthority(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", cmp.Or(s.file, "no config file; the defaults, variables and flags"))
	return err
}
