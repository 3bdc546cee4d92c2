package retention

import (
	"cmp"
	"context"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// pageSize is how many attempts or jobs are read, and at most deleted, at once. Other writes get their turn between
// two pages.
const pageSize = 250

// RepoCommit is a commit of a repository. All attempts and jobs at one commit are spared together, whichever ref they
// ran for.
type RepoCommit struct {
	Repo   types.Repo
	Commit types.CommitID
}

// SweepRecords deletes old records from a store, and returns how many it has deleted.
//
// It first finds one cutoff: the later of the limit's age and the time after which only limit.Size attempts were
// created, but no later than spareSince. From before that cutoff it deletes the finished attempts and jobs whose
// commit is not in use, and the records of collections. A record of a collection that has no Time is never deleted,
// and neither are the test results of an attempt that stays.
func SweepRecords(ctx context.Context, store db.DB, limit Limit, spareSince time.Time, inUse func(RepoCommit) bool) (removed int64, _ error) {
	cutoff, err := cutoffOf(ctx, store, limit)
	if err != nil || cutoff.IsZero() {
		return 0, err
	}
	if cutoff.After(spareSince) {
		cutoff = spareSince
	}
	survivors := teststore.NewSurvivors()
	tasks, err := sweepTasks(ctx, store, cutoff, inUse, survivors)
	if err != nil {
		return tasks, err
	}
	jobs, err := sweepJobs(ctx, store, cutoff, inUse)
	if err != nil {
		return tasks + jobs, err
	}
	records, err := sweepCollections(ctx, store, cutoff, survivors)
	return tasks + jobs + records, err
}

// sweepTasks adds the old attempts that it spares to survivors.
func sweepTasks(ctx context.Context, store db.DB, cutoff time.Time, inUse func(RepoCommit) bool, survivors teststore.Survivors) (int64, error) {
	return sweepPages(ctx, store, cutoff, func(before db.Position) (deletions db.Batch, last db.Position, _ error) {
		tasks, err := store.Tasks(ctx, db.TaskQuery{WithDiscarded: true, Newest: pageSize, Before: before})
		for _, t := range tasks {
			last = db.Position{Created: t.Created, ID: string(t.ID)}
			if t.Status.Done() && !inUse(RepoCommit{t.Repo, t.Commit}) {
				deletions.DeleteTasks = append(deletions.DeleteTasks, t.ID)
			} else {
				survivors.Add(t)
			}
		}
		return deletions, last, err
	})
}

func sweepJobs(ctx context.Context, store db.DB, cutoff time.Time, inUse func(RepoCommit) bool) (int64, error) {
	return sweepPages(ctx, store, cutoff, func(before db.Position) (deletions db.Batch, last db.Position, _ error) {
		jobs, err := store.Jobs(ctx, db.JobQuery{Newest: pageSize, Before: before})
		for _, j := range jobs {
			last = db.Position{Created: j.Created, ID: string(j.ID)}
			// A regular job goes even if it is unfinished, because it may never finish once its commit has left the window.
			if (j.Status.Done() || j.Kind == types.JobRegular) && !inUse(RepoCommit{j.Repo, j.Commit}) {
				deletions.DeleteJobs = append(deletions.DeleteJobs, j.ID)
			}
		}
		return deletions, last, err
	})
}

// sweepCollections goes by each record's Time, but spares the survivors' test results. A store without collections
// has nothing to delete.
func sweepCollections(ctx context.Context, store db.DB, cutoff time.Time, survivors teststore.Survivors) (int64, error) {
	collections, ok := store.(db.CollectionStore)
	if !ok {
		return 0, nil
	}
	keep, err := teststore.New(store).Keep(ctx, survivors)
	if err != nil {
		return 0, err
	}
	return collections.DeleteOldRecords(ctx, cutoff, keep)
}

// pageReader reads the page of attempts or jobs before a position. It returns the batch that deletes the records that
// can go, and the position of the last record that it has read, which is zero if the page was empty.
type pageReader func(before db.Position) (deletions db.Batch, last db.Position, _ error)

// sweepPages goes back in time from the cutoff, page by page, and writes the deletions of each page.
func sweepPages(ctx context.Context, store db.DB, cutoff time.Time, read pageReader) (removed int64, _ error) {
	for before := db.Before(cutoff); before.ID != ""; {
		deletions, last, err := read(before)
		if err != nil {
			return removed, err
		}
		if !deletions.Empty() {
			if err := store.Write(ctx, deletions); err != nil {
				return removed, err
			}
			removed += int64(len(deletions.DeleteTasks) + len(deletions.DeleteJobs))
		}
		before = last
	}
	return removed, nil
}

// cutoffOf returns the time before which attempts are too old or too many, or the zero time if the limit sets none. The
// store can only count the attempts before a given time, so the cutoff by number is found by bisection, to the second.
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
		older, err := store.CountTasks(ctx, middle)
		if err != nil {
			return time.Time{}, err
		}
		if total-older > limit.Size {
			low = middle
		} else {
			high = middle
		}
	}
	return high, nil
}
