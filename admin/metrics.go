package admin

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spidergate/spidergate/policy"
)

// Any proxy user name makes a crawl, and reloads bring new scripts, so each label takes only so many
// values. The rest count as otherLabel.
const (
	maxLabelValues = 100
	otherLabel     = "_other"
)

// A labelled holds a V for each value of one label. Finding one that exists takes no lock.
type labelled[V any] struct {
	create func(label string) V
	known  atomic.Pointer[map[string]V]
	adding sync.Mutex
}

func newLabelled[V any](create func(label string) V) *labelled[V] {
	l := &labelled[V]{create: create}
	l.known.Store(&map[string]V{})
	return l
}

func (l *labelled[V]) find(label string) (found V, ok bool) {
	known := *l.known.Load()
	if found, ok = known[label]; !ok && len(known) >= maxLabelValues {
		found, ok = known[otherLabel]
	}
	return found, ok
}

func (l *labelled[V]) get(label string) V {
	if found, ok := l.find(label); ok {
		return found
	}
	l.adding.Lock()
	defer l.adding.Unlock()
	if found, ok := l.find(label); ok {
		return found
	}
	known := maps.Clone(*l.known.Load())
	if label = strings.Clone(label); len(known) >= maxLabelValues {
		label = otherLabel
	}
	known[label] = l.create(label)
	l.known.Store(&known)
	return known[label]
}

// crawlMetrics are one crawl's series, looked up once rather than for each request.
type crawlMetrics struct {
	byOutcome        []prometheus.Counter // in the order of outcomes
	byStatusClass    []prometheus.Counter // 1xx to 5xx
	links            prometheus.Counter
	blocked, dropped *labelled[prometheus.Counter]
}

// newDecisionCounter registers the metrics of requests, and returns the observer that counts them.
func newDecisionCounter(registry prometheus.Registerer) func(*policy.Decision) {
	family := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	requests := family("spidergate_requests_total", "Requests from crawlers, by what became of them.", "crawl", "outcome")
	responses := family("spidergate_responses_total", "Answers to crawlers, by the class of their status.", "crawl", "class")
	blocked := family("spidergate_blocked_total", "Requests refused and responses filtered, by rule.", "crawl", "rule")
	links := family("spidergate_links_allowed_total", "Links on pages that passed the chain.", "crawl")
	dropped := family("spidergate_links_dropped_total", "Links dropped from pages, by rule.", "crawl", "rule")

	crawls := newLabelled(func(crawl string) *crawlMetrics {
		byRule := func(family *prometheus.CounterVec) *labelled[prometheus.Counter] {
			return newLabelled(func(rule string) prometheus.Counter { return family.WithLabelValues(crawl, rule) })
		}
		m := &crawlMetrics{links: links.WithLabelValues(crawl), blocked: byRule(blocked), dropped: byRule(dropped)}
		for _, outcome := range outcomes {
			m.byOutcome = append(m.byOutcome, requests.WithLabelValues(crawl, string(outcome)))
		}
		for class := 1; class <= 5; class++ {
			m.byStatusClass = append(m.byStatusClass, responses.WithLabelValues(crawl, strconv.Itoa(class)+"xx"))
		}
		return m
	})
	return func(d *policy.Decision) { crawls.get(d.Crawl).count(d) }
}

func (m *crawlMetrics) count(d *policy.Decision) {
	if i := slices.Index(outcomes, d.Outcome); i >= 0 {
		m.byOutcome[i].Inc()
	}
	// RFC 9110 has clients treat a status past 599 as a 5xx.
	m.byStatusClass[max(1, min(d.Status/100, 5))-1].Inc()
	if d.BlockedBy != "" {
		m.blocked.get(d.BlockedBy).Inc()
	}
	if d.Links > 0 {
		m.links.Add(float64(d.Links))
	}
	for middleware, links := range d.DroppedBy {
		m.dropped.get(middleware).Add(float64(links))
	}
}

// metricsHandler serves what this process has done. A crawl's stats would not do: replicas share
// them, so Prometheus would add them up twice.
func (a *api) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGaugeVec(prometheus.GaugeOpts{Name: "spidergate_build_info", Help: "Always 1; the label has the version."},
		[]string{"version"}).WithLabelValues(a.Version).Set(1)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "spidergate_event_listeners", Help: "Open event streams."},
		func() float64 { return float64(len(a.listeners)) })
	if a.Connections != nil {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: "spidergate_connections", Help: "Open connections from crawlers."},
			func() float64 { return float64(a.Connections()) })
	}
	a.Engine.Observe(newDecisionCounter(registry))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
