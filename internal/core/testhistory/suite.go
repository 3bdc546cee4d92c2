// Package testhistory works out the history of each test from the runs of its suite. Nothing is counted when a result
// arrives, so an attempt that is later discarded or blamed on its machine simply drops out.
//
// A Suite arranges the runs by commit (this file). It gives a test's results at each commit (results.go) and their sums
// (stats.go), and ranks its tests (rank.go). The rule that mutes flaky tests decides from the same results (rule.go).
// Package testreader reads the runs from the store.
package testhistory

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Run is an attempt that has passed or failed, with its tests.
type Run struct {
	ID types.TaskID
	// Task has the name of the shard.
	Task    types.TaskName
	Commit  types.CommitID
	Created time.Time
	// Took is how long the whole attempt ran.
	Took  time.Duration
	Tests *testresult.Set
	// Only holds, in order, the tests that a partial run was asked to run. It is empty for a whole run.
	Only []types.TestName
	// Muted holds, in order, the failed tests that were muted.
	Muted []types.TestName
	// ListsAll is set if no test can be missing from Tests because something went wrong.
	ListsAll bool
	// Completes is set for a partial run that has made its task pass.
	Completes bool
}

// Counts reports whether an attempt belongs in the history. One that was blamed on its machine has become a mishap.
func Counts(t *types.Task) bool {
	hasResult := t.Status == types.TaskSuccess || t.Failed()
	return hasResult && !t.Discarded && !t.IsTry() && !t.ForTag && !t.Queue.Speculative && t.ReusedFrom == "" && t.Tests != nil && t.Tests.Results != ""
}

// NewRun returns the run of an attempt that Counts.
func NewRun(t *types.Task, tests *testresult.Set) Run {
	run := Run{
		ID: t.ID, Task: t.Name, Commit: t.Commit, Created: t.Created, Tests: tests, Muted: t.Tests.Muted,
		ListsAll: !t.Tests.Incomplete && len(t.Tests.Errors) == 0, Completes: t.Tests.Completes != "",
	}
	if !t.Started.IsZero() {
		run.Took = max(0, t.Finished.Sub(t.Started))
	}
	for _, test := range t.OnlyTests {
		run.Only = append(run.Only, test.Name)
	}
	slices.Sort(run.Only)
	return run
}

// IsPartial reports whether the run was asked for only some tests.
func (r *Run) IsPartial() bool { return len(r.Only) > 0 }

// Status returns how a test ended in the run. A selector can match more tests than a partial run was asked for. Those
// ran under conditions that nobody chose, and count as absent.
func (r *Run) Status(name types.TestName) testresult.Status {
	if _, asked := slices.BinarySearch(r.Only, name); r.IsPartial() && !asked {
		return testresult.Absent
	}
	return r.Tests.Find(name).Status
}

// failedAsAWhole reports whether so many tests failed that they must have a common cause.
func (r *Run) failedAsAWhole() bool { return len(r.Tests.Failed()) > scope.MaxFailedTests }

// Layout is what the repository's window says about the commits of a history.
type Layout struct {
	// Commits lists the commits that are tracked, with parents before their children.
	Commits []types.CommitID
	// Branches holds the tracked commits of each branch, newest first. The main branch is the first.
	Branches [][]types.CommitID
	// Shards says into how many tasks the suite is divided at a commit, where that is known.
	Shards map[types.CommitID]int
}

// Commit holds the runs of a suite at one commit.
type Commit struct {
	ID     types.CommitID
	OnMain bool
	// Runs are ordered oldest first.
	Runs []Run
	// complete is set if each shard has a whole run that lists all its tests.
	complete bool
}

// Suite is the history of one suite. It never changes, so any goroutine may read it.
type Suite struct {
	// Commits are ordered newest first. Those that are not tracked any more come last, in the order of their first runs.
	Commits []Commit
	// branches holds the indexes into Commits of each branch's commits, newest first. The main branch is the first.
	branches [][]int
}

// NewSuite arranges runs, which may be in any order.
func NewSuite(runs []Run, layout Layout) *Suite {
	byCommit := map[types.CommitID][]Run{}
	for _, run := range slices.SortedFunc(slices.Values(runs), compareAge) {
		byCommit[run.Commit] = append(byCommit[run.Commit], run)
	}
	position := map[types.CommitID]int{}
	for i, id := range layout.Commits {
		position[id] = i + 1
	}
	ids := slices.SortedFunc(maps.Keys(byCommit), func(a, b types.CommitID) int {
		return cmp.Or(cmp.Compare(position[b], position[a]), compareAge(byCommit[b][0], byCommit[a][0]))
	})
	s := &Suite{branches: make([][]int, max(1, len(layout.Branches)))}
	index := map[types.CommitID]int{}
	for i, id := range ids {
		index[id] = i
		s.Commits = append(s.Commits, Commit{ID: id, Runs: byCommit[id]})
	}
	for b, branch := range layout.Branches {
		for _, id := range branch {
			if i, hasRuns := index[id]; hasRuns {
				s.branches[b] = append(s.branches[b], i)
			}
		}
	}
	for _, i := range s.branches[0] {
		s.Commits[i].OnMain = true
	}
	s.markComplete(layout.Shards)
	return s
}

func compareAge(a, b Run) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }

// markComplete takes the most shards that any commit has run for the number at a commit whose tasks file is not known.
func (s *Suite) markComplete(shards map[types.CommitID]int) {
	ran, most := make([]int, len(s.Commits)), 1
	for i, c := range s.Commits {
		tasks := map[types.TaskName]bool{}
		for _, run := range c.Runs {
			if run.ListsAll && !run.IsPartial() {
				tasks[run.Task] = true
			}
		}
		ran[i] = len(tasks)
		most = max(most, ran[i])
	}
	for i := range s.Commits {
		s.Commits[i].complete = ran[i] >= cmp.Or(shards[s.Commits[i].ID], most)
	}
}

// Select returns, in order, the names of the suite's tests that a text selects. Most runs share their chunks
// of tests, and each chunk is searched only once.
func (s *Suite) Select(text string) []types.TestName {
	found, seen := map[types.TestName]bool{}, map[*testresult.Chunk]bool{}
	for _, c := range s.Commits {
		for _, run := range c.Runs {
			for _, chunk := range run.Tests.Chunks() {
				if seen[chunk] || run.IsPartial() {
					continue
				}
				seen[chunk] = true
				for _, test := range chunk.Tests() {
					if testresult.Selects(text, test.Name) {
						found[test.Name] = true
					}
				}
			}
			for _, name := range run.Only {
				if testresult.Selects(text, name) && run.Status(name) != testresult.Absent {
					found[name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// Unsteady returns, in order, the tests that have failed in some run. Only they can be failing or flaky. Of a run that
// failed as a whole, it returns the first scope.MaxFailedTests.
func (s *Suite) Unsteady() []types.TestName {
	found := map[types.TestName]bool{}
	for _, c := range s.Commits {
		for _, run := range c.Runs {
			for _, tests := range [][]testresult.Test{run.Tests.Failed(), run.Tests.Flaky()} {
				for _, test := range tests[:min(len(tests), scope.MaxFailedTests)] {
					found[test.Name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}
