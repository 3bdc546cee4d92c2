package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/retention"
	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	// firstSweep comes early, for a service that is often restarted.
	firstSweep = time.Minute
	// coarsestTime is that of the file systems that keep times to two seconds.
	coarsestTime = 2 * time.Second
)

// keepSweeping applies a setup's retention until ctx ends.
func (s *Service) keepSweeping(ctx context.Context, u *setup) {
	for wait := min(firstSweep, u.Retention.Interval); !u.DryRun && retry.Sleep(ctx, wait); wait = u.Retention.Interval {
		if err := s.sweep(ctx, u); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot clean up; the next sweep tries again", "error", err)
		}
	}
}

// sweep spares all that has been used since the oldest unfinished task was made, which covers the logs and the outputs of all of them.
func (s *Service) sweep(ctx context.Context, u *setup) error {
	spareSince, finished := time.Now(), s.store.Users()
	tasks, tasksErr := s.DB.Tasks(ctx, db.TaskQuery{Unfinished: true, WithDiscarded: true})
	jobs, err := s.DB.Jobs(ctx, db.JobQuery{OpenRequests: true})
	if err = errors.Join(tasksErr, err); err != nil {
		return err
	}
	unfinished, places := map[types.TaskID]bool{}, map[retention.Place]bool{}
	for _, t := range tasks {
		if unfinished[t.ID], places[retention.Place{Repo: t.Repo, Commit: t.Commit}] = true, true; t.Created.Before(spareSince) {
			spareSince = t.Created
		}
	}
	for _, j := range jobs {
		places[retention.Place{Repo: j.Repo, Commit: j.Commit}] = true
	}
	spareSince = spareSince.Add(-coarsestTime)

	logs, logsErr := retention.Sweep(ctx, u.Retention.Logs, spareSince, retention.Files(s.Dir.Root(), s.Dir.LogFolders()...))
	blobs, blobsErr := s.store.Sweep(ctx, u.Retention.Blobs, spareSince)
	s.store.ForgetUses(slices.DeleteFunc(finished, func(id types.TaskID) bool { return unfinished[id] }))
	for i := 0; i < len(u.loop.Sources) && blobs.Items > 0; i++ {
		u.loop.Sources[i].ForgetInputs()
	}
	all := s.worker.Caches()
	for _, source := range u.prepared {
		all = append(all, source.Caches()...)
	}
	caches, cachesErr := retention.Sweep(ctx, u.Retention.Caches, time.Now(), slices.Values(all))
	records, err := retention.SweepRecords(ctx, s.DB, u.Retention.Records, spareSince, s.placesInUse(u, places))
	if freed := logs.Bytes + blobs.Bytes + caches.Bytes; freed+records > 0 {
		s.Log.Info("cleaned up", "records", records, "log_files", logs.Items, "blobs", blobs.Items, "caches", caches.Items, "bytes", freed)
	}
	return errors.Join(logsErr, blobsErr, cachesErr, err)
}

// placesInUse adds the commits that the loop schedules. Of a repository that has not been read yet, any may be.
func (s *Service) placesInUse(u *setup, places map[retention.Place]bool) func(retention.Place) bool {
	unread := map[types.Repo]bool{}
	for _, w := range u.watchers {
		snapshot := s.desk.Snapshot(w.Name)
		if unread[w.Name] = snapshot == nil; snapshot == nil {
			continue
		}
		for _, c := range snapshot.Commits {
			places[retention.Place{Repo: w.Name, Commit: c.ID}] = true
		}
		// Without its jobs, a change would be tried again.
		for _, try := range snapshot.Tries {
			places[retention.Place{Repo: w.Name, Commit: try.Commit}] = true
		}
	}
	return func(p retention.Place) bool { return unread[p.Repo] || places[p] }
}
