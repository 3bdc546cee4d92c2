package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/types"
)

const (
	// firstSweep comes early, for a service that is often restarted.
	firstSweep = time.Minute
	// usageLife is how long what is in use is believed while records are deleted.
	usageLife = time.Second
)

// keepSweeping applies a setup's retention until ctx ends. A run with a goal sees only some branches, and so cannot tell what is in use.
func (s *Service) keepSweeping(ctx context.Context, u *setup) {
	for wait := min(firstSweep, u.Retention.Interval); u.Goal == Forever && !u.DryRun && retry.Sleep(ctx, wait); wait = u.Retention.Interval {
		if !s.isLeader() {
			continue
		}
		if err := s.sweep(ctx, u); err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot clean up; the next sweep tries again", "error", err)
		}
	}
}

// sweep spares all that has been used since the oldest unfinished task was made, which covers the logs and the outputs of all of them.
func (s *Service) sweep(ctx context.Context, u *setup) error {
	users := s.store.Users()
	used, err := s.usage(ctx, u)
	if err != nil {
		return err
	}
	spareSince := used.since.Add(-retention.CoarsestTime)
	logs, logsErr := retention.Sweep(whileLeading{ctx, s}, u.Retention.Logs, spareSince, s.Dir.LogFiles())
	var blobs retention.Removed
	var blobsErr error
	// The inputs of a task from before the start are not known.
	if !used.since.Before(s.leadsSince) {
		blobs, blobsErr = s.sweepBlobs(ctx, u, spareSince)
	}
	s.store.ForgetUses(slices.DeleteFunc(users, func(id types.TaskID) bool { return used.unfinished[id] }))
	caches, cachesErr := s.sweepCaches(ctx, u)
	var usageErr error
	records, err := retention.SweepRecords(ctx, s.DB, u.Retention.Records, spareSince, func(p retention.Place) bool {
		if usageErr == nil && time.Since(used.taken) > usageLife {
			used, usageErr = s.usage(ctx, u)
		}
		return usageErr != nil || used.unread[p.Repo] || used.places[p]
	})
	if freed := logs.Bytes + blobs.Bytes + caches.Bytes; freed+records > 0 {
		s.Log.Info("cleaned up", "records", records, "log_files", logs.Items, "blobs", blobs.Items, "caches", caches.Items, "bytes", freed)
	}
	return errors.Join(logsErr, blobsErr, cachesErr, usageErr, err)
}

// whileLeading is for a sweep of shared files, which asks Err before each removal. To cancel it would come too late for a process that wakes from a pause.
type whileLeading struct {
	context.Context
	service *Service
}

func (c whileLeading) Err() error {
	if _, sure := c.service.sureToLead(); !sure {
		return errInDoubt
	}
	return c.Context.Err()
}

func (s *Service) sweepCaches(ctx context.Context, u *setup) (retention.Removed, error) {
	if u.Retention.Caches == retention.None() {
		return retention.Removed{}, nil
	}
	all := s.worker.Caches()
	for _, source := range u.prepared {
		all = append(all, source.Caches()...)
	}
	return retention.Sweep(ctx, u.Retention.Caches, time.Now(), slices.Values(all))
}

func (s *Service) sweepBlobs(ctx context.Context, u *setup, spareSince time.Time) (retention.Removed, error) {
	removed, err := s.store.Sweep(whileLeading{ctx, s}, u.Retention.Blobs, spareSince)
	for i := 0; i < len(u.loop.Sources) && removed.Items > 0; i++ {
		u.loop.Sources[i].ForgetInputs()
	}
	byAge := retention.Limit{Age: u.Retention.Blobs.Age, Size: retention.None().Size}
	_, notesErr := retention.Sweep(ctx, byAge, spareSince, s.Dir.PreparedNotes())
	return removed, errors.Join(err, notesErr)
}

// usage is what the loop needs at one time.
type usage struct {
	// since is when the oldest unfinished task was made, or else when the reading began. taken is when it ended.
	since, taken time.Time
	unfinished   map[types.TaskID]bool
	places       map[retention.Place]bool
	// Of a repository that is unread, any commit may be needed.
	unread map[types.Repo]bool
}

func (u *usage) add(repo types.Repo, commit types.CommitID) {
	u.places[retention.Place{Repo: repo, Commit: commit}] = true
}

func (s *Service) usage(ctx context.Context, u *setup) (*usage, error) {
	used := &usage{since: time.Now(), unfinished: map[types.TaskID]bool{}, places: map[retention.Place]bool{}, unread: map[types.Repo]bool{}}
	tasks, tasksErr := s.DB.Tasks(ctx, db.TaskQuery{Unfinished: true, WithDiscarded: true})
	jobs, err := s.DB.Jobs(ctx, db.JobQuery{OpenRequests: true})
	err = errors.Join(tasksErr, err)
	for _, t := range tasks {
		used.add(t.Repo, t.Commit)
		if used.unfinished[t.ID] = true; t.Created.Before(used.since) {
			used.since = t.Created
		}
	}
	for _, j := range jobs {
		used.add(j.Repo, j.Commit)
	}
	for _, w := range u.watchers {
		err = errors.Join(err, s.addScheduled(ctx, used, w.Name))
	}
	used.taken = time.Now()
	return used, err
}

func (s *Service) addScheduled(ctx context.Context, used *usage, repo types.Repo) error {
	snapshot := s.desk.Snapshot(repo)
	if used.unread[repo] = snapshot == nil; snapshot == nil {
		return nil
	}
	headOnly := map[types.TaskName]bool{}
	for _, c := range snapshot.Commits {
		if used.add(repo, c.ID); c.Head && c.File != nil {
			for _, name := range c.File.HeadOnlyTasks() {
				headOnly[name] = true
			}
		}
	}
	// Without its jobs, a change would be tried again.
	for _, try := range snapshot.Tries {
		used.add(repo, try.Commit)
	}
	for name := range headOnly {
		runs, err := s.DB.Tasks(ctx, loop.RecentRuns(repo, name))
		if err != nil {
			return err
		}
		for _, t := range runs {
			used.add(repo, t.Commit)
		}
	}
	return nil
}
