package builtin_test

import (
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestOffsiteEntries(t *testing.T) {
	for entry, test := range map[string]struct{ on, off []string }{
		"":                    {on: []string{"any.test"}},
		"a.test":              {[]string{"a.test", "x.y.a.test", "A.TEST.", "a.test:81"}, []string{"nota.test", "a.test.b.test", "test", "a.test@b.test"}},
		"A.Test.":             {[]string{"a.test"}, []string{"b.test"}},
		".a.test":             {[]string{"a.test", "www.a.test"}, []string{"b.test"}},
		"*.a.test":            {[]string{"a.test", "www.a.test"}, []string{"b.test"}},
		"www.a.test":          {[]string{"www.a.test"}, []string{"a.test"}},
		"bücher.test":         {[]string{"xn--bcher-kva.test", "BÜCHER.test"}, []string{"bucher.test"}},
		"a.test:8080":         {[]string{"a.test:8080", "www.a.test:8080"}, []string{"a.test", "a.test:81"}},
		"a.test:80":           {[]string{"a.test"}, []string{"a.test:443"}},
		"192.0.2.1":           {[]string{"192.0.2.1", "0xc0.0.2.1"}, []string{"192.0.2.11", "192.0.2.1.a.test"}},
		"[2001:db8::1]":       {[]string{"[2001:DB8:0::1]"}, []string{"[2001:db8::2]"}},
		"https://a.test/path": {[]string{"a.test"}, []string{"b.test"}},
	} {
		t.Run(entry, func(t *testing.T) {
			crawl := policytest.New(t, map[string]any{"ALLOWED_DOMAINS": entry}, builtin.Offsite)
			for _, host := range test.on {
				checkRefusedBy(t, crawl, "http://"+host+"/", policytest.Page{}, "")
			}
			for _, host := range test.off {
				checkRefusedBy(t, crawl, "http://"+host+"/", policytest.Page{}, "offsite")
			}
		})
	}
}

func TestOffsiteLineage(t *testing.T) {
	type step struct {
		url     string
		page    policytest.Page
		want    string
		headers []string
	}
	pass := func(url, html string, headers ...string) step {
		return step{url, policytest.Page{Body: html}, "", headers}
	}
	move := func(url, location string) step { return step{url: url, page: redirectPage(location)} }
	refuse := func(url string, headers ...string) step { return step{url: url, want: "offsite", headers: headers} }
	const allowOffsite = `{"allow_offsite": true}`
	for name, test := range map[string]struct {
		setting string
		value   any
		steps   []step
	}{
		"redirect targets, embeds and robots.txt are judged": {"OFFSITE_HOPS", 0, []step{
			move("a.test/r", "//b.test/"), refuse("b.test/"), pass("a.test/", "<img src=//b.test/i>"), refuse("b.test/i"), refuse("b.test/robots.txt")}},
		"START_URLS and their own redirects are exempt": {"START_URLS", "http://b.test/", []step{
			move("b.test/", "//c.test/"), move("c.test/", "//d.test/"), pass("d.test/", "<a href=/x><img src=/i><a href=//a.test/r>"),
			refuse("d.test/x"), refuse("d.test/i"), refuse("b.test/other"), move("a.test/r", "//e.test/"), refuse("e.test/")}},
		"EMBED_DOMAINS are for embeds and their redirects": {"EMBED_DOMAINS", "cdn.test", []step{
			pass("a.test/", "<a href=//cdn.test/i><img src=//cdn.test/i><a href=//cdn.test/p><img src=//b.test/i><iframe src=//cdn.test/f></iframe>"),
			move("cdn.test/i", "/j"), move("cdn.test/j", "//b.test/j"), refuse("b.test/j"), refuse("cdn.test/p"), refuse("b.test/i"),
			pass("cdn.test/f", "<a href=/q>"), refuse("cdn.test/q")}},
		"a star is any host": {"EMBED_DOMAINS", "*", []step{
			pass("a.test/", "<img src=//b.test/i><a href=//b.test/>"), pass("b.test/i", ""), refuse("b.test/")}},
		"one hop": {"OFFSITE_HOPS", 1, []step{
			refuse("b.test/"), pass("a.test/", "<a href=//b.test/><img src=//b.test/ad>"), refuse("b.test/ad"), pass("b.test/robots.txt", ""),
			move("b.test/", "/home"), pass("b.test/home", "<a href=/2><img src=/i><img src=//c.test/i><a href=//a.test/back>"),
			refuse("b.test/2"), refuse("b.test/unseen", "Referer", "http://b.test/home"), pass("b.test/i", ""), refuse("c.test/i"),
			pass("a.test/back", "<a href=//b.test/2>"), pass("b.test/2", "")}},
		"two hops": {"OFFSITE_HOPS", 2, []step{
			pass("a.test/", "<a href=//b.test/>"), pass("b.test/", "<a href=//c.test/>"), pass("c.test/", "<a href=/3>"), refuse("c.test/3")}},
		"allow_offsite without TRUST_META": {"TRUST_META", false, []step{refuse("b.test/", policy.MetaHeader, allowOffsite)}},
		"allow_offsite holds for one request": {"TRUST_META", true, []step{
			pass("b.test/", "<a href=/1>", policy.MetaHeader, allowOffsite), refuse("b.test/1"), refuse("b.test/")}},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, map[string]any{"ALLOWED_DOMAINS": "a.test", test.setting: test.value}, builtin.Offsite)
			for _, step := range test.steps {
				checkRefusedBy(t, crawl, "http://"+step.url, step.page, step.want, step.headers...)
			}
		})
	}
}

func TestOffsiteStats(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"ALLOWED_DOMAINS": "a.test"}, builtin.Offsite)
	crawl.Get("http://a.test/", "<a href=//b.test/1><a href=//b.test/2><a href=//c.test/><a href=/><img src=//unfetched.test/>")
	crawl.Get("http://d.test/", "")
	checkScrapyStats(t, crawl, map[string]int64{"offsite/filtered": 4, "offsite/domains": 3})
}
