package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/internal/console"
	"github.com/spidergate/spidergate/internal/textfile"
	"github.com/spidergate/spidergate/policy"
)

func (inv *invocation) explainCommand() *cobra.Command {
	var crawl string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Ask the running server why a URL is fetched or not",
		Long: `Ask the server that has this config what would become of a URL: each middleware's verdict, and
the path of pages that led to it. Asking changes nothing.`,
		Example:           "  spidergate explain https://example.com/archive/2019\n  spidergate explain --crawl news --json https://example.com/",
		Args:              wantArgs(1, 1, "one URL"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := policy.ParseURL(args[0]); err != nil {
				return fmt.Errorf("got %.200q, want a URL such as https://example.com/", args[0])
			}
			s, err := inv.load(defaultConfig())
			if err != nil {
				return err
			}
			answer, err := s.askServer(cmd.Context(), "/v1/crawls/"+url.PathEscape(crawl)+"/explain?url="+url.QueryEscape(args[0]))
			if err != nil {
				return err
			}
			if asJSON {
				_, err = cmd.OutOrStdout().Write(answer)
				return err
			}
			return writeExplanation(cmd.OutOrStdout(), answer)
		},
	}
	cmd.Flags().StringVar(&crawl, "crawl", policy.DefaultCrawl, "the `name` of the crawl to ask about")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the API's answer as it is")
	return cmd
}

// askServer makes a GET to the admin API of the server that has this config.
func (s *setup) askServer(ctx context.Context, path string) ([]byte, error) {
	const patience, longestAnswer = 30 * time.Second, 64 << 20
	server, err := urlOfServer("admin.listen", s.Admin.Listen, "--admin-listen")
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.String()+path, nil)
	if err != nil {
		return nil, err
	}
	saved, _ := textfile.Read(s.tokenFile()) // without it, the server's refusal tells the remedy
	req.Header.Set("Authorization", "Bearer "+cmp.Or(s.Admin.Token, strings.TrimSpace(string(saved))))
	direct := &http.Client{Transport: &http.Transport{}, Timeout: patience} // whatever `spidergate env` has set
	resp, err := direct.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no spidergate answers at %s; start one, or give its --config or --admin-listen: %w", server, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, longestAnswer))
	if err != nil || resp.StatusCode == http.StatusOK {
		return answer, err
	}
	if resp.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%s wants another token; give the server's --config, --data-dir or --admin-token", server)
	}
	var problem struct{ Detail string }
	_ = json.Unmarshal(answer, &problem) // whatever else has the port is known by its status
	return nil, fmt.Errorf("%s: %s", server, console.Printable(cmp.Or(problem.Detail, resp.Status)))
}

func writeExplanation(out io.Writer, answer []byte) error {
	var ex struct {
		policy.Explanation
		Kind string `json:"kind"`
	}
	if err := json.Unmarshal(answer, &ex); err != nil {
		return fmt.Errorf("the server's answer is no explanation: %w", err)
	}
	verdict := "allowed"
	if !ex.Allowed {
		verdict = "blocked by " + ex.BlockedBy
		if !ex.Enforced {
			verdict += ", but ENFORCE is false"
		}
	} else if ex.Fetched {
		verdict += ", and fetched"
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n\n", console.Printable(ex.URL))
	for _, field := range [][2]string{{"Verdict", verdict}, {"Reason", ex.Reason}, {"Remedy", ex.Remedy}, {"Moved to", ex.MovedTo},
		{"Kind", ex.Kind}, {"Depth", fmt.Sprint(ex.Depth)}, {"Priority", fmt.Sprint(ex.Priority)}, {"Referer", ex.Referer}} {
		if field[1] != "" {
			fmt.Fprintf(w, "  %s\t%s\n", field[0], console.Printable(field[1]))
		}
	}
	fmt.Fprintln(w, "\nMiddlewares")
	for _, v := range ex.Verdicts {
		word := "allows"
		if !v.Allowed {
			word = "blocks"
		}
		if v.Reason != "" {
			word += ": " + console.Printable(v.Reason)
		}
		fmt.Fprintf(w, "  %s\t%d\t%s\n", console.Printable(v.Middleware), v.Priority, word)
	}
	fmt.Fprintln(w, "\nPath")
	for i, page := range ex.Path {
		fmt.Fprintf(w, "  %s%s\n", strings.Repeat("> ", min(i, 1)), console.Printable(page))
	}
	return w.Flush()
}
