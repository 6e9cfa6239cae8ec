package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/urls"
)

// A chain is one crawl's middlewares under one plan. It never changes, so a request that holds it
// sees one policy from start to end.
type chain struct {
	plan     *plan
	stages   []*stage // descending: the order of all hooks but the input hooks
	sections []*section
	starts   map[string]bool // the keys of START_URLS
	// fingerprint stands for all that went into the chain, and is the same in every proxy that has it.
	fingerprint uint32
	instances   []*instance
	editsLinks  bool // some middleware has an output hook

	holders      atomic.Int64 // requests in flight, and the crawl while this is its chain
	closedReason string
}

// A stage is a middleware's place in a chain.
type stage struct {
	name            string
	index, priority int
	hasRule         bool
	dropped         *Counter
}

// An instance is a built middleware. Sections and successive chains share it for as long as the
// settings that it read are the same.
type instance struct {
	Hooks
	name, version string
	crawler       *Crawler
	read          map[string]string
	configured    bool
	fingerprint   uint32
	chains        atomic.Int64
}

// build makes the crawl's chain under a plan, reusing what it can of the previous one.
func (c *crawl) build(p *plan, previous *chain) (*chain, error) {
	settings := p.view(c.name)
	ch := &chain{plan: p, starts: map[string]bool{}}
	for _, text := range startURLs.in(settings) {
		u, _ := urls.Parse(text) // the setting has checked it
		// Crawlers read a refused robots.txt as "no rules", so a start page's own is exempt too.
		ch.starts[u.Key()], ch.starts[u.Origin()+"/robots.txt"] = true, true
	}
	views := []view{settings}
	for _, overrides := range p.hostSettings {
		views = append(views, slices.Concat(settings, overrides))
	}
	digest := xxh3.New()
	fmt.Fprintf(digest, "%s %v", settings.document(), p.hosts.byHost)
	for i, v := range views {
		ch.sections = append(ch.sections, newSection(v))
		if i > 0 {
			fmt.Fprintf(digest, "%s", p.hostSettings[i-1].document())
		}
	}
	for _, def := range slices.Backward(p.ordered(settings)) {
		if def.Priority == 0 {
			continue
		}
		fmt.Fprintf(digest, "%q %q", def.Name, def.Version)
		if err := c.addStage(ch, def, views, previous); err != nil {
			return nil, fmt.Errorf("middleware %s: %w", def.Name, err)
		}
	}
	ch.fingerprint = uint32(digest.Sum64())
	return ch, nil
}

// ordered returns the middlewares with their priorities under settings, ascending, with ties by name.
func (s *schema) ordered(settings view) []Definition {
	defs := slices.Clone(s.middlewares)
	for i, def := range defs {
		if priority, ok := settings.get(priorityPrefix + def.Name).parsed.(int); ok {
			defs[i].Priority = priority
		}
	}
	slices.SortFunc(defs, func(a, b Definition) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Name, b.Name))
	})
	return defs
}

func (c *crawl) addStage(ch *chain, def Definition, views []view, previous *chain) error {
	var candidates []*instance
	if previous != nil {
		for _, old := range previous.instances {
			if old.name == def.Name && old.version == def.Version {
				candidates = append(candidates, old)
			}
		}
	}
	instances := make([]*instance, len(views))
	used := map[*instance]bool{}
	for i, settings := range views {
		found := slices.IndexFunc(candidates, func(in *instance) bool { return in.fits(settings) })
		if found < 0 {
			built, err := c.construct(def, settings)
			if err != nil {
				return err
			}
			found, candidates = len(candidates), append(candidates, built)
		}
		if instances[i] = candidates[found]; !used[instances[i]] {
			used[instances[i]], ch.instances = true, append(ch.instances, instances[i])
		}
	}
	if !slices.ContainsFunc(instances, func(in *instance) bool { return in.configured }) {
		return nil
	}
	for i, in := range instances {
		ch.sections[i].instances = append(ch.sections[i].instances, in)
		ch.editsLinks = ch.editsLinks || in.Output != nil
	}
	ch.stages = append(ch.stages, &stage{name: def.Name, index: len(ch.stages), priority: def.Priority,
		hasRule: slices.ContainsFunc(instances, func(in *instance) bool { return in.Judge != nil }),
		dropped: c.stats.Counter(StatDropped + def.Name)})
	return nil
}

