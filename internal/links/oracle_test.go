package links

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/internal/urls"
)

// linkSet holds links as describe writes them. It is a set because the parser clones and moves
// misnested elements.
type linkSet map[string]bool

// parserLinks returns the links in the tree that x/net/html builds, or nil if it builds none.
// Attribute values of their own syntax (rel, srcset, refresh) go through the scanner one clean
// tag at a time; TestScan covers those.
func parserLinks(t testing.TB, text string) (found linkSet, bases int) {
	root, err := html.ParseWithOptions(strings.NewReader(text), html.ParseOptionEnableScripting(false))
	if err != nil {
		return nil, 0
	}
	base, hasBase := pageURL, false
	for n := range root.Descendants() {
		if href, ok := attributeOf(n, "", "href"); ok && n.Data == "base" && n.Namespace == "" {
			if u, err := pageURL.Resolve(href); err == nil && !hasBase {
				base = u
			}
			hasBase = true
			bases++
		}
	}
	found = linkSet{}
	for n := range root.Descendants() {
		add := func(kind Kind, namespace, key string) bool {
			href, ok := attributeOf(n, namespace, key)
			u, err := base.Resolve(href)
			trimmed := strings.TrimLeft(href, spaces)
			local := kind == Embed && (trimmed == "" || trimmed[0] == '#') ||
				strings.Contains(href, "#") && u.Key() == pageURL.Key()
			if ok && err == nil && !local {
				found[describe(Link{Role: Role{Kind: kind}, URL: u})] = true
			}
			return ok
		}
		addHref := func(kind Kind) { _ = add(kind, "", "href") || add(kind, "xlink", "href") }
		switch n.Data {
		case "a", "area":
			addHref(Anchor)
		case "image", "script", "use", "feImage":
			if n.Namespace != "" {
				addHref(Embed)
			}
		}
		switch n.Data {
		case "audio", "embed", "frame", "iframe", "script", "track", "video":
			add(Embed, "", "src")
		case "object":
			add(Embed, "", "data")
		}
		switch n.Data {
		case "audio", "embed", "frame", "image", "img", "input", "link", "meta", "source", "track", "video":
			clean := "<" + n.Data
			for _, a := range n.Attr {
				if a.Namespace == "" && attributeNames[a.Key] != atOther {
					clean += " " + a.Key + `="` + html.EscapeString(a.Val) + `"`
				}
			}
			if hasBase {
				clean = `<base href="` + html.EscapeString(base.String()) + `">` + clean
			}
			maps.Copy(found, setOf(scan(t, utf8HTML, clean+">")))
		}
	}
	return found, bases
}

func attributeOf(n *html.Node, namespace, key string) (string, bool) {
	for _, a := range n.Attr {
		if a.Namespace == namespace && a.Key == key {
			return a.Val, true
		}
	}
	return "", false
}

func setOf(p *Page) linkSet {
	set := linkSet{}
	for _, link := range p.Links {
		set[describe(link)] = true
	}
	return set
}

func checkAgainstParser(t *testing.T, text string) {
	t.Helper()
	want, bases := parserLinks(t, text)
	if want == nil || bases > 1 && strings.Contains(strings.ToLower(text), "<table") {
		return // too deep for the parser, or a table may have moved one base before another
	}
	if diff := cmp.Diff(want, setOf(scan(t, utf8HTML, text))); diff != "" {
		t.Fatalf("links of %.2000q (-parser +scanner):\n%s", text, diff)
	}
}

