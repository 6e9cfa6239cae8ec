package policy

import (
	"time"

	"github.com/spidergate/spidergate/internal/urls"
)

// DefaultCrawl is the crawl of a request that names none.
const DefaultCrawl = "default"

// The default crawl is whatever someone last tried, so it is forgotten far sooner than a named one.
const defaultCrawlIdleTimeout = time.Hour

var (
	startURLs = &Setting[[]string]{Name: "START_URLS", Default: []string{}, CrawlWide: true,
		Help:  "URLs that have depth 0 and, with their own redirects, are exempt from offsite.",
		Parse: func(value any) ([]string, error) { return parseList(value, parseStartURL) }}
	unknownURLs = String("UNKNOWN_URLS", "start",
		"What becomes of a URL with no lineage: a start request, or a refusal.", "start", "refuse")
	enforce = Bool("ENFORCE", true,
		"With false nothing is changed or refused; what would have happened is counted and logged.")
	blockedLinks = String("BLOCKED_LINKS", "rename",
		"Whether a dropped link's href is renamed to data-blocked, or pages are kept as they are.", "rename", "keep")
	refusalStatus = Int("REFUSAL_STATUS", 403, 200, 599, "The status of a refusal.")
	trustMeta     = Bool("TRUST_META", false, "Honour allow_offsite and depth_reset in Spidergate-Meta.")
	idleTimeout   = &Setting[Seconds]{Name: "CRAWL_IDLE_TIMEOUT", Default: Seconds{30 * 24 * time.Hour}, CrawlWide: true,
		Help:  "Seconds without a request after which a crawl is forgotten; 0 is never. For the default crawl it is 3600 unless set.",
		Parse: parseSeconds}
	downloadTimeout = Duration("DOWNLOAD_TIMEOUT", 3*time.Minute,
		"Seconds to wait for a response's head, for the whole of a page, and for each part of any other body; 0 is no limit.")
	downloadMaxSize = Count("DOWNLOAD_MAXSIZE", 0, "The largest response body, in bytes; 0 is no limit. With ENFORCE off there is none.")

	coreSettings = []AnySetting{startURLs, unknownURLs, enforce, blockedLinks, refusalStatus, trustMeta,
		idleTimeout, downloadTimeout, downloadMaxSize}
)

func parseStartURL(value any) (string, error) {
	text, _ := value.(string)
	if _, err := urls.Parse(text); err != nil {
		return "", want("a URL such as https://example.com/", value)
	}
	return text, nil
}

// Transfer is what the settings ask of the side that moves the bytes.
type Transfer struct {
	// Timeout and MaxSize are DOWNLOAD_TIMEOUT and DOWNLOAD_MAXSIZE; 0 is no limit.
	Timeout time.Duration
	MaxSize int64
	// Rewrites is whether dropped links are renamed in pages.
	Rewrites bool
	// Enforces is ENFORCE.
	Enforces bool
	// RefusalStatus is REFUSAL_STATUS.
	RefusalStatus int
}

// A section is the settings and middlewares for some hosts of a crawl: those that an entry under
// "hosts" covers, or all the others.
type section struct {
	Transfer
	refuseUnknown bool
	trustMeta     bool
	instances     []*instance // by stage
}

func newSection(settings view) *section {
	s := &section{
		Transfer: Transfer{
			Timeout:       downloadTimeout.in(settings).Duration,
			MaxSize:       int64(downloadMaxSize.in(settings)),
			Enforces:      enforce.in(settings),
			RefusalStatus: refusalStatus.in(settings),
			Rewrites:      enforce.in(settings) && blockedLinks.in(settings) != "keep",
		},
		refuseUnknown: unknownURLs.in(settings) == "refuse",
		trustMeta:     trustMeta.in(settings),
	}
	if !s.Enforces {
		s.MaxSize = 0
	}
	return s
}
