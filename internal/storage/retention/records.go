package retention

import (
	"cmp"
	"context"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// page is how many records are read, and at most deleted, at once. Other writes get their turn in between.
const page = 250

// Place is a commit of a repository. Its records are kept or deleted whatever ref they were for.
type Place struct {
	Repo   types.Repo
	Commit types.CommitID
}

// SweepRecords deletes the finished tasks and jobs that were made before the limit's age, or
// before the newest tasks of its size. It spares those at a place that is in use.
func SweepRecords(ctx context.Context, store db.DB, limit Limit, spareSince time.Time, inUse func(Place) bool) (removed int64, _ error) {
	cutoff, err := cutoffOf(ctx, store, limit)
	if err != nil || cutoff.IsZero() {
		return 0, err
	} else if cutoff.After(spareSince) {
		cutoff = spareSince
	}
	tasks, err := sweepPages(ctx, store, cutoff, func(before db.Position, doomed *db.Batch) (last db.Position, _ error) {
		tasks, err := store.Tasks(ctx, db.TaskQuery{WithDiscarded: true, Newest: page, Before: before})
		for _, t := range tasks {
			if last = (db.Position{Created: t.Created, ID: string(t.ID)}); t.Status.Done() && !inUse(Place{t.Repo, t.Commit}) {
				doomed.DeleteTasks = append(doomed.DeleteTasks, t.ID)
			}
		}
		return last, err
	})
	if err != nil {
		return tasks, err
	}
	jobs, err := sweepPages(ctx, store, cutoff, func(before db.Position, doomed *db.Batch) (last db.Position, _ error) {
		jobs, err := store.Jobs(ctx, db.JobQuery{Newest: page, Before: before})
		for _, j := range jobs {
			// A regular job whose commit has left the window may never finish.
			if last = (db.Position{Created: j.Created, ID: string(j.ID)}); (j.Status.Done() || j.Kind == types.JobRegular) && !inUse(Place{j.Repo, j.Commit}) {
				doomed.DeleteJobs = append(doomed.DeleteJobs, j.ID)
			}
		}
		return last, err
	})
	return tasks + jobs, err
}

// sweepPages deletes what judge dooms on each page before a time, until a page has no last record.
func sweepPages(ctx context.Context, store db.DB, cutoff time.Time, judge func(before db.Position, doomed *db.Batch) (db.Position, error)) (removed int64, err error) {
	for before := db.Before(cutoff); before.ID != "" && err == nil; {
		var doomed db.Batch
		if before, err = judge(before, &doomed); err == nil && !doomed.Empty() {
			if err = store.Write(ctx, doomed); err == nil {
				removed += int64(len(doomed.DeleteTasks) + len(doomed.DeleteJobs))
			}
		}
	}
	return removed, err
}

// cutoffOf finds, to the second, the earliest time before which are all the tasks that are too old or too many.
func cutoffOf(ctx context.Context, store db.DB, limit Limit) (time.Time, error) {
	if limit.Size == None().Size {
		return limit.cutoff(), nil
	}
	low, high := cmp.Or(limit.cutoff(), time.Unix(0, 0)), time.Now()
	total, err := store.CountTasks(ctx, high)
	if err != nil || total <= limit.Size {
		return limit.cutoff(), err
	}
	for high.Sub(low) > time.Second {
		middle := low.Add(high.Sub(low) / 2)
		if older, err := store.CountTasks(ctx, middle); err != nil {
			return time.Time{}, err
		} else if total-older > limit.Size {
			low = middle
		} else {
			high = middle
		}
	}
	return high, nil
}
