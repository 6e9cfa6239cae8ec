package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy/policytest"
)

func TestSkipsLinksByTheirText(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"CATALOG_SKIP": "log out"}, definition)
	crawl.Get("http://shop.test/", `<a href="/hats">Hats</a> <a href="/bye">Log out</a>`)

	if got := crawl.Get("http://shop.test/bye", ""); !got.Refused || got.Reason != "the link says Log out" {
		t.Errorf("got %+v, want a refusal that gives the link's text", got)
	}
	if got, want := fmt.Sprint(crawl.Items()), "[map[links:1 url:http://shop.test/]]"; got != want {
		t.Errorf("items = %s, want %s", got, want)
	}
}

func TestAsksForEnglishAtTheStart(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"CATALOG_SKIP": "log out"}, definition)
	if got := crawl.Get("http://shop.test/", "").Sent.Get("Accept-Language"); got != "en" {
		t.Errorf("Accept-Language = %q, want en", got)
	}
}

func TestTurnsACaptchaIntoAnItem(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"CATALOG_SKIP": "log out"}, definition)
	if got := crawl.Get("http://shop.test/", `<form id="captcha">`); got.BlockedBy != "catalog" || got.Body != "" {
		t.Errorf("got %+v, want the page filtered", got)
	}
	if got, want := fmt.Sprint(crawl.Items()), "[map[captcha:true url:http://shop.test/]]"; got != want {
		t.Errorf("items = %s, want %s", got, want)
	}
}

func TestHearsTheCrawlOpenAndClose(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"CATALOG_SKIP": "log out"}, definition)
	crawl.Get("http://shop.test/", "")
	if got := crawl.Stats()["catalog/opened"]; got != 1 {
		t.Errorf("catalog/opened = %d, want 1", got)
	}
	if crawl.Close(); !strings.Contains(crawl.Log(), "catalog closed: shutdown") {
		t.Errorf("the log lacks the closing:\n%s", crawl.Log())
	}
}

func TestStaysOutWithoutItsSetting(t *testing.T) {
	if got := policytest.New(t, nil, definition).Get("http://shop.test/", `<form id="captcha">`); got.BlockedBy != "" {
		t.Errorf("blocked by %q, want nothing", got.BlockedBy)
	}
}
