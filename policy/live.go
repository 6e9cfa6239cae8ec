package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/state"
)

const (
	liveFormat    = 1
	maxLiveCrawls = 10_000
)

var (
	// ErrInvalidChange marks the error of a change that was refused for what it holds.
	ErrInvalidChange = errors.New("invalid change")
	// ErrStaleChange means that the settings are no longer those that a change was meant for.
	ErrStaleChange = errors.New("the settings have changed since they were read")
)

// liveDocument is the stored form of the changes made over the API.
type liveDocument struct {
	Format int `json:"format"`
	// Crawls holds changes by crawl name and setting; "" is all crawls.
	Crawls map[string]map[string]liveChange `json:"crawls"`
}

type liveChange struct {
	Value any `json:"value"`
	// Over is the JSON of the configured value when the change was made, or empty if there was none.
	// Once that is edited, the change lapses.
	Over string `json:"over"`
}

func (p *plan) configuredJSON(crawl, name string) string {
	return view{p.configured[""], p.configured[crawl]}.get(name).json
}

func (e *Engine) loadLive(ctx context.Context) (*liveDocument, uint64, error) {
	encoded, version, err := e.Store.LoadSettings(ctx)
	if err != nil {
		return nil, 0, stateError(err)
	}
	doc := &liveDocument{Format: liveFormat, Crawls: map[string]map[string]liveChange{}}
	if version > 0 {
		err = json.Unmarshal(encoded, doc)
	}
	if doc.Format > liveFormat {
		return nil, 0, fmt.Errorf("the live settings have format %d, and this spidergate reads up to %d; upgrade it", doc.Format, liveFormat)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("the live settings are damaged: %w", err)
	}
	return doc, version, nil
}

// withLive returns the plan with other live changes. One that no longer applies, such as the
// priority of a script since removed, is left out but stays stored.
func (e *Engine) withLive(p *plan, doc *liveDocument, version uint64) *plan {
	next := *p
	next.live, next.liveVersion = map[string]layer{}, version
	for crawl, changes := range doc.Crawls {
		next.live[crawl] = layer{}
		for name, change := range changes {
			if parsed, err := p.parseValue(name, change.Value); err == nil {
				next.live[crawl][name] = parsed
			} else {
				e.Log.Warn("live change ignored", "crawl", crawl, "setting", name, "error", err)
			}
		}
	}
	return &next
}

// install puts p in force with the stored live changes, as edit leaves them, or changes nothing.
func (e *Engine) install(ctx context.Context, p *plan, edit func(doc *liveDocument, version uint64) (edited bool, err error)) error {
	for {
		doc, version, err := e.loadLive(ctx)
		if err != nil {
			return err
		}
		edited, err := edit(doc, version)
		if err != nil {
			return err
		}
		maps.DeleteFunc(doc.Crawls, func(_ string, changes map[string]liveChange) bool { return len(changes) == 0 })
		next := e.withLive(p, doc, version)
		if err := next.try(); err != nil {
			return invalidChange{err}
		}
		if edited {
			encoded, err := json.Marshal(doc)
			if err != nil {
				return err
			}
			if err = e.Store.SaveSettings(ctx, encoded, version); errors.Is(err, state.ErrConflict) {
				continue
			} else if err != nil {
				return stateError(err)
			}
			next.liveVersion++
		}
		e.plan.Store(next)
		return nil
	}
}

type invalidChange struct{ error }

func (invalidChange) Is(target error) bool { return target == ErrInvalidChange }

// Reload puts a configuration in force, or changes nothing. A live change lapses if the
// configuration has edited the same setting.
func (e *Engine) Reload(ctx context.Context, config Config) error {
	p, err := newPlan(config)
	if err != nil {
		return err
	}
	e.changing.Lock()
	defer e.changing.Unlock()
	return e.install(ctx, p, func(doc *liveDocument, _ uint64) (edited bool, _ error) {
		for crawl, changes := range doc.Crawls {
			for name, change := range changes {
				if change.Over != p.configuredJSON(crawl, name) {
					delete(changes, name)
					edited = true
					e.Log.Info("live change replaced by the configuration", "crawl", crawl, "setting", name)
				} else {
					shown, _ := json.Marshal(change.Value) // it was decoded from JSON
					e.Log.Info("live change in force", "crawl", crawl, "setting", name, "value", clip(string(shown)))
				}
			}
		}
		return edited, nil
	})
}

func (e *Engine) syncSettings(ctx context.Context) error {
	_, version, err := e.Store.LoadSettings(ctx)
	if err != nil || version == e.plan.Load().liveVersion {
		return stateError(err)
	}
	e.changing.Lock()
	defer e.changing.Unlock()
	return e.install(ctx, e.plan.Load(), func(*liveDocument, uint64) (bool, error) { return false, nil })
}

// Settings returns the settings in force for a crawl, or with "" those that all crawls start from,
// and a tag that changes when they do.
func (e *Engine) Settings(crawl string) (settings map[string]json.RawMessage, tag string) {
	settings = e.plan.Load().view(crawl).document()
	return settings, tagOf(settings)
}

// Changes returns the live changes made for a crawl, or with "" for all crawls, as a merge patch.
func (e *Engine) Changes(crawl string) map[string]json.RawMessage {
	changes := view{e.plan.Load().live[crawl]}.document()
	if string(changes[prioritiesSetting]) == "{}" {
		delete(changes, prioritiesSetting)
	}
	return changes
}

func tagOf(settings map[string]json.RawMessage) string {
	return fmt.Sprintf("%016x", xxh3.Hash(fmt.Appendf(nil, "%s", settings)))
}

// Change applies a JSON merge patch to the live settings of a crawl, or with "" of all crawls: null
// undoes a live change. It is applied whole or not at all, and only if accepts, when not nil, agrees
// to the settings' present tag.
func (e *Engine) Change(ctx context.Context, crawl string, patch map[string]any, accepts func(tag string) bool) error {
	if crawl != "" {
		if err := CheckCrawlName(crawl); err != nil {
			return invalidChange{err}
		}
	}
	e.changing.Lock()
	defer e.changing.Unlock()
	p := e.plan.Load()
	flat, err := p.flatten("", patch)
	if err != nil {
		return invalidChange{err}
	}
	return e.install(ctx, p, func(doc *liveDocument, version uint64) (bool, error) {
		if accepts != nil && !accepts(tagOf(e.withLive(p, doc, version).view(crawl).document())) {
			return false, ErrStaleChange
		}
		if doc.Crawls[crawl] == nil {
			if len(doc.Crawls) >= maxLiveCrawls {
				return false, invalidChange{fmt.Errorf("%d crawls have live settings, which is the limit; undo some", maxLiveCrawls)}
			}
			doc.Crawls[crawl] = map[string]liveChange{}
		}
		changes := doc.Crawls[crawl]
		if priorities, ok := patch[prioritiesSetting]; ok && priorities == nil {
			maps.DeleteFunc(changes, func(name string, _ liveChange) bool { return strings.HasPrefix(name, priorityPrefix) })
		}
		for _, name := range slices.Sorted(maps.Keys(flat)) {
			if raw := flat[name]; raw == nil {
				delete(changes, name)
			} else if parsed, err := p.parseValue(name, raw); err != nil {
				return false, invalidChange{fmt.Errorf("%s: %w", name, err)}
			} else if crawl == "" && parsed.json == (view{p.defaults, p.configured[""]}).get(name).json {
				delete(changes, name) // so that sending back what was read pins nothing
			} else {
				changes[name] = liveChange{Value: raw, Over: p.configuredJSON(crawl, name)}
			}
		}
		return true, nil
	})
}
