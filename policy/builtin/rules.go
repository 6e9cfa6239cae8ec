package builtin

import (
	"fmt"
	"strings"

	"github.com/spidergate/spidergate/policy"
)

var (
	linkAllow          = policy.PatternList("LINK_ALLOW", "Regular expressions, of which a link's URL must match one; none means all.")
	linkDeny           = policy.PatternList("LINK_DENY", "Regular expressions that a link's URL must not match. They win over LINK_ALLOW.")
	linkDenyExtensions = policy.List("LINK_DENY_EXTENSIONS", "File extensions, such as pdf or .tar.gz, of links to drop.", parseExtension)
	linkObeyNoFollow   = policy.Bool("LINK_OBEY_NOFOLLOW", false, "Drop links with rel=nofollow, and all links of a page that says nofollow.")
)

// Rules drops links as a Scrapy LinkExtractor would leave them out. Start requests, redirects and
// embeds are no links, and pass.
var Rules = policy.Definition{
	Name:     "rules",
	Priority: 450,
	Settings: []policy.AnySetting{linkAllow, linkDeny, linkDenyExtensions, linkObeyNoFollow},
	New:      newRules,
}

func parseExtension(value any) (string, error) {
	text, err := policy.ParseString(value)
	if err == nil && (strings.Trim(text, ".") == "" || strings.ContainsAny(text, "*/?#, ")) {
		err = fmt.Errorf("got %q, want an extension such as pdf", text)
	}
	return text, err
}

type rules struct {
	allow, deny      policy.Patterns
	extensions       map[string]bool // in lower case, with no dot in front
	longestExtension int
	obeyNoFollow     bool

	notAllowed, denied, deniedExtension, noFollow *tallied
}

func newRules(c *policy.Crawler) (policy.Middleware, error) {
	m := &rules{allow: linkAllow.Get(c), deny: linkDeny.Get(c), obeyNoFollow: linkObeyNoFollow.Get(c), extensions: map[string]bool{}}
	for _, extension := range linkDenyExtensions.Get(c) {
		m.extensions[strings.ToLower(strings.TrimPrefix(extension, "."))] = true
		m.longestExtension = max(m.longestExtension, len(extension))
	}
	if m.allow.IsEmpty() && m.deny.IsEmpty() && len(m.extensions) == 0 && !m.obeyNoFollow {
		return nil, policy.ErrNotConfigured
	}
	const stat = "rules/filtered"
	m.notAllowed = tally(c, stat, "allow", "add a pattern to LINK_ALLOW", func(*policy.Request) string {
		return "the URL matches no pattern of LINK_ALLOW"
	})
	m.denied = tally(c, stat, "deny", "change LINK_DENY", func(req *policy.Request) string {
		return fmt.Sprintf("the URL matches %s in LINK_DENY", m.deny.First(req.URL))
	})
	m.deniedExtension = tally(c, stat, "extension", "change LINK_DENY_EXTENSIONS", func(req *policy.Request) string {
		return fmt.Sprintf("the extension %s is in LINK_DENY_EXTENSIONS", m.listedExtension(&req.URL))
	})
	m.noFollow = tally(c, stat, "nofollow", "set LINK_OBEY_NOFOLLOW to false", func(*policy.Request) string {
		return "the link or its page says nofollow, and LINK_OBEY_NOFOLLOW is true"
	})
	return m, nil
}

func (m *rules) Judge(req *policy.Request) error {
	switch {
	case req.Kind != policy.Link:
		return nil
	case m.obeyNoFollow && req.NoFollow:
		return m.noFollow.drop(req)
	case m.listedExtension(&req.URL) != "":
		return m.deniedExtension.drop(req)
	case m.deny.Matches(req.URL):
		return m.denied.drop(req)
	case !m.allow.IsEmpty() && !m.allow.Matches(req.URL):
		return m.notAllowed.drop(req)
	}
	return nil
}

func (m *rules) listedExtension(u *policy.URL) string {
	path, _ := keyParts(u)
	for i := max(0, len(path)-m.longestExtension-1); i < len(path); i++ {
		if path[i] == '.' && m.extensions[strings.ToLower(path[i+1:])] {
			return path[i+1:]
		}
	}
	return ""
}

// keyParts returns the path and query in the spelling that is the same for every crawler.
func keyParts(u *policy.URL) (path, query string) {
	if u.Key() == u.String() {
		return u.Path(), u.Query()
	}
	path, query, _ = strings.Cut(u.Key()[len(u.Origin()):], "?")
	return path, query
}
