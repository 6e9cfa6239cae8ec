package cli

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"text/tabwriter"

	"github.com/spidergate/spidergate/internal/clientenv"
)

// announce prints what is running, and the lines that a crawler needs. With JSON logs it logs instead.
func (svc *service) announce(out io.Writer) error {
	middlewares, err := svc.engine.Middlewares("")
	if err != nil {
		return err
	}
	var chain []string
	for _, m := range middlewares {
		if m.Enabled {
			chain = append(chain, fmt.Sprintf("%s %d", m.Name, m.Priority))
		}
	}
	proxyURL, adminURL := urlOf(svc.addresses[0]), urlOf(svc.adminAddress)
	if svc.Log.Format == "json" {
		svc.log.Info("started", "version", version(), "proxy", proxyURL.String(), "admin", adminURL.String(), "chain", chain, "ca_file", svc.authority.Path())
		return nil
	}
	variables, err := clientVariables(svc.authority, proxyURL, svc.clientsDir(proxyURL))
	if err != nil {
		return err
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "spidergate %s\n\n", version())
	fmt.Fprintf(w, "  Chain\t%s\n", cmp.Or(strings.Join(chain, " > "), "empty"))
	fmt.Fprintf(w, "  Config\t%s\n", cmp.Or(svc.file, "none"))
	fmt.Fprintf(w, "  Proxy\t%s\n", proxyURL)
	for i, g := range svc.gateways()[1:] {
		fmt.Fprintf(w, "  Crawl %s\t%s\n", g.crawl, urlOf(svc.addresses[i+1]))
	}
	fmt.Fprintf(w, "  Dashboard\t%s\n", svc.dashboardLink())
	fmt.Fprintf(w, "  CA\t%s\n", svc.authority.Path())
	fmt.Fprintf(w, "\nIn the crawler's shell, run eval \"$(spidergate env)\", or:\n\n")
	if err := w.Flush(); err != nil {
		return err
	}
	for _, group := range variables {
		fmt.Fprintf(&text, "  %s\n", clientenv.Export(group...))
	}
	text.WriteString("\n")
	_, err = io.WriteString(out, text.String())
	return err
}

// dashboardLink returns a link that logs in.
func (svc *service) dashboardLink() string {
	return fmt.Sprintf("%s/#token=%s", urlOf(svc.adminAddress), url.QueryEscape(svc.token))
}

// urlOf returns the URL at which this machine reaches a listener.
func urlOf(listener net.Addr) *url.URL {
	address := *listener.(*net.TCPAddr)
	if address.IP == nil || address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &url.URL{Scheme: "http", Host: address.String()}
}

// urlOfServer returns the URL of a listener that another process has opened from the same config.
func urlOfServer(key, address, flag string) (*url.URL, error) {
	listener, err := resolveListen(key, address)
	if err != nil {
		return nil, err
	}
	if listener.(*net.TCPAddr).Port == 0 {
		return nil, fmt.Errorf("%s: %s leaves the port to chance; give the address that the server printed, with %s", key, address, flag)
	}
	return urlOf(listener), nil
}
