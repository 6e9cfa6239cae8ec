package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spidergate/spidergate/admin"
	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// A service is a running spidergate. Its parts are started in order, and stopped in reverse.
type service struct {
	*setup
	log       *slog.Logger
	authority *certs.Authority
	token     string
	engine    *policy.Engine
	proxy     *proxy.Server

	// addresses has that of each gateway, the main one first.
	addresses    []net.Addr
	adminAddress net.Addr
	// failed gets the error of a listener that stops by itself.
	failed chan error
	stops  []func() error
}

// A storeOpener opens the state that a service keeps.
type storeOpener func(context.Context, state.Options) (state.Store, error)

// openStore opens the configured store.
func (s *setup) openStore(ctx context.Context, o state.Options) (state.Store, error) {
	if s.State.RedisURL != "" {
		store, err := state.OpenRedis(ctx, s.State.RedisURL, o)
		return store, within("state.redis_url", err)
	}
	store, err := state.OpenDisk(filepath.Join(s.DataDir, "state"), o)
	return store, within("data_dir", err)
}

func within(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}

func startService(ctx context.Context, s *setup, log *slog.Logger, openStore storeOpener, recordings *recordings) (*service, error) {
	svc := &service{setup: s, log: log, failed: make(chan error, 1)}
	if err := svc.start(ctx, openStore, recordings); err != nil {
		return nil, errors.Join(err, svc.stop())
	}
	return svc, nil
}

func (svc *service) onStop(stop func() error) { svc.stops = append(svc.stops, stop) }

func (svc *service) stop() (err error) {
	for _, stop := range slices.Backward(svc.stops) {
		err = errors.Join(err, stop())
	}
	svc.stops = nil
	return err
}

func (svc *service) start(ctx context.Context, openStore storeOpener, recordings *recordings) (err error) {
	if err := os.MkdirAll(svc.DataDir, 0o700); err != nil {
		return within("data_dir", err)
	}
	if svc.authority, err = svc.openAuthority(); err != nil {
		return err
	}
	if svc.token, err = svc.adminToken(); err != nil {
		return err
	}
	network := upstream.New(svc.upstream)
	svc.onStop(func() error { network.Close(); return nil })
	store, err := openStore(ctx, svc.storeOptions(svc.log))
	if err != nil {
		return err
	}
	svc.onStop(store.Close)
	if recordings.replaying() {
		store = state.Unpaced(store)
	}

	var listeners []net.Listener
	for _, g := range append(svc.gateways(), gateway{key: "admin.listen", address: svc.Admin.Listen}) {
		// The proxy turns TCP keep-alive on where it needs it, and the API's event stream has a heartbeat.
		ln, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", g.address)
		if err != nil {
			return within(g.key, err)
		}
		svc.onStop(func() error { ln.Close(); return nil })
		network.Forbid(ln.Addr())
		listeners = append(listeners, ln)
	}
	// This comes late, so that a start that fails leaves no empty recording and overwrites none.
	transport, finish, err := recordings.transport(network, svc.log)
	if err != nil {
		return err
	}
	svc.onStop(finish)
	if err := svc.startEngine(ctx, transport, store); err != nil {
		return err
	}
	pipeline := proxy.NewPipeline(svc.engine, transport, svc.limits)
	pipeline.WithLineage = recordings.inUse()
	svc.proxy = proxy.NewServer(pipeline, svc.authority, svc.access)
	svc.serveAdmin(listeners[len(listeners)-1])
	for i, g := range svc.gateways() {
		svc.addresses = append(svc.addresses, listeners[i].Addr())
		go func() { svc.fail(within(g.key, svc.proxy.Serve(listeners[i], g.crawl))) }()
	}
	svc.onStop(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), seconds(svc.Limits.ShutdownTimeout))
		defer cancel()
		return within("limits.shutdown_timeout", svc.proxy.Shutdown(ctx))
	})
	return nil
}

func (s *setup) storeOptions(log *slog.Logger) state.Options {
	return state.Options{CacheURLs: s.State.CacheURLs, MaxCrawls: s.Limits.Crawls, Log: log}
}

func (c *config) openItems() (*os.File, error) {
	items, err := os.OpenFile(c.Items, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return items, within("items", err)
}

func (svc *service) startEngine(ctx context.Context, transport http.RoundTripper, store state.Store) (err error) {
	o := policy.Options{Store: store, Log: svc.log, Transport: transport, MaxLinks: svc.Limits.PageLinks}
	if svc.Items != "" {
		items, err := svc.openItems()
		if err != nil {
			return err
		}
		svc.onStop(items.Close)
		o.Items = items
	}
	if svc.engine, err = policy.NewEngine(ctx, svc.policy, o); err != nil {
		return err
	}
	svc.onStop(svc.engine.Close)
	return nil
}

func (svc *service) serveAdmin(ln net.Listener) {
	api := admin.New(admin.Options{Engine: svc.engine, Token: svc.token, CA: svc.authority.PEM(),
		Version: version(), Connections: svc.proxy.Connections})
	server := &http.Server{Handler: api, ReadTimeout: 30 * time.Second, IdleTimeout: svc.limits.IdleTimeout,
		ErrorLog: slog.NewLogLogger(svc.log.Handler(), slog.LevelWarn)}
	svc.adminAddress = ln.Addr()
	svc.onStop(server.Close)
	go func() {
		if err := server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			svc.fail(within("admin.listen", err))
		}
	}()
}

func (svc *service) fail(err error) {
	if err != nil {
		select {
		case svc.failed <- err:
		default:
		}
	}
}
