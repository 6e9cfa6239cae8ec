//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

type object = map[string]any

const noPDFScript = `def process_spider_output(response, result):
    return [r for r in result if not r.url.endswith(".pdf")]
`

const variantNames = "builtins, script, domains, redis, record, replay, cores, or buildSUFFIX for the binary with that suffix"

// configureSpidergate returns the command line for "spidergate", with any "+variant" after it. The
// plain one has full policy on and everything else at its default.
func (p *proxy) configureSpidergate(binary string, l *lab) ([]string, error) {
	variants := strings.Split(p.name, "+")[1:]
	for _, variant := range variants {
		if suffix, ok := strings.CutPrefix(variant, "build"); ok {
			binary += suffix
		}
	}
	variants = slices.DeleteFunc(variants, func(variant string) bool { return strings.HasPrefix(variant, "build") })
	path, err := exec.LookPath(binary)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	argv := []string{path, "--config", l.path(p.name + ".json")}
	domains := []string{"localhost", "hosts.test"}
	settings := object{"ALLOWED_DOMAINS": &domains, "DEPTH_LIMIT": 100}
	config := object{"listen": p.addr, "admin": object{"listen": freeAddr()}, "data_dir": l.path(p.name + ".data"), "settings": settings,
		"upstream": object{"ca_file": l.path("ca.pem"), "allow_networks": []string{"127.0.0.0/8"},
			"connect_to": object{"*.hosts.test:443": l.secure.Addr().String()}}}
	for _, variant := range variants {
		switch variant {
		case "builtins":
			maps.Copy(settings, object{"ROBOTSTXT_OBEY": true, "CLOSESPIDER_PAGECOUNT": 1e9, "HOST_PAGECOUNT": 1e9, "TRAPS_ENABLED": true,
				"LINK_DENY": []string{"/login", `[?&]sort=`, `/tag/\d+$`}, "LINK_DENY_EXTENSIONS": []string{"pdf", "zip", "jpg"},
				"LINK_OBEY_NOFOLLOW": true})
		case "script":
			config["scripts"], settings["SPIDER_MIDDLEWARES"] = object{"nopdf": "nopdf.star"}, object{"nopdf": 543}
			err = os.WriteFile(l.path("nopdf.star"), []byte(noPDFScript), 0o644)
		case "domains":
			for i := range 10_000 {
				domains = append(domains, fmt.Sprintf("site-%d.example", i))
			}
		case "redis":
			address := freeAddr()
			_, port, _ := net.SplitHostPort(address)
			config["state"] = object{"redis_url": "redis://" + address}
			p.sidecar = exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", l.dir)
			if err = p.sidecar.Start(); err == nil && !awaitPort(address) {
				err = errors.New("redis-server did not start")
			}
		case "record":
			argv = append(argv, "--record", l.path(p.name+".warc.gz"))
		case "replay":
			argv, err = append(argv, "--replay", l.path("pages.warc")), l.writeRecording(l.path("pages.warc"))
		case "cores":
			p.cpus = fmt.Sprintf("0-%d", l.cpus-1)
		default:
			err = errors.New("unknown variant; want one of " + variantNames)
		}
		if err != nil {
			return nil, err
		}
	}
	encoded, err := json.Marshal(config)
	return argv, errors.Join(err, os.WriteFile(l.path(p.name+".json"), encoded, 0o644))
}

// writeRecording writes a WARC of what the page-again workload asks for.
func (l *lab) writeRecording(path string) error {
	var warc []byte
	for n, page := range l.replies["page"] {
		warc = fmt.Appendf(warc, "WARC/1.1\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:bench:%d>\r\nWARC-Date: 2027-01-01T00:00:00Z\r\n"+
			"WARC-Target-URI: https://localhost:%d/page/%[1]d/\r\nContent-Type: application/http;msgtype=response\r\n"+
			"Content-Length: %[3]d\r\n\r\n%s\r\n\r\n", n, l.secure.Addr().(*net.TCPAddr).Port, len(page.wire), page.wire)
	}
	return os.WriteFile(path, warc, 0o644)
}
