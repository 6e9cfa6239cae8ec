package cli

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"text/tabwriter"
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
		svc.log.Info("started", "version", version(), "proxy", proxyURL, "admin", adminURL, "chain", chain, "ca_file", svc.authority.Path())
		return nil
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
	fmt.Fprintf(w, "  Dashboard\t%s/#token=%s\n", adminURL, url.QueryEscape(svc.token))
	fmt.Fprintf(w, "  CA\t%s\n", svc.authority.Path())
	fmt.Fprintf(w, "\nIn the crawler's shell:\n\n")
	fmt.Fprintf(w, "  export http_proxy=%[1]s https_proxy=%[1]s HTTP_PROXY=%[1]s HTTPS_PROXY=%[1]s\n", proxyURL)
	fmt.Fprintf(w, "  export SSL_CERT_FILE=%[1]s CURL_CA_BUNDLE=%[1]s REQUESTS_CA_BUNDLE=%[1]s\n\n", shellQuote(svc.authority.Path()))
	if err := w.Flush(); err != nil {
		return err
	}
	_, err = io.WriteString(out, text.String())
	return err
}

// urlOf returns the URL at which this machine reaches a listener.
func urlOf(listener net.Addr) string {
	address := *listener.(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
