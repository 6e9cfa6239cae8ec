package cli

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/internal/clientenv"
	"github.com/spidergate/spidergate/policy"
)

func (inv *invocation) envCommand() *cobra.Command {
	var crawl string
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the variables that lead a shell's programs through the server",
		Long: `Print the proxy and CA variables that lead a shell's programs through the server that has this config.
The files that they name are written to the data folder.`,
		Example: `  eval "$(spidergate env)"
  eval "$(spidergate env --crawl news)"`,
		Args:              wantArgs(0, 0, "no arguments"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			variables, err := inv.serverVariables(crawl)
			if err != nil {
				return err
			}
			for _, v := range slices.Concat(variables...) {
				if _, err := fmt.Fprintln(cmd.OutOrStdout(), clientenv.Export(v)); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&crawl, "crawl", policy.DefaultCrawl, "the `name` of the crawl to join")
	return cmd
}

func (inv *invocation) serverVariables(crawl string) ([][]clientenv.Variable, error) {
	if err := policy.CheckCrawlName(crawl); err != nil {
		return nil, within("--crawl", err)
	}
	s, err := inv.load(defaultConfig())
	if err != nil {
		return nil, err
	}
	gateways := s.gateways()
	g := gateways[max(0, slices.IndexFunc(gateways, func(g gateway) bool { return g.crawl == crawl }))]
	if inv.given["listen"] != nil {
		g = gateways[0]
	}
	proxy, err := urlOfServer(g.key, g.address, "--listen")
	if err != nil {
		return nil, err
	}
	if password := s.Crawls[crawl].Password; password != "" || crawl != cmp.Or(g.crawl, policy.DefaultCrawl) {
		if strings.Contains(crawl, ":") {
			return nil, fmt.Errorf("--crawl %s: a proxy user name cannot hold a colon; rename the crawl", crawl)
		}
		proxy.User = url.UserPassword(crawl, cmp.Or(password, "x")) // Scrapy fails on a name with no password
	}
	authority, err := s.openAuthority()
	if err != nil {
		return nil, err
	}
	return clientVariables(authority, proxy, s.clientsDir(proxy))
}

// clientsDir is the folder for the files of one proxy address and crawl.
func (c *config) clientsDir(proxy *url.URL) string {
	return filepath.Join(c.DataDir, "clients", fmt.Sprintf("%.4x", sha256.Sum256([]byte(proxy.Redacted()))))
}

func clientVariables(authority *certs.Authority, proxy *url.URL, dir string) ([][]clientenv.Variable, error) {
	variables, err := clientenv.Prepare(clientenv.Options{Proxy: proxy, CA: authority.PEM(), CAFile: authority.Path(), Dir: dir})
	return variables, within("writing the clients' files", err)
}
