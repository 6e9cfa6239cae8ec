package testenv

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A RedisServer is a real redis-server on loopback that lasts until the test ends.
type RedisServer struct {
	URL  string // redis://127.0.0.1:PORT
	Addr string
	Port string

	t      testing.TB
	config string
	cmd    *exec.Cmd
}

// Redis starts a server. It logs every write to disk, so that it keeps its data over Stop and
// Start. Further lines of redis.conf may be given, in which $PORT stands for the server's port;
// "appendonly no" makes it start empty each time.
func Redis(t testing.TB, config ...string) *RedisServer {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	addr := net.JoinHostPort("127.0.0.1", port)
	s := &RedisServer{URL: "redis://" + addr, Addr: addr, Port: port, t: t, config: filepath.Join(dir, "redis.conf")}
	lines := append([]string{
		"bind 127.0.0.1", "port $PORT", "dir " + strconv.Quote(dir), `save ""`, "appendonly yes", "appendfsync no",
	}, config...)
	text := strings.ReplaceAll(strings.Join(lines, "\n"), "$PORT", port)
	if err := os.WriteFile(s.config, []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

// Start starts a stopped server on the same port, and returns when it is ready.
func (s *RedisServer) Start() {
	s.t.Helper()
	if s.cmd != nil {
		return
	}
	cmd := exec.Command(Program(s.t, "redis-server"), s.config)
	if config, _ := os.ReadFile(s.config); strings.Contains(string(config), "\nsentinel ") {
		cmd.Args = append(cmd.Args, "--sentinel")
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		s.t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd = cmd
	var log []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if line := lines.Text(); strings.Contains(line, "Ready to accept") || strings.Contains(line, "+monitor") {
			go func() { _, _ = io.Copy(io.Discard, out) }() // the server would block on a full pipe
			return
		}
		log = append(log, lines.Text())
	}
	s.t.Fatalf("redis-server did not start:\n%s", strings.Join(log, "\n"))
}

// Stop kills the server, as a crash would.
func (s *RedisServer) Stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// FreePort returns a loopback port for a program that cannot listen on port 0. It lies below the
// range that systems hand out, so no other connection takes it while the program is not running.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatal("found no free port on 127.0.0.1")
	return ""
}
