package service

import (
	"path/filepath"

	"github.com/scheduler/scheduler/internal/app/service/watchdog"
)

// watchedParts returns the parts that must answer if this instance is to lead. A run with a goal has none, because
// somebody waits for it and can end it.
func (s *Service) watchedParts() []watchdog.Part {
	if s.current.Load().options.Goal != Forever {
		return nil
	}
	parts := []watchdog.Part{watchdog.DataFolder(s.Dir.Root()), watchdog.Loop(s.builder.requests.Progress)}
	if shared := filepath.Dir(s.Dir.Logs()); shared != s.Dir.Root() {
		parts = append(parts, watchdog.SharedFolder(shared))
	}
	return parts
}

// startWatchdog does nothing if the watchdog runs already.
func (s *Service) startWatchdog() {
	if parts := s.watchedParts(); parts != nil {
		s.leadership.Watchdog.Start(watchdog.Tick, parts...)
	}
}

// publishWatchdog adds a metric for each watched part. It may be called only once.
func (s *Service) publishWatchdog() {
	for _, part := range s.watchedParts() {
		s.builder.metrics.WatchStuck(part.Name, func() bool { return s.leadership.Watchdog.IsStuck(part.Name) })
	}
}
