package retention

import (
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
	start := db.Before(cutoff)
	for before := start; before.ID != ""; {
		var batch db.Batch
		tasks, err := store.Tasks(ctx, db.TaskQuery{WithDiscarded: true, Newest: page, Before: before})
		before = db.Position{}
		for _, t := range tasks {
			if before = (db.Position{Created: t.Created, ID: string(t.ID)}); t.Status.Done() && !inUse(Place{t.Repo, t.Commit}) {
				batch.DeleteTasks = append(batch.DeleteTasks, t.ID)
			}
		}
		if err := deleteAll(ctx, store, batch, err, &removed); err != nil {
			return removed, err
		}
	}
	for before := start; before.ID != ""; {
		var batch db.Batch
		jobs, err := store.Jobs(ctx, db.JobQuery{Newest: page, Before: before})
		before = db.Position{}
		for _, j := range jobs {
			// A regular job whose commit has left the window may never finish.
			if before = (db.Position{Created: j.Created, ID: string(j.ID)}); (j.Status.Done() || j.Kind == types.JobRegular) && !inUse(Place{j.Repo, j.Commit}) {
				batch.DeleteJobs = append(batch.DeleteJobs, j.ID)
			}
		}
		if err := deleteAll(ctx, store, batch, err, &removed); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

func deleteAll(ctx context.Context, store db.DB, batch db.Batch, err error, removed *int64) error {
	if err != nil || batch.Empty() {
		return err
	}
	if err = store.Write(ctx, batch); err == nil {
		*removed += int64(len(batch.DeleteTasks) + len(batch.DeleteJobs))
	}
	return err
}

// cutoffOf finds, to the second, the earliest time before which are all the tasks that are too old or too many.
func cutoffOf(ctx context.Context, store db.DB, limit Limit) (time.Time, error) {
	if limit.Size == None().Size {
		return limit.cutoff(), nil
	}
	low, high := time.Unix(0, 0), time.Now()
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
	if high.Before(limit.cutoff()) {
		return limit.cutoff(), nil
	}
	return high, nil
}
