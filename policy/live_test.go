package policy_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

// Users have this on disk, so every later release must read it.
const liveFormat1 = `{"format":1,"crawls":{"":{"DEPTH_LIMIT":{"value":4,"over":"2"}},"news":{"SPIDER_MIDDLEWARES.depth":{"value":10,"over":""}}}}`

func storeWith(t *testing.T, liveSettings string) state.Store {
	t.Helper()
	store, err := state.OpenMemory(state.Options{})
	if err == nil && liveSettings != "" {
		err = store.SaveSettings(t.Context(), []byte(liveSettings), 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestLiveSettingsKeepTheirFormat(t *testing.T) {
	config := policy.Config{Middlewares: builtin.All(), Settings: map[string]any{"DEPTH_LIMIT": 2}}

	written := policytest.NewWith(t, config, policy.Options{Store: storeWith(t, "")})
	written.Set(map[string]any{"DEPTH_LIMIT": 4})
	check(t, "changing", written.Engine.Change(t.Context(), "news", map[string]any{"SPIDER_MIDDLEWARES": map[string]any{"depth": 10}}, nil), nil)
	stored, _, err := written.Engine.Store.LoadSettings(t.Context())
	check(t, "loading", err, nil)
	check(t, "what is stored", string(stored), liveFormat1)

	settings, _ := policytest.NewWith(t, config, policy.Options{Store: storeWith(t, liveFormat1)}).Engine.Settings("news")
	check(t, "what is read", []json.RawMessage{settings["DEPTH_LIMIT"], settings["SPIDER_MIDDLEWARES"]},
		[]json.RawMessage{[]byte("4"), []byte(`{"depth":10}`)})

	_, err = policy.NewEngine(t.Context(), config, policy.Options{Store: storeWith(t, `{"format":2,"crawls":[]}`)})
	check(t, "a newer format", fmt.Sprint(err), "the live settings have format 2, and this spidergate reads up to 1; upgrade it")
}
