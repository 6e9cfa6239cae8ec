package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/spidergate/spidergate/internal/suggest"
)

// MetaHeader carries a request's Meta from the crawler, as a JSON object.
const MetaHeader = "Spidergate-Meta"

// Meta holds a request's own options, from the crawler or from a hook.
type Meta struct {
	// HandleHTTPStatusList, if not nil, replaces the statuses that httperror allows.
	HandleHTTPStatusList []int          `json:"handle_httpstatus_list,omitzero"`
	HandleHTTPStatusAll  bool           `json:"handle_httpstatus_all,omitzero"`
	ReferrerPolicy       ReferrerPolicy `json:"referrer_policy,omitzero"`
	// Errback sends a response that an input hook failed to the crawler, whole.
	Errback      bool `json:"errback,omitzero"`
	AllowOffsite bool `json:"allow_offsite,omitzero"`
	DepthReset   bool `json:"depth_reset,omitzero"`
	// Values are the middlewares' own. Those set on a link come back as encoding/json decodes them.
	Values map[string]any `json:"values,omitzero"`
}

var metaOptions = map[string]func(*Meta, any) error{
	"handle_httpstatus_list": func(m *Meta, v any) (err error) { m.HandleHTTPStatusList, err = ParseStatuses(v); return },
	"handle_httpstatus_all":  func(m *Meta, v any) (err error) { m.HandleHTTPStatusAll, err = parseBool(v); return },
	"referrer_policy":        func(m *Meta, v any) (err error) { m.ReferrerPolicy, err = ParseReferrerPolicy(v); return },
	"errback":                func(m *Meta, v any) (err error) { m.Errback, err = parseBool(v); return },
	"allow_offsite":          func(m *Meta, v any) (err error) { m.AllowOffsite, err = parseBool(v); return },
	"depth_reset":            func(m *Meta, v any) (err error) { m.DepthReset, err = parseBool(v); return },
}

// Set sets the option of that name in Spidergate-Meta, or else one of the Values. Nil unsets it.
func (m *Meta) Set(key string, value any) error {
	set, isOption := metaOptions[key]
	switch {
	case isOption && value != nil:
		return set(m, value)
	case isOption:
		others := m.All()
		delete(others, key)
		*m = Meta{}
		for key, value := range others {
			_ = m.Set(key, value) // it has been set before
		}
	case value == nil:
		delete(m.Values, key)
	case m.Values == nil:
		m.Values = map[string]any{key: value}
	default:
		m.Values[key] = value
	}
	return nil
}

// All returns the options that are set and the Values, as Set takes them. It is nil if there are none.
func (m *Meta) All() map[string]any {
	if m.HandleHTTPStatusList == nil && len(m.Values) == 0 && m.ReferrerPolicy == NoPolicy &&
		!m.HandleHTTPStatusAll && !m.Errback && !m.AllowOffsite && !m.DepthReset {
		return nil
	}
	options, all := *m, map[string]any{}
	options.Values = nil
	encoded, _ := json.Marshal(options) // only Values could fail
	_ = json.Unmarshal(encoded, &all)
	maps.Copy(all, m.Values)
	return all
}

func (m *Meta) encode() (entries map[string]json.RawMessage, err error) {
	all := m.All()
	if all == nil {
		return nil, nil
	}
	entries = map[string]json.RawMessage{}
	for key, value := range all {
		if entries[key], err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// ErrBadMeta marks the errors of a Spidergate-Meta header that cannot be used.
var ErrBadMeta = errors.New("bad " + MetaHeader)

func (m *Meta) parse(headers []string) error {
	if len(headers) > 1 {
		return fmt.Errorf("%w: sent %d times; send one JSON object", ErrBadMeta, len(headers))
	}
	var document any
	if err := json.Unmarshal([]byte(headers[0]), &document); err != nil {
		return fmt.Errorf("%w: not JSON: %w", ErrBadMeta, err)
	}
	options, ok := document.(map[string]any)
	if !ok {
		return fmt.Errorf("%w: %w", ErrBadMeta, want("a JSON object", document))
	}
	for key, value := range options {
		var err error
		if set, ok := metaOptions[key]; !ok {
			err = suggest.Unknown("key", key, maps.Keys(metaOptions))
		} else if value != nil {
			err = set(m, value)
		}
		if err != nil {
			return fmt.Errorf("%w: %s: %w", ErrBadMeta, key, err)
		}
	}
	return nil
}