// TestWhereOnlyATreeCanTell names the exceptions to agreement with the parser.
func TestWhereOnlyATreeCanTell(t *testing.T) {
	for name, c := range map[string]struct{ page, scannerOnly, parserOnly string }{
		"frame outside a frameset":       {page: `<p><frame src=/x>`, scannerOnly: "embed /x"},
		"anchor inside a frameset":       {page: `<frameset><a href=/x>`, scannerOnly: "anchor /x"},
		"anchor in a template of col":    {page: `<template><col><a href=/x>`, scannerOnly: "anchor /x"},
		"svg closed by an HTML ancestor": {page: `<div><svg></div><style><a href=/x>`, scannerOnly: "anchor /x"},
		"the same, then a comment in raw text": {
			page: `<div><svg></div><style><!--</style><a href=/x>`, parserOnly: "anchor /x",
		},
		"HTML left open in foreignObject": {
			page: `<svg><foreignObject><p></foreignObject><style><a href=/x>`, scannerOnly: "anchor /x",
		},
		"bases reordered by a table": {
			page:        `<table><td><base href=/1/></td><base href=/2/></table><a href=x>`,
			scannerOnly: "anchor /1/x", parserOnly: "anchor /2/x",
		},
	} {
		t.Run(name, func(t *testing.T) {
			parsed, _ := parserLinks(t, c.page)
			for who, side := range map[string]struct {
				got  linkSet
				want string
			}{"parser": {parsed, c.parserOnly}, "scanner": {setOf(scan(t, utf8HTML, c.page)), c.scannerOnly}} {
				if got := strings.Join(slices.Sorted(maps.Keys(side.got)), ","); got != side.want {
					t.Errorf("%s found %q, want %q", who, got, side.want)
				}
			}
		})
	}
}

// soup has pieces of markup for every state of the tokenizer. Each @ becomes a new number.
var soup = strings.Split(`<a href=@>|<a href="@">|<A HREF='@'>|<a href=@ href=@>|<a/href=@/>|<a |<area href=@>|</a>|`+
	`<img src=@>|<image src=@>|<link rel=next href=@>|<base href=/@/>|<video src=@ poster=@>|<object data=@>|`+
	`<input type=image src=@>|<embed src=@>|<source srcset="@ 1x,@">|<track src=@>|<audio src=@>|<meta http-equiv=refresh content=0;@>|`+
	`<script>|<script src=@>|<script/>|</script>|</SCRIPT |<script |</scriptx>|<style>|</style>|<title>|</title>|`+
	`<textarea>|</textarea>|<xmp>|</xmp>|<iframe src=@>|</iframe>|<noembed>|</noembed>|<noframes>|</noframes>|`+
	`<noscript>|</noscript>|<select>|<option>|<table>|<td>|<template>|</template>|<head>|</body>|`+
	`<!--|-->|--!>|<!-->|-|!|<!|<?|</|<|>|>|/|/>|<![CDATA[|]]>|<!DOCTYPE |<div|<div>|</div |<p title=|<b x="|<i y='|`+
	` href=| href| src=|=|= |"|"|'|'| | |@|&amp;|&amp|&reg|&not|&notin;|&#|&#x|&#47;|&lt|;|_|?|#|é|`+
	"\n|\r|\t|\f|\x00", "|")

// foreignSoup has no end tag that could close an HTML element: see TestWhereOnlyATreeCanTell.
var foreignSoup = strings.Split(`<svg>|<svg>|<svg/>|<svg a=b/>|<math>|<g>|<g/>|<desc>|<foreignObject>|<mi>|<mglyph>|`+
	`<annotation-xml>|<annotation-xml encoding=TEXT/html>|<font>|<font size=1>|<span>|<br>|<title>|<title/>|`+
	`<style>|<style/>|<script>|<script href=@ />|<textarea>|<plaintext/>|<![CDATA[|]]>|<!--|-->|`+
	`<area href=@ />|<area xlink:href=@ />|<image href=@ />|<use xlink:href=@ />|<img src=@>|<base href=/@/ />`, "|")

// nested returns random markup in which every element is closed.
func nested(r *rand.Rand, depth int) string {
	leaves := []string{
		"<style><area href=@ /></style>", "<title><area href=@ /></title>", "<script><area href=@ /></script>",
		"<![CDATA[><area href=@ />]]>", "<image href=@ />", "<use href=@></use>", "<g></g>",
	}
	if depth == 0 || r.IntN(4) == 0 {
		return leaves[r.IntN(len(leaves))]
	}
	names := []string{"svg><g", "svg><foreignObject", "svg><desc", "math><mi", "math><annotation-xml", "g><g"}
	outer, inner, _ := strings.Cut(names[r.IntN(len(names))], "><")
	return "<" + outer + "><" + inner + ">" + nested(r, depth-1) + nested(r, depth-1) + "</" + inner + ">" +
		nested(r, depth-1) + "</" + outer + ">"
}

