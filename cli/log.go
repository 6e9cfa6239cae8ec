package cli

import (
	"fmt"
	"io"
	"log/slog"
)

func (c *config) newLogger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.Log.Level)); err != nil {
		return nil, fmt.Errorf("log.level: got %q, want debug, info, warn or error", c.Log.Level)
	}
	switch options := (&slog.HandlerOptions{Level: level}); c.Log.Format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("log.format: got %q, want text or json", c.Log.Format)
}

// startLog returns the configured logger, which has been told of the setup's warnings.
func (s *setup) startLog(w io.Writer) (*slog.Logger, error) {
	log, err := s.newLogger(w)
	if err == nil {
		for _, warning := range s.warnings {
			log.Warn(warning)
		}
	}
	return log, err
}
