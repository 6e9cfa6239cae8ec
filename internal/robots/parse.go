// Package robots reads, fetches and caches robots.txt files, by RFC 9309.
package robots

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxBytes is how much of a file is read.
const maxBytes = 500 << 10

// A File is a parsed robots.txt. The zero value allows everything.
type File struct {
	agents map[string]*Rules // by product token, in lower case
	size   int               // roughly the bytes that it holds
}

// Rules are what a File asks of one crawler.
type Rules struct {
	// Delay is the Crawl-delay, or 0.
	Delay time.Duration
	// Size is the number of groups and rules, which Forbidding takes time in proportion to.
	Size int

	groups []*group // shared between agents, so that memory grows no faster than the file
}

type group struct {
	rules []Rule   // in the order in which they win
	needs []uint64 // the byteSet of each, which rules out most of them at a glance
}

// Parse reads the lines that it can, and skips the rest.
func Parse(text string) *File {
	if len(text) > maxBytes {
		// Half of a rule would match more than the whole.
		text = text[:strings.LastIndexAny(text[:maxBytes+1], "\r\n")+1]
	}
	const bytesPerLine = 160
	f := &File{agents: map[string]*Rules{}, size: len(text)}
	var groups []*group
	var undelayed []*Rules // the group's agents that no Crawl-delay has followed yet
	inRules := true
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\uFEFF"), func(r rune) bool { return r == '\r' || r == '\n' }) {
		line, _, _ = strings.Cut(line, "#")
		key, value, found := strings.Cut(line, ":")
		if !found {
			continue
		}
		f.size += bytesPerLine
		switch key, value = strings.ToLower(strings.TrimSpace(key)), strings.Trim(value, " \t"); key {
		case "user-agent":
			if inRules {
				groups, undelayed, inRules = append(groups, new(group)), nil, false
			}
			undelayed = append(undelayed, f.join(value, groups[len(groups)-1]))
		case "allow", "disallow":
			if inRules = true; groups != nil && (strings.HasPrefix(value, "/") || strings.HasPrefix(value, "*")) {
				current := groups[len(groups)-1]
				current.rules = append(current.rules, newRule(value, key == "allow"))
			}
		case "crawl-delay": // not of the RFC, so it must not end a run of user-agent lines
			for _, agent := range undelayed {
				agent.Delay = max(agent.Delay, parseDelay(value))
			}
			undelayed = nil
		}
	}
	for _, g := range groups {
		slices.SortStableFunc(g.rules, func(a, b Rule) int { return cmp.Compare(b.rank, a.rank) })
		for _, rule := range g.rules {
			g.needs = append(g.needs, byteSet(strings.Join(rule.parts, "")))
		}
	}
	for _, agent := range f.agents {
		for _, g := range agent.groups {
			agent.Size += 1 + len(g.rules)
		}
	}
	return f
}

func (f *File) join(userAgent string, g *group) *Rules {
	token := productToken(userAgent)
	if userAgent == "*" || strings.HasPrefix(userAgent, "* ") {
		token = "*"
	}
	agent := f.agents[token]
	if agent == nil {
		agent = new(Rules)
		f.agents[token] = agent
	}
	if n := len(agent.groups); n == 0 || agent.groups[n-1] != g {
		agent.groups = append(agent.groups, g)
	}
	return agent
}

func parseDelay(text string) time.Duration {
	const year = 365 * 24 * 3600
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, year) * float64(time.Second))
	}
	return 0
}

// productToken returns the name that text starts with. The RFC has no digits in one, but crawlers do.
func productToken(text string) string {
	rest := strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
	return strings.ToLower(text[:len(text)-len(rest)])
}

// For returns the rules for a product token or a whole User-Agent: those of the first product in it
// that the file names, else those for "*".
func (f *File) For(userAgent string) *Rules {
	var browser *Rules
	isProduct := true
	for word := range strings.FieldsFuncSeq(userAgent, func(r rune) bool { return strings.ContainsRune(" \t;,()", r) }) {
		token := productToken(word)
		isProduct = isProduct || strings.HasPrefix(word[len(token):], "/")
		if rules := f.agents[token]; rules != nil && token != "" && isProduct {
			if !slices.Contains(browserTokens, token) {
				return rules
			}
			browser = cmp.Or(browser, rules)
		}
		isProduct = token == "compatible"
	}
	return cmp.Or(browser, f.agents["*"], &Rules{})
}

// Crawlers put these before their own name.
var browserTokens = []string{"mozilla", "applewebkit", "gecko", "chrome", "safari", "firefox"}
