package service

import (
	"context"
	"errors"
	"slices"

	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

// BisectTask names the task of "scheduler bisect". It is not the task of "scheduler run", so that the two keep their
// results apart. For run, one pass makes a commit green, and a bisection that repeats a commit dozens of times would
// find such a pass. And neither command discards the other's results when it is given another command, or --fresh.
const BisectTask types.TaskName = "bisect"

// Bisection gathers what the report of a finished bisection needs.
func (s *Service) Bisection(ctx context.Context, summary *loop.Summary) (*report.Bisection, error) {
	if summary.Bisection == nil {
		return nil, errors.New("the bisection stopped before the repository had been read")
	}
	w := s.Watchers()[0]
	b := &report.Bisection{State: summary.Bisection, Settings: *s.Options().Bisect, Shallow: w.Shallow(), LogPath: s.logs.File}
	if len(summary.Obstacles) > 0 {
		b.Obstacle = summary.Obstacles[0].Cause
	}
	ids := slices.Clone(b.Commits)
	for _, c := range b.Candidates {
		ids = append(ids, c.Commit)
	}
	var err error
	b.Descriptions, err = w.Describe(ctx, ids)
	if err != nil {
		s.Log.Warn("cannot read the commits' subjects", "error", err)
	}
	shown := slices.DeleteFunc([]*types.Task{b.LastFailure, b.LastWithoutResult}, func(t *types.Task) bool { return t == nil })
	if err := s.logs.Download(ctx, shown); err != nil {
		s.Log.Warn("cannot download all of the tasks' logs", "error", err)
	}
	return b, nil
}
