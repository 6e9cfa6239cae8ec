package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	token    = "soak"
	megabyte = 1_000_000
)

// A proxy is a running spidergate.
type proxy struct {
	URL    string `json:"proxy"`
	Admin  string `json:"admin"`
	CAFile string `json:"ca_file"`

	ctx   context.Context
	pid   int
	dir   string
	roots *x509.CertPool
	// stop sends SIGTERM, and fails unless the process then ends well and has logged no error.
	stop func() error
}

type object = map[string]any

func startProxy(ctx context.Context, binary, dir string, o *origin) (*proxy, error) {
	config, _ := json.Marshal(object{"listen": "127.0.0.1:0", "admin": object{"listen": "127.0.0.1:0", "token": token}, "data_dir": "data",
		"log": object{"format": "json"}, "upstream": object{"ca_file": "origin.pem", "connect_to": o.routes},
		// The cache is small enough to be full by the time that the heap's baseline is taken.
		"state":    object{"cache_urls": 5000},
		"settings": object{"ALLOWED_DOMAINS": []string{"site.test"}, "DEPTH_LIMIT": depthLimit},
		"hosts":    object{stallingHost: object{"DOWNLOAD_TIMEOUT": 0.02}}})
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600),
		os.WriteFile(filepath.Join(dir, "origin.pem"), o.pem, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, "--config", filepath.Join(dir, "config.json"))
	cmd.Env = []string{"HOME=" + dir}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &proxy{ctx: ctx, pid: cmd.Process.Pid, dir: dir, roots: x509.NewCertPool()}
	lines, complaint := bufio.NewScanner(stderr), make(chan error, 1)
	for p.URL == "" && lines.Scan() {
		if err := json.Unmarshal(lines.Bytes(), p); err != nil {
			return nil, fmt.Errorf("spidergate did not start: %s", lines.Text())
		}
	}
	go func() {
		var first error
		for lines.Scan() {
			if line := lines.Text(); first == nil && (!strings.HasPrefix(line, "{") || strings.Contains(line, `"level":"ERROR"`)) {
				first = fmt.Errorf("spidergate logged: %.500s", line)
			}
		}
		complaint <- errors.Join(first, lines.Err())
	}()
	p.stop = sync.OnceValue(func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // if it has ended already, Wait says how
		return errors.Join(<-complaint, cmd.Wait())
	})
	ca, err := os.ReadFile(p.CAFile)
	p.roots.AppendCertsFromPEM(ca)
	return p, err
}

var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (p *proxy) call(method, path, body string) (string, error) {
	req, err := http.NewRequestWithContext(p.ctx, method, p.Admin+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/merge-patch+json"}}
	resp, err := direct.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, text)
	}
	return string(text), err
}

// numberAfter returns the number on the line of text that starts with name.
func numberAfter(text, name string) (float64, error) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name {
			return strconv.ParseFloat(fields[1], 64)
		}
	}
	return 0, fmt.Errorf("found no %s", name)
}

func (p *proxy) metric(name string) (float64, error) {
	text, err := p.call(http.MethodGet, "/metrics", "")
	if err != nil {
		return 0, err
	}
	return numberAfter(text, name)
}

// liveHeap returns the least heap, in MB, over enough collections to empty the buffer pools. It is
// the asking that makes the garbage that brings them on.
func (p *proxy) liveHeap() (least float64, err error) {
	const collections = 4
	for until := 0.0; ; {
		text, err := p.call(http.MethodGet, "/metrics", "")
		heap, heapErr := numberAfter(text, "go_memstats_heap_alloc_bytes")
		done, doneErr := numberAfter(text, "go_gc_duration_seconds_count")
		if until == 0 {
			until, least = done+collections, heap
		}
		if least, err = min(least, heap), errors.Join(err, heapErr, doneErr); err != nil || done >= until {
			return least / megabyte, err
		}
	}
}

func (p *proxy) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", p.pid, name) }

// peakMemory returns the most that has ever been resident, in MB.
func (p *proxy) peakMemory() (float64, error) {
	status, err := os.ReadFile(p.proc("status"))
	if err != nil {
		return 0, err
	}
	kibibytes, err := numberAfter(string(status), "VmHWM:")
	return kibibytes * 1024 / megabyte, err
}

// descriptors leaves out the store's files, whose number follows the size of the crawl.
func (p *proxy) descriptors() (count int, err error) {
	entries, err := os.ReadDir(p.proc("fd"))
	for _, entry := range entries {
		if target, err := os.Readlink(p.proc("fd/" + entry.Name())); err == nil && !strings.HasPrefix(target, p.dir) {
			count++
		}
	}
	return count, err
}

func (p *proxy) cpu() (time.Duration, error) {
	const tick, userField = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(p.proc("stat"))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	user, userErr := strconv.Atoi(fields[userField])
	system, systemErr := strconv.Atoi(fields[userField+1])
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}
