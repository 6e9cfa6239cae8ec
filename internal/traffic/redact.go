package traffic

import (
	"net/http"
	"strings"
)

const redacted = "REDACTED"

// redactHeader replaces the secrets in h.
func redactHeader(h http.Header) {
	for name, values := range h {
		for i, value := range values {
			values[i] = redactField(name, value)
		}
	}
}

func redactField(name, value string) string {
	switch http.CanonicalHeaderKey(name) {
	case "Authorization", "Proxy-Authorization":
		return redacted
	case "Cookie":
		pairs := strings.Split(value, ";")
		for i, pair := range pairs {
			pairs[i] = redactCookie(pair)
		}
		return strings.Join(pairs, ";")
	case "Set-Cookie":
		pair, _, _ := strings.Cut(value, ";")
		return redactCookie(pair) + value[len(pair):]
	case "Referer", "Location", "Content-Location", "Origin", "Refresh":
		return redactURL(value)
	case "Host":
		return value[strings.LastIndexByte(value, '@')+1:]
	}
	return value
}

// redactCookie keeps an empty value, which is how a site deletes a cookie.
func redactCookie(pair string) string {
	name, value, named := strings.Cut(pair, "=")
	switch {
	case !named && strings.TrimSpace(name) != "":
		return redacted
	case strings.TrimSpace(value) == "":
		return pair
	}
	return name + "=" + redacted
}

// redactURL removes user info. It works on the text, because an origin's URL need not be valid.
func redactURL(s string) string {
	before, rest, found := strings.Cut(s, "//")
	if !found || strings.ContainsAny(before, "/?#") {
		return s
	}
	authority := rest
	if end := strings.IndexAny(rest, `/?#\`); end >= 0 {
		authority = rest[:end]
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return before + "//" + rest[at+1:]
	}
	return s
}
