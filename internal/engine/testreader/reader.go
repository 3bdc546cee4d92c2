// Package testreader reads the histories of tests from the store, for package testhistory to sum up. Everything here
// blocks, so the loop's goroutine never calls it.
//
// A Reader reads one suite, within fixed bounds. A Cache (cache.go) shares what it has read among the callers of the API.
package testreader

import (
	"context"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// A history ends at whichever of maxCommits and maxAttempts comes first. The manual states them.
const (
	maxCommits  = 200
	maxAttempts = 5000
	pageSize    = 500
)

// Reader reads histories. It is safe for concurrent use.
type Reader struct {
	DB      db.DB
	Results *teststore.Store
}

// Suite is the history of one suite.
type Suite struct {
	*testhistory.Suite
	Repo types.Repo
	Name types.TaskName
	// Truncated is set if the suite has older results than these.
	Truncated bool
	// Retired is set if every head has a usable tasks file, and none of them has the suite.
	Retired bool
}

// Suite reads the recent history of a suite. The snapshot gives the order of the commits.
func (r Reader) Suite(ctx context.Context, repo types.Repo, name types.TaskName, snapshot *repowatch.Snapshot) (*Suite, error) {
	entries, truncated, err := r.recentEntries(ctx, repo, name)
	if err != nil {
		return nil, err
	}
	runs, err := r.runsOf(ctx, repo, entries)
	if err != nil {
		return nil, err
	}
	layout, retired := layoutOf(snapshot, name)
	return &Suite{Suite: testhistory.NewSuite(runs, layout), Repo: repo, Name: name, Truncated: truncated, Retired: retired}, nil
}

func (r Reader) recentEntries(ctx context.Context, repo types.Repo, suite types.TaskName) (entries []teststore.Attempt, truncated bool, _ error) {
	query := teststore.Query{Repo: repo, Suite: suite, Limit: pageSize}
	commits := map[types.CommitID]bool{}
	for {
		page, err := r.Results.Attempts(ctx, query)
		if err != nil {
			return nil, false, err
		}
		for _, entry := range page {
			commits[entry.Commit] = true
			if len(commits) > maxCommits || len(entries) == maxAttempts {
				return entries, true, nil
			}
			entries = append(entries, entry)
		}
		if len(page) < pageSize {
			return entries, false, nil
		}
		query.Before = page[len(page)-1].Position()
	}
}

// runsOf reads the records at the entries' commits, because only a record says whether its attempt still counts. That
// also finds the earlier attempts at those commits, without which a flaky commit could look like a pass.
func (r Reader) runsOf(ctx context.Context, repo types.Repo, entries []teststore.Attempt) (runs []testhistory.Run, _ error) {
	commits, tasks := map[types.CommitID]bool{}, map[types.TaskName]bool{}
	for _, entry := range entries {
		commits[entry.Commit], tasks[entry.Name] = true, true
	}
	query := db.TaskQuery{Repo: repo, Commits: slices.Sorted(maps.Keys(commits))}
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		query.Name = name
		records, err := r.DB.Tasks(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if !testhistory.Counts(record) {
				continue
			}
			set, err := r.Results.Set(ctx, record.Tests.Results)
			if err == nil {
				runs = append(runs, testhistory.NewRun(record, set))
			} else if !teststore.IsPermanent(err) {
				return nil, err
			}
		}
	}
	return runs, nil
}

func layoutOf(snapshot *repowatch.Snapshot, suite types.TaskName) (layout testhistory.Layout, retired bool) {
	layout.Shards = map[types.CommitID]int{}
	retired = len(snapshot.Branches) > 0
	for _, c := range snapshot.Commits {
		layout.Commits = append(layout.Commits, c.ID)
		if c.File != nil {
			layout.Shards[c.ID] = len(c.File.Suite(suite))
		}
		if c.Head && (c.File == nil || layout.Shards[c.ID] > 0) {
			retired = false
		}
	}
	for _, branch := range snapshot.Branches {
		var ids []types.CommitID
		for _, c := range snapshot.Ancestry(branch.Head) {
			ids = append(ids, c.ID)
		}
		layout.Branches = append(layout.Branches, ids)
	}
	return layout, retired
}
