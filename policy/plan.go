package policy

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// Config is a policy as it was configured. Values are as encoding/json decodes them, or text as
// given with -s.
type Config struct {
	Middlewares []Definition
	Settings    map[string]any
	// Overrides win over Settings: they come from variables and flags.
	Overrides map[string]any
	// Crawls and Hosts hold settings by crawl name and by domain. The more specific wins.
	Crawls map[string]map[string]any
	Hosts  map[string]map[string]any
}

// Check reports the first fault in a configuration, by building every chain that it describes.
func (c Config) Check() error {
	p, err := newPlan(c)
	if err != nil {
		return err
	}
	return p.try()
}

// A plan is a checked Config with the live changes on top. It never changes; the next replaces it.
type plan struct {
	*schema
	configured   map[string]layer // by crawl name; "" is all crawls
	live         map[string]layer
	liveVersion  uint64
	hosts        Domains
	hostSettings []view // by entry of hosts, with those of the entries that cover it
}

func newPlan(c Config) (*plan, error) {
	s, err := newSchema(c.Middlewares)
	if err != nil {
		return nil, err
	}
	p := &plan{schema: s, configured: map[string]layer{}}
	if p.configured[""], err = s.parseLayer("settings.", c.Settings); err != nil {
		return nil, err
	}
	overrides, err := s.parseLayer("settings.", c.Overrides)
	if err != nil {
		return nil, err
	}
	maps.Copy(p.configured[""], overrides)
	for _, name := range slices.Sorted(maps.Keys(c.Crawls)) {
		if err := CheckCrawlName(name); err != nil {
			return nil, fmt.Errorf("crawls: %w", err)
		}
		if p.configured[name], err = s.parseLayer("crawls."+name+".settings.", c.Crawls[name]); err != nil {
			return nil, err
		}
	}
	return p, p.addHosts(c.Hosts)
}

func (p *plan) addHosts(hosts map[string]map[string]any) error {
	var entries []domainEntry
	var layers []layer
	names := slices.Sorted(maps.Keys(hosts))
	for i, host := range names {
		entry, err := p.hosts.add(host, i)
		if err != nil {
			return fmt.Errorf("hosts: %w", err)
		}
		for _, other := range p.hosts.byHost[entry.host] {
			if other.port == entry.port && other.index != i {
				return fmt.Errorf("hosts: %q and %q name the same hosts; merge them", names[other.index], host)
			}
		}
		settings, err := p.parseLayer("hosts."+host+".", hosts[host])
		if err != nil {
			return err
		}
		for name := range settings {
			if p.settings[name].crawlWide || strings.HasPrefix(name, priorityPrefix) {
				return fmt.Errorf("hosts.%s.%s: this holds for a whole crawl; move it to settings", host, name)
			}
		}
		entries, layers = append(entries, entry), append(layers, settings)
	}
	for _, entry := range entries {
		var settings view
		for i := range p.hosts.covering(entry.host, entry.port) {
			settings = slices.Insert(settings, 0, layers[i])
		}
		p.hostSettings = append(p.hostSettings, settings)
	}
	return nil
}

// view returns the settings of a crawl, or with "" those that all crawls start from.
func (p *plan) view(crawl string) view {
	settings := view{p.defaults}
	if crawl == DefaultCrawl {
		idle, _ := newValue(Seconds{defaultCrawlIdleTimeout}) // a number cannot fail
		settings = append(settings, layer{idleTimeout.Name: idle})
	}
	return append(settings, p.configured[""], p.live[""], p.configured[crawl], p.live[crawl])
}

// describes reports whether the plan has settings of that name's own, whether or not it has started.
func (p *plan) describes(crawl string) bool {
	return crawl == DefaultCrawl || p.configured[crawl] != nil || p.live[crawl] != nil
}

// try builds each chain that the plan describes, to find what constructors refuse.
func (p *plan) try() error {
	for _, scopes := range []map[string]layer{p.configured, p.live} {
		for name := range scopes {
			if _, err := p.trialChain(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// trialChain builds a chain that is never opened, and so runs no hook.
func (p *plan) trialChain(name string) (*chain, error) {
	return newCrawl(&Engine{Options: Options{Log: slog.New(slog.DiscardHandler)}}, name, nil).build(p, nil)
}
