package parity

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/e2e/rig"
)

func TestBrowserLoadsEmbedsAtTheDepthLimit(t *testing.T) {
	t.Parallel()
	file := func(contentType, text string) *page {
		return &page{header: map[string]string{"Content-Type": contentType}, markup: text}
	}
	const start, makeImage = "https://a.test/start", `document.body.append(Object.assign(new Image(), {src: %q}));`
	pages, want := web{start: linksTo("http://a.test/limit", "https://a.test/limit")}, []string{start}
	for _, scheme := range []string{"http:", "https:"} {
		allowed := web{
			"//a.test/limit": {links: []link{{url: "/too-deep"}}, markup: `<link rel=stylesheet href=/style.css>
				<img src=/plain.png><img src=//cdn.test/picture.png><img src=//off.test/ad.png><img src=/moved.png>
				<p style="background: url(/inline.png)">Text</p><iframe src=/frame></iframe><script src=/script.js></script>`},
			"//a.test/style.css":    file("text/css", `@import "/imported.css"; body { background: url(/background.png) }`),
			"//a.test/imported.css": file("text/css", `a { background: url(//cdn.test/imported.png) }`),
			"//a.test/script.js": file("text/javascript",
				fmt.Sprintf(makeImage+makeImage+makeImage, "/made.png", "//cdn.test/made.png", "//off.test/made.png")),
			"//a.test/frame":     {markup: `<img src=/framed.png><iframe src=//b.test/nested></iframe>`},
			"//b.test/nested":    {markup: `<img src=/nested.png>`},
			"//a.test/moved.png": redirectTo("//cdn.test/moved.png"),
		}
		for _, image := range strings.Fields(`a.test/plain a.test/inline a.test/background a.test/made a.test/framed b.test/nested
			cdn.test/picture cdn.test/imported cdn.test/made cdn.test/moved`) {
			allowed["//"+image+".png"] = file("image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg"/>`)
		}
		for url, p := range allowed {
			pages[scheme+url], want = p, append(want, scheme+url)
		}
	}
	site := rig.NewSite(t, pages)
	browse(t, rig.Start(t, site.Config(), rig.Settings(rig.Object{"ALLOWED_DOMAINS": onSite, "EMBED_DOMAINS": "cdn.test", "DEPTH_LIMIT": 1})), start)
	slices.Sort(want)
	check(t, "URLs", slices.Sorted(maps.Keys(referersSeen(site))), want)
}

func TestBrowserFollowsAStrayPercentOverHTTP2(t *testing.T) {
	t.Parallel()
	origin := rawOrigin(t, map[string]string{"/": rig.Links("/100%"), "/100%": rig.Links("/a%zzb?c=%"), "/a%zzb?c=%": rig.Links("/too-deep")})
	got := browse(t, rig.Start(t, origin, rig.Settings(rig.Object{"ALLOWED_DOMAINS": onSite, "DEPTH_LIMIT": 2})), home)
	check(t, "protocols by page", got, map[string]string{home: "h2", home + "100%": "h2", home + "a%zzb?c=%": "h2"})
}

// rawOrigin serves https://a.test by request target, and returns the config that leads there.
// net/http would refuse a target with a stray percent sign.
func rawOrigin(t *testing.T, pages map[string]string) rig.Object {
	t.Helper()
	authority, err := certs.New()
	if err != nil {
		t.Fatal(err)
	}
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(caFile, authority.PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0",
		&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return authority.Leaf("a.test") }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	answer := func(conn net.Conn) {
		defer conn.Close()
		head := textproto.NewReader(bufio.NewReader(conn))
		line, _ := head.ReadLine() // if it fails, so does the next read
		if _, err := head.ReadMIMEHeader(); err == nil {
			body := pages[strings.Fields(line)[1]]
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return rig.Object{"upstream": rig.Object{"ca_file": caFile, "connect_to": rig.Object{"a.test:443": listener.Addr().String()}}}
}