func nestedSoup() []string {
	r := rand.New(rand.NewPCG(5, 6))
	pieces := make([]string, 500)
	for i := range pieces {
		pieces[i] = nested(r, i%4)
	}
	return pieces
}

func randomPage(r *rand.Rand, pieces []string) string {
	var page strings.Builder
	for range 1 + r.IntN(24) {
		for _, c := range pieces[r.IntN(len(pieces))] {
			if c == '@' {
				page.WriteString(string(rune('0'+r.IntN(10))) + string(rune('0'+r.IntN(10))))
			} else {
				page.WriteRune(c)
			}
		}
	}
	return page.String()
}

func TestAgreesWithParser(t *testing.T) {
	for name, pieces := range map[string][]string{
		"html":    soup,
		"foreign": foreignSoup,
		"nested":  nestedSoup(),
		"script":  strings.Split(`<script>|<script>|</script>|<script |</script |<!--|-->|<|-|>|<b|</|<a href=@>`, "|"),
		"quotes":  strings.Split(`<p|<p x=|</p |<?|=| |"|'|>|>|<|<a href=@>|<a href="@">`, "|"),
	} {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for size := 0; size < 1<<20; {
				page := randomPage(r, pieces)
				size += len(page)
				checkAgainstParser(t, page)
				checkBlocking(t, utf8HTML, []byte(page), r.Uint64())
			}
		})
	}
}

// needsTree matches pages that may hold one of the cases of TestWhereOnlyATreeCanTell. It also
// matches "=x/>" in foreign content, which the parser takes as self-closing on a duplicate attribute.
var needsTree = regexp.MustCompile(`(?is)<frame|<template.*<col|<(svg|math).*(</|=[^\s"'>]*/>)`)

func FuzzScan(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		f.Add([]byte(randomPage(r, soup)), r.Uint64())
		f.Add([]byte(randomPage(r, foreignSoup)), r.Uint64())
	}
	f.Fuzz(func(t *testing.T, body []byte, choice uint64) {
		if text := Decode(body, utf8HTML); !needsTree.MatchString(text) {
			checkAgainstParser(t, text)
		}
		types := []string{utf8HTML, "application/xhtml+xml;charset=gbk", "text/html;charset=utf-16le", "text/html;charset=iso-2022-jp", ""}
		checkBlocking(t, types[choice%uint64(len(types))], body, choice)
		LooksLikeHTML(body)
	})
}

func readPages(t testing.TB, dir string) map[string][]byte {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.html"))
	if len(paths) == 0 {
		t.Fatalf("no pages in %s", dir)
	}
	pages := map[string][]byte{}
	for _, path := range paths {
		body, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[filepath.Base(path)] = body
	}
	return pages
}

func TestRealPages(t *testing.T) {
	for name, body := range readPages(t, testenv.Shared(t, "pages")) {
		t.Run(name, func(t *testing.T) {
			checkAgainstParser(t, Decode(body, utf8HTML))
			checkBlocking(t, "text/html", body, 0x5a5a_33cc_0ff0_9669)
			if !LooksLikeHTML(body[:1024]) {
				t.Errorf("LooksLikeHTML(%q) = false", body[:200])
			}
		})
	}
}

// checkBlocking blocks the anchors that the bits of choice pick, and wants just the rest to remain.
func checkBlocking(t *testing.T, contentType string, body []byte, choice uint64) {
	t.Helper()
	p := scan(t, contentType, string(body))
	var edits []Edit
	var want []string
	for i, link := range p.Links {
		p.Text(i)
		if link.Kind == Anchor && choice>>(i%64)&1 == 1 {
			edits = p.Block(edits, i)
		} else {
			want = append(want, describe(link))
		}
	}
	edited := apply(body, edits)
	if got := describeAll(scan(t, contentType, string(edited))); !slices.Equal(got, want) {
		t.Fatalf("after blocking in %.2000q (-want +got):\n%s", body, cmp.Diff(want, got))
	}
}

func apply(body []byte, edits []Edit) []byte {
	var out bytes.Buffer
	pos := 0
	for _, edit := range edits {
		out.Write(body[pos:edit.Start])
		out.Write(edit.Text)
		pos = edit.End
	}
	out.Write(body[pos:])
	return out.Bytes()
}

var pageURL, _ = urls.Parse("http://site.test/dir/page")
