package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// serve runs the proxy until a signal stops it. SIGHUP reloads the policy.
func (inv *invocation) serve(cmd *cobra.Command, _ []string) error {
	s, err := inv.load(defaultConfig())
	if err != nil {
		return err
	}
	log, err := s.startLog(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	recordings, err := inv.recordings.open(log)
	if err != nil {
		return err
	}
	defer recordings.close()
	// A signal is lost if its channel is full, so a reload that waits must not share one with a stop.
	stops, reloads := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(reloads, syscall.SIGHUP)
	paceCollector()
	svc, err := startService(cmd.Context(), s, log, s.openStore, recordings)
	if err != nil {
		return err
	}
	if err := svc.announce(cmd.OutOrStdout()); err != nil {
		return errors.Join(err, svc.stop())
	}
	for {
		select {
		case err := <-svc.failed:
			return errors.Join(err, svc.stop())
		case <-reloads:
			svc.reload(cmd.Context(), inv)
		case <-stops:
			signal.Reset(os.Interrupt, syscall.SIGTERM) // so that a second one ends the process at once
			log.Info("stopping once the requests in flight are done")
			return svc.stop()
		}
	}
}

// reload puts the file's policy and passwords in force, or changes nothing.
func (svc *service) reload(ctx context.Context, inv *invocation) {
	next, err := inv.load(defaultConfig())
	if err == nil {
		err = svc.engine.Reload(ctx, next.policy)
	}
	if err != nil {
		svc.log.Error("reload failed, and the old policy stays in force", "error", err)
		return
	}
	svc.proxy.SetAccess(next.access)
	svc.log.Info("policy reloaded", "file", next.file)
	if keys := svc.needRestart(next.config); keys != nil {
		svc.log.Warn("these keys have changed, and take effect only after a restart", "keys", keys)
	}
}

func (c *config) needRestart(next *config) (keys []string) {
	reloaded := map[string]bool{"settings": true, "hosts": true, "crawls": true, "scripts": true, "client_networks": true}
	for field, value := range reflect.ValueOf(*c).Fields() {
		key := field.Tag.Get("json")
		if key != "" && !reloaded[key] && !reflect.DeepEqual(value.Interface(), reflect.ValueOf(*next).FieldByIndex(field.Index).Interface()) {
			keys = append(keys, key)
		}
	}
	if !slices.Equal(c.gateways()[1:], next.gateways()[1:]) {
		keys = append(keys, "crawls.*.listen")
	}
	return keys
}
