package links

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/htmlindex"
)

func encode(t testing.TB, label, text string) string {
	t.Helper()
	enc, err := htmlindex.Get(label)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := enc.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEncodings(t *testing.T) {
	padding := strings.Repeat("<p>padding</p>", 400)
	for name, c := range map[string]struct{ label, contentType, before, after, word, query string }{
		"header":             {label: "gbk", contentType: "text/html; charset=GB2312", word: "中", query: "%D6%D0"},
		"header beats meta":  {label: "gbk", contentType: "text/html; charset=gbk", before: "<meta charset=utf-8>", word: "中", query: "%D6%D0"},
		"unknown header":     {label: "gbk", contentType: "text/html; charset=none", before: "<meta charset=gbk>", word: "中", query: "%D6%D0"},
		"late meta":          {label: "gbk", after: padding + `<meta http-equiv=Content-Type content="text/html; charset=gbk">`, word: "中", query: "%D6%D0"},
		"first real meta":    {label: "gbk", before: "<!--<meta charset=big5>--><meta charset=x><meta charset=gbk><meta charset=big5>", word: "中", query: "%D6%D0"},
		"xml declaration":    {label: "gbk", before: `<?xml version="1.0" encoding="GBK"?>`, word: "中", query: "%D6%D0"},
		"backslash as trail": {label: "shift_jis", before: "<meta charset=Shift_JIS>", word: "表", query: `%95\`},
		"markup as bytes":    {label: "iso-2022-jp", before: "<meta charset=iso-2022-jp>" + padding, word: "七", query: "%1B$B%3C7%1B(B"},
		"utf-16le":           {label: "utf-16le", contentType: "text/html; charset=gbk", before: "\uFEFF😀" + padding, word: "中", query: "%E4%B8%AD"},
		"utf-16be":           {label: "utf-16be", contentType: "text/html; charset=utf-16be", word: "中", query: "%E4%B8%AD"},
		"utf-16 in a meta":   {label: "utf-8", before: "<meta charset=utf-16>", word: "é", query: "%C3%A9"},
		"utf-8 BOM":          {label: "utf-8", contentType: "text/html; charset=gbk", before: "\uFEFF", word: "é", query: "%C3%A9"},
		"undeclared utf-8":   {label: "utf-8", before: padding, word: "é", query: "%C3%A9"},
		"undeclared other":   {label: "windows-1252", before: padding, word: "é", query: "%E9"},
	} {
		t.Run(name, func(t *testing.T) {
			text := c.before + strings.ReplaceAll(`<a title="W" href="/W?W">W</a>W<a href=/2>`, "W", c.word) + c.after
			body := encode(t, c.label, text)
			p := scan(t, c.contentType, body)
			first, _ := pageURL.Resolve("/" + c.word + "?" + c.query)
			if got, want := describeAll(p), []string{describe(Link{URL: first}), "anchor /2"}; !slices.Equal(got, want) {
				t.Fatalf("links: got %q, want %q", got, want)
			}
			if got := p.Text(0); got != c.word {
				t.Errorf("text: got %q, want %q", got, c.word)
			}
			got := string(apply([]byte(body), p.Block(p.Block(nil, 0), 1)))
			if want := encode(t, c.label, strings.ReplaceAll(text, "href", "data-blocked")); got != want {
				t.Errorf("blocked: got %q, want %q", got, want)
			}
			if got, want := Decode([]byte(body), c.contentType), strings.TrimPrefix(text, "\uFEFF"); got != want {
				t.Errorf("Decode: got %q, want %q", got, want)
			}
		})
	}
}

func TestTextCutInsideACharacter(t *testing.T) {
	page := "\uFEFF<a href=1>" + strings.Repeat("中", maxTextBytes)
	for _, label := range []string{"utf-8", "utf-16le"} {
		got := scan(t, "", encode(t, label, page)).Text(0)
		if want := strings.Repeat("中", maxTextBytes/3) + "\uFFFD"; got != want {
			t.Errorf("%s: got %q, want %q", label, got, want)
		}
	}
}

func TestDecodeIgnoresMetaOutsideHTML(t *testing.T) {
	const want = `{"html": "<meta charset=gbk>é"}`
	if got := Decode([]byte(want), "application/json"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLooksLikeHTML(t *testing.T) {
	for want, prefixes := range map[bool][]string{
		true: {
			"<!DOCTYPE html>", "\uFEFF \n<HTML lang=en>", "<!-- a --><!-- b -->\n<p>", "<!-- a long licence",
			`<?xml version="1.0"?><!DOCTYPE html PUBLIC "">`, `<?xml version="1.0"?><html xmlns="">`,
			"<title>x</title><!doctype html>", "Warning: 'x' is unset in a.php\n<!doctype html>",
			"<esi:include/><html>", "<a href=x>", encode(t, "utf-16le", "\uFEFF<html>"), encode(t, "utf-16be", "\uFEFF<p>"),
		},
		false: {
			"", "<", "plain text with <b>", `{"a": "<html>"}`, `["<html>"]`, `document.write('<html>')`,
			"// see <html>\nlet a", "/* for\n<html> */ a { }", "a { content: '<html>' }",
			`<?xml version="1.0"?><rss><title>x</title><html>`, "<rss><![CDATA[<html>", "<!-- x --><svg><a href=x>",
			"\x89PNG\r\n\x1a\n<html>", "GIF89a\x01\x00<html>", "\x1f\x8b\x08", "\xff\xd8\xff\xe0\x00",
		},
	} {
		for _, prefix := range prefixes {
			if got := LooksLikeHTML([]byte(prefix)); got != want {
				t.Errorf("%q: got %v, want %v", prefix, got, want)
			}
		}
	}
}
