package links

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/internal/urls"
)

const utf8HTML = "text/html; charset=utf-8"

func scan(t testing.TB, contentType, body string) *Page {
	t.Helper()
	p := new(Page)
	if err := p.Scan(pageURL, contentType, []byte(body), 0); err != nil {
		t.Fatal(err)
	}
	return p
}

func describe(link Link) string {
	kind := [...]string{Anchor: "anchor ", Embed: "embed ", Refresh: "refresh "}[link.Kind]
	return kind + strings.TrimPrefix(link.URL.String(), pageURL.Origin())
}

func describeAll(p *Page) (all []string) {
	for _, link := range p.Links {
		all = append(all, describe(link))
	}
	return all
}

func TestScan(t *testing.T) {
	const xhtml = "Application/XHTML+XML; charset=utf-8"
	for name, c := range map[string]struct{ contentType, page, want string }{
		"order and duplicates": {"", `<a href=/b><area href=/a><a href=/b>`, "anchor /b, anchor /a, anchor /b"},
		"left out":             {"", `<a href=mailto:x><a href=" #x"><a href=page#x><a href=//[><a name=x><img src="">`, ""},
		"the page itself":      {"", `<a href><a href=page>`, "anchor /dir/page, anchor /dir/page"},
		"late base":            {"", `<a href=x><base target=y><base href=/1/><base href=/2/>`, "anchor /1/x"},
		"bad base":             {"", `<base href=javascript:x><base href=/2/><a href=x>`, "anchor /dir/x"},
		"fragment under base":  {"", `<base href=/1/><a href=#x><a href=/dir/page#x><svg><use href=#i>`, "anchor /1/"},
		"link relations": {"", `<link rel=NEXT href=/1><link rel="alternate stylesheet" href=/2><link rel=preconnect href=/3>` +
			`<link href=/4><link rel="shortcut icon" href=/5><link rel=preload imagesrcset="/6 1x">`, "anchor /1, embed /2, embed /5, embed /6"},
		"srcset":    {"", `<img src=/1 srcset=" /2,a 1x,/3,, /4 (a, b) 2x , data:a,b 3x,/5">`, "embed /1, embed /2,a, embed /3, embed /4, embed /5"},
		"media":     {"", `<video src=/1 poster=/2><source src=/3><track src=/4></video><frame src=/5>`, "embed /1, embed /2, embed /3, embed /4, embed /5"},
		"input":     {"", `<input src=/1><input type=IMAGE src=/2>`, "embed /2"},
		"svg":       {"", `<svg><a xlink:href=/1><title/><image href=/2 xlink:href=/3 /></svg><a xlink:href=/4>`, "anchor /1, embed /2"},
		"noscript":  {"", `<noscript><a href=/1></noscript>`, "anchor /1"},
		"plaintext": {"", `<plaintext></plaintext><a href=/1>`, ""},
		"cut tag":   {"", `<a href=/1><a href="/2" `, "anchor /1"},
		"entities":  {"", `<a href="/?a&amp;b&copy=1&notit;&#x41;&semi;&fjlig;&ampx">`, "anchor /?a&b&copy=1&notit;A;fj&ampx"},
		"refresh": {"", `<meta http-equiv=Refresh content="0; URL = '/1'x"><meta http-equiv=refresh content=.5,/2>` +
			`<meta http-equiv=refresh content=5><meta http-equiv=refresh content=/3><meta content="0;/4">`, "refresh /1, refresh /2"},
		"self-closed in HTML":  {"", `<script/><a href=/1>`, ""},
		"self-closed in XHTML": {xhtml, `<script/><title /><textarea a="b"/><a href="/1"/><style><a href="/2"/>`, "anchor /1"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := strings.Join(describeAll(scan(t, c.contentType, c.page)), ", "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEveryAttributeIsRecognised(t *testing.T) {
	for name, want := range attributeNames {
		if got := attributeNamed([]byte(strings.ToUpper(name))); got != want {
			t.Errorf("%s: got %d, want %d; its slot is shared", name, got, want)
		}
	}
}

func TestPolicies(t *testing.T) {
	p := scan(t, "", `<meta name=Referrer content=" Origin"><a href=1 rel="x NoFollow"><a href=2 rel=noreferrer>`+
		`<img src=3 referrerpolicy=Unsafe-URL><a href=4><meta name=referrer content=never><base href=/>`)
	type policy struct {
		NoFollow, NoReferrer bool
		Policy               string
	}
	var got []policy
	for _, link := range p.Links {
		got = append(got, policy{link.NoFollow, link.NoReferrer, link.ReferrerPolicy})
	}
	if diff := cmp.Diff([]policy{{NoFollow: true}, {NoReferrer: true}, {Policy: "unsafe-url"}, {}}, got); diff != "" {
		t.Error(diff)
	}
	if want := []string{"origin", "never"}; !slices.Equal(p.ReferrerPolicies, want) {
		t.Errorf("got %q, want %q", p.ReferrerPolicies, want)
	}
	for content, want := range map[string]bool{
		"noindex,NOFOLLOW": true, "none": true, "index, follow": false, "max-image-preview: none": false,
	} {
		if got := scan(t, "", `<meta name=robots content="`+content+`">`).NoFollow; got != want {
			t.Errorf("robots %q: got %v, want %v", content, got, want)
		}
	}
}

func TestText(t *testing.T) {
	for name, c := range map[string]struct{ page, want string }{
		"tags and entities": {"<a href=1>\n One <b title='>'>t</b>wo &amp; 1 < 2 </A>no", "One two & 1 < 2"},
		"scripts, comments": {`<a href=1>a<script>"</a>"</script><!-- b -->c</a>`, "ac"},
		"unclosed":          {`<a href=1>a<img src=2>b<a href=3>c`, "ab"},
		"area":              {`<area href=1>a`, ""},
		"gbk":               {"<meta charset=gbk><a href=1>\xd6\xd0</a>", "中"},
		"long":              {"<a href=1>" + strings.Repeat("x", 9000), strings.Repeat("x", maxTextBytes)},
	} {
		if got := scan(t, "", c.page).Text(0); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestBlock(t *testing.T) {
	const xhtml = "application/xhtml+xml"
	for name, c := range map[string]struct{ contentType, page, want string }{
		"duplicates":  {"", `<A title=href HREF = 'x' href=y hreflang=z>`, `<A title=href data-blocked = 'x' data-blocked=y hreflang=z>`},
		"svg":         {"", `<svg><a xlink:href=x>`, `<svg><a data-blocked=x>`},
		"embed":       {"", `<link rel=icon href=x>`, `<link rel=icon href=x>`},
		"xhtml":       {xhtml, `<a href="x" xlink:href="y"/>`, `<a data-blocked="x" data-blocked-12="y"/>`},
		"xhtml taken": {xhtml, `<a href="x" data-blocked=""/>`, `<a data-blocked-3="x" data-blocked=""/>`},
		"shift":       {"text/html;charset=iso-2022-jp", "<a \x1b(Bhref\x1b(J=x>", "<a \x1b(Bdata-blocked\x1b(J=x>"},
	} {
		if got := string(apply([]byte(c.page), scan(t, c.contentType, c.page).Block(nil, 0))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	longBase := "<base href=/" + strings.Repeat("x", 1<<20) + "/>"
	for name, c := range map[string]struct {
		page     string
		maxLinks int
		want     error
	}{
		"at the limit":           {`<a href=1><a href=2><a href=#><a href=tel:1>`, 2, nil},
		"past it":                {`<a href=1><img srcset="2, 3">`, 2, ErrTooManyLinks},
		"100,000 links":          {strings.Repeat("<a href=1>", 100_000), 100_000, nil},
		"long base, a few":       {longBase + strings.Repeat("<a href=1>", 5), 0, nil},
		"long base, many":        {longBase + strings.Repeat("<a href=1>", 1000), 0, ErrTooManyLinks},
		"long base, many failed": {longBase + strings.Repeat("<a href=//[>", 1000), 0, ErrTooManyLinks},
	} {
		if got := new(Page).Scan(pageURL, "", []byte(c.page), c.maxLinks); !errors.Is(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestLongBaseLosesNoLink(t *testing.T) {
	const want = 20_000
	p := scan(t, "", "<base href=/"+strings.Repeat("x", 4000)+">"+strings.Repeat("<a href=/1>", want))
	if got := len(p.Links); got != want {
		t.Errorf("got %d links, want %d", got, want)
	}
}

func TestReuse(t *testing.T) {
	body := []byte(`<base href=/1/><meta name=robots content=none><a href="a&amp;b" referrerpolicy=origin><svg>`)
	var p Page
	if err := p.Scan(pageURL, "", body, 0); err != nil {
		t.Fatal(err)
	}
	kept := p.Links[0]
	clear(body)
	if err := p.Scan(pageURL, "", []byte(`<style><a href=no></style><a href="c&amp;d">`), 0); err != nil {
		t.Fatal(err)
	}
	if got, want := describeAll(&p), []string{"anchor /dir/c&d"}; !slices.Equal(got, want) || p.NoFollow {
		t.Errorf("second page: got %q and NoFollow %v, want %q", got, p.NoFollow, want)
	}
	if p.Release(); p.body != nil || p.doc != nil || len(p.Links) != 0 {
		t.Error("Release kept the page")
	}
	if got, want := describe(kept)+" "+kept.ReferrerPolicy, "anchor /1/a&b origin"; got != want {
		t.Errorf("kept link: got %q, want %q", got, want)
	}
}

func TestNoAllocationPerLink(t *testing.T) {
	body := []byte(strings.Repeat(`<a rel=nofollow referrerpolicy=Origin href="&#47;a?b&amp;c&utm_id=1">`, 1000))
	var p Page
	var edits []Edit
	got := testing.AllocsPerRun(5, func() {
		if err := p.Scan(pageURL, utf8HTML, body, 0); err != nil {
			t.Fatal(err)
		}
		for i := range p.Links {
			edits = p.Block(edits[:0], i)
		}
		p.Release()
	})
	if got > 20 {
		t.Errorf("got %v allocations for 1000 links, want at most 20", got)
	}
}

func TestCrawlersSpellingsFindTheirLink(t *testing.T) {
	data, err := os.ReadFile(testenv.Shared(t, "vectors/url-spellings.json"))
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Page      string `json:"page_url"`
		Charset   string `json:"page_charset"`
		Href      string `json:"href_source"`
		Base      string `json:"base_href"`
		Requested map[string]string
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		page := `<a href="` + c.Href + `">`
		if c.Base != "" {
			page += `<base href="` + c.Base + `">`
		}
		var p Page
		u, _ := urls.Parse(c.Page)
		if err := p.Scan(u, "text/html; charset="+c.Charset, []byte(encode(t, c.Charset, page)), 0); err != nil {
			t.Fatal(err)
		}
		var keys []string
		for _, link := range p.Links {
			keys = append(append(keys, link.URL.Key()), link.Aliases...)
		}
		for _, client := range []string{"chromium", "scrapy", "scrapy-follow", "colly", "crawlee", "requests"} {
			if requested := c.Requested[client]; requested != "" {
				if u, _ := urls.Parse(requested); !slices.Contains(keys, u.Key()) {
					t.Errorf("%q on %s: %s sent %q, which is not among %q", c.Href, c.Page, client, requested, keys)
				}
			}
		}
	}
}
