package repowatch

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// This file works out which tasks a commit or a change leaves untouched, by their paths. Git is asked only about
// commits whose tasks files have paths, and once about each.

// comparisonsPerCall bounds the output of one git command, which is held in memory.
const comparisonsPerCall = 250

// pathCache holds the answers for the latest snapshot. It is for the goroutine that polls. The zero value is empty.
type pathCache struct {
	// filters has a nil entry for a file without paths.
	filters map[*spec.File]*pathFilter
	// untouched holds the answer for each commit and each of its parents, if both have paths.
	untouched map[repo.Comparison]spec.TaskSet
	// changes holds the answer of ForChange for each change to try.
	changes map[types.RepoState]*spec.File
	// lookBack is the history.Query.MinPast to use, which lookback.go explains.
	lookBack int
}

// pathFilter is the compiled form of one tasks file's paths.
type pathFilter struct {
	rules *spec.PathRules
	// lists holds each distinct list of patterns once, since the tasks of a matrix mostly have the same.
	lists []glob.List
	// listOf gives each task that has paths its place in lists, by Task.Index.
	listOf []int
}

// newPathFilter returns the filter of a file, which may be nil. It returns nil if the file has no paths.
func newPathFilter(file *spec.File) *pathFilter {
	rules := file.PathRules()
	if rules == nil {
		return nil
	}
	f := &pathFilter{rules: rules, listOf: make([]int, len(file.Tasks))}
	var distinct [][]string
	for _, t := range file.Tasks {
		i := slices.IndexFunc(distinct, func(other []string) bool { return slices.Equal(other, t.Paths) })
		if i < 0 {
			i = len(distinct)
			distinct, f.lists = append(distinct, t.Paths), append(f.lists, glob.CompileList(t.Paths))
		}
		f.listOf[t.Index] = i
	}
	return f
}

// untouchedSince returns the tasks that some changes leave untouched. before is the filter of the older commit.
func (f *pathFilter) untouchedSince(before *pathFilter, changes []repo.ChangedPath) spec.TaskSet {
	matches := make([]bool, len(f.lists))
	for i, list := range f.lists {
		matches[i] = selectsAny(list, changes)
	}
	return f.rules.Untouched(before.rules, func(t *spec.Task) bool { return matches[f.listOf[t.Index]] })
}

func selectsAny(list glob.List, files []repo.ChangedPath) bool {
	return slices.ContainsFunc(files, func(file repo.ChangedPath) bool {
		return list.Match(file.Path) || file.IsSubmodule && list.MatchFolder(file.Path)
	})
}

// markUntouched fills in the Untouched of a new snapshot's commits, and narrows the files of its changes to try.
func (p *pathCache) markUntouched(ctx context.Context, w *Watcher, snapshot *Snapshot) error {
	filters := p.filtersOf(snapshot)
	answers, missing := map[repo.Comparison]spec.TaskSet{}, []repo.Comparison(nil)
	for _, c := range snapshot.Commits {
		for _, parent := range c.Parents {
			if filters[c.ID] == nil || filters[parent] == nil {
				continue
			}
			comparison := repo.Comparison{From: parent, To: c.ID}
			if untouched, known := p.untouched[comparison]; known {
				answers[comparison] = untouched
			} else {
				missing = append(missing, comparison)
			}
		}
	}
	// The answers so far are kept even if git fails later.
	p.untouched = answers
	for batch := range slices.Chunk(missing, comparisonsPerCall) {
		changes, err := w.ChangedPaths(ctx, batch)
		if err != nil {
			return err
		}
		for i, c := range batch {
			answers[c] = filters[c.To].untouchedSince(filters[c.From], changes[i])
		}
	}
	if len(answers) > 0 {
		for i := range snapshot.Commits {
			setUntouched(&snapshot.Commits[i], answers)
		}
	}
	return p.narrowTries(ctx, w, snapshot.Tries)
}

// filtersOf returns the filter of each of a snapshot's commits that has one. It forgets the filters of all other files.
func (p *pathCache) filtersOf(snapshot *Snapshot) map[types.CommitID]*pathFilter {
	byCommit, before := map[types.CommitID]*pathFilter{}, p.filters
	p.filters = map[*spec.File]*pathFilter{}
	for _, c := range snapshot.Commits {
		filter, known := p.filters[c.File]
		if !known {
			filter = before[c.File]
			if filter == nil {
				filter = newPathFilter(c.File)
			}
			p.filters[c.File] = filter
		}
		if filter != nil {
			byCommit[c.ID] = filter
		}
	}
	return byCommit
}

func setUntouched(c *planner.Commit, answers map[repo.Comparison]spec.TaskSet) {
	for i, parent := range c.Parents {
		untouched := answers[repo.Comparison{From: parent, To: c.ID}]
		if untouched == nil {
			continue
		}
		if c.Untouched == nil {
			c.Untouched = make([]spec.TaskSet, len(c.Parents))
		}
		c.Untouched[i] = untouched
	}
}

// Untouched returns the tasks of one commit whose paths and definitions are the same at another.
func (w *Watcher) Untouched(ctx context.Context, from, to types.CommitID) (spec.TaskSet, error) {
	var filters []*pathFilter
	for _, commit := range []types.CommitID{to, from} {
		file, err := w.TasksAt(ctx, commit)
		if err != nil || !file.HasPaths() {
			return nil, err
		}
		filters = append(filters, newPathFilter(file))
	}
	changes, err := w.ChangedPaths(ctx, []repo.Comparison{{From: from, To: to}})
	if err != nil {
		return nil, err
	}
	return filters[0].untouchedSince(filters[1], changes[0]), nil
}