func (in *instance) fits(settings view) bool {
	for name, was := range in.read {
		if settings.get(name).json != was {
			return false
		}
	}
	return true
}

func (c *crawl) construct(def Definition, settings view) (*instance, error) {
	in := &instance{name: def.Name, version: def.Version, read: map[string]string{}}
	in.crawler = &Crawler{Name: c.name, Stats: c.stats, Log: c.log.With("middleware", def.Name),
		Transport: cmp.Or[http.RoundTripper](c.engine.Transport, noNetwork{}), crawl: c, settings: settings, read: in.read}
	var built Middleware
	err := guard(func() (err error) { built, err = def.New(in.crawler); return })
	in.crawler.read = nil
	if errors.Is(err, ErrNotConfigured) {
		in.crawler.opened, in.crawler.closed = nil, nil
		return in, nil
	}
	if err != nil {
		return nil, err
	}
	in.Hooks, in.configured = hooksOf(built), true
	if len(in.names())+len(in.crawler.opened)+len(in.crawler.closed) == 0 {
		return nil, fmt.Errorf("%T has no hook; check the names, receivers and signatures of its methods", built)
	}
	in.fingerprint = uint32(xxh3.HashString(fmt.Sprint(def.Version, in.read)))
	return in, nil
}

func (ch *chain) sectionOf(u URL) *section {
	if len(ch.sections) > 1 {
		for i := range ch.plan.hosts.covering(u.Host(), u.Port()) {
			return ch.sections[i+1]
		}
	}
	return ch.sections[0]
}

// open signals the instances that no earlier chain had. If one fails, none stays open.
func (ch *chain) open() error {
	ch.holders.Store(1)
	for i, in := range ch.instances {
		if in.chains.Add(1) > 1 {
			continue
		}
		for _, opened := range in.crawler.opened {
			if err := guard(func() error { opened(); return nil }); err != nil {
				ch.instances = ch.instances[:i]
				ch.retire(ClosedReconfigured)
				return fmt.Errorf("middleware %s: on opening the crawl: %w", in.name, err)
			}
		}
	}
	return nil
}

// hold keeps the chain open until release. It fails if the chain has closed.
func (ch *chain) hold() bool {
	for n := ch.holders.Load(); n > 0; n = ch.holders.Load() {
		if ch.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// retire closes the chain once the requests in flight have released it.
func (ch *chain) retire(reason string) {
	ch.closedReason = reason
	ch.release()
}

func (ch *chain) release() {
	if ch.holders.Add(-1) > 0 {
		return
	}
	for _, in := range ch.instances {
		if in.chains.Add(-1) > 0 {
			continue
		}
		for _, closed := range in.crawler.closed {
			if err := guard(func() error { closed(ch.closedReason); return nil }); err != nil {
				in.crawler.Log.Error("middleware failed on closing the crawl", "error", err)
			}
		}
	}
}

// MiddlewareInfo describes a middleware's place in a chain.
type MiddlewareInfo struct {
	Name     string `json:"name"`
	Priority int    `json:"priority"`
	// Enabled is false for a middleware that is turned off, or not configured.
	Enabled bool     `json:"enabled"`
	Hooks   []string `json:"hooks"`
}

// Middlewares lists the chain of a crawl, or with "" the one that all crawls start from, ascending.
func (e *Engine) Middlewares(crawl string) ([]MiddlewareInfo, error) {
	p := e.plan.Load()
	ch, err := p.trialChain(crawl)
	if err != nil {
		return nil, err
	}
	hooks := map[string][]string{}
	for _, in := range ch.instances {
		if in.configured {
			hooks[in.name] = in.names()
		}
	}
	var infos []MiddlewareInfo
	for _, def := range p.ordered(p.view(crawl)) {
		names, enabled := hooks[def.Name]
		infos = append(infos, MiddlewareInfo{def.Name, def.Priority, enabled, append([]string{}, names...)})
	}
	return infos, nil
}
