package blamelist

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture is a table in which every commit has the one task "test".
type fixture struct {
	*Table
	changes changeset.Set
	task    *spec.Task
	owners  []*Owner
}

// newFixture makes a fixture in which some commits lack the task.
func newFixture(commits []history.Commit, lacking ...types.CommitID) *fixture {
	file := plannertest.File(plannertest.Task("test"))
	f := &fixture{task: file.Tasks[0]}
	f.Table = NewTable(&f.changes)
	var rows []*Row
	for _, c := range commits {
		row := NewRow(file)
		if slices.Contains(lacking, c.ID) {
			row = NewRow(nil)
		}
		rows = append(rows, &row)
	}
	graph := dag.New(commits)
	f.SetWindow(graph, func(types.TaskName) *dag.Graph { return graph }, rows)
	return f
}

// attach adds an attempt at a commit, newer than all before it, with a stored list.
func (f *fixture) attach(at types.CommitID, stored ...types.CommitID) *Owner {
	o := &Owner{Task: &types.Task{Created: time.Unix(int64(len(f.owners)), 0), Blamelist: stored}}
	o.Name, o.Commit = "test", at
	f.rowOf(at).Attach(o, f.task)
	f.owners = append(f.owners, o)
	return o
}

func (f *fixture) start(at types.CommitID) *Owner {
	o := f.attach(at)
	f.Take(o)
	return o
}

// lists returns the lists of all attempts, oldest first.
func (f *fixture) lists() string {
	var lists [][]types.CommitID
	for _, o := range f.owners {
		lists = append(lists, o.Blamelist)
	}
	return fmt.Sprint(lists)
}

const line = "a, b a, c b, d c"

func TestTake(t *testing.T) {
	for name, c := range map[string]struct {
		graph           string
		lacking, starts []types.CommitID
		want            string
	}{
		"a first result":          {line, nil, []types.CommitID{"d"}, "[[a b c d]]"},
		"it stops at a list":      {line, nil, []types.CommitID{"b", "d"}, "[[a b] [c d]]"},
		"a split":                 {line, nil, []types.CommitID{"d", "b"}, "[[c d] [a b]]"},
		"a retry":                 {line, nil, []types.CommitID{"d", "d"}, "[[] [a b c d]]"},
		"a commit lacks the task": {line, []types.CommitID{"b"}, []types.CommitID{"d"}, "[[c d]]"},
		"the window's edge":       {"[a], (b) a, c b", nil, []types.CommitID{"c", "b"}, "[[c] [b]]"},
		"one side of a merge":     {"a, b a, s a, m b s", nil, []types.CommitID{"m", "s"}, "[[b m] [a s]]"},
	} {
		f := newFixture(plannertest.Commits(c.graph), c.lacking...)
		for _, at := range c.starts {
			f.start(at)
		}
		assert.Equal(t, name, f.lists(), c.want)
	}
}

func TestASplitStoresTheOldOwnerAndLeavesItsCopiesAlone(t *testing.T) {
	f := newFixture(plannertest.Commits(line))
	head := f.start("d")
	copied := *head.Task
	f.start("b")
	assert.Equal(t, "changes", f.changes.Take().Tasks, []*types.Task{head.Task})
	assert.Equal(t, "the copy's list", copied.Blamelist, []types.CommitID{"a", "b", "c", "d"})
}

func TestClaimSettlesOverlapsInEitherOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		f := newFixture(plannertest.Commits(line))
		f.attach("b", "gone", "a", "b")
		f.attach("d", "a", "b", "c", "d")
		for _, i := range order {
			f.Claim(f.owners[i])
		}
		// The older attempt keeps only the commit where it ran, and the one outside the window.
		assert.Equal(t, fmt.Sprint(order), f.lists(), "[[gone b] [a c d]]")
	}
}

func TestReleaseFreesTheWindowsCommits(t *testing.T) {
	f := newFixture(plannertest.Commits(line))
	o := f.attach("b", "gone", "a", "b")
	f.Claim(o)
	f.Release(o)
	f.start("d")
	assert.Equal(t, "lists", f.lists(), "[[gone] [a b c d]]")
}

func TestReturnUndoesTake(t *testing.T) {
	f := newFixture(plannertest.Commits(line))
	f.Return(f.start("d"), nil)
	assert.Equal(t, "after a first result", f.lists(), "[[]]")
	head := f.start("d")
	f.Return(f.start("b"), nil)
	assert.Equal(t, "after a split", f.lists(), "[[] [a b c d] []]")
	f.Return(f.start("d"), head)
	assert.Equal(t, "after a retry", f.lists(), "[[] [a b c d] [] []]")
}

func TestACommitIsSettledOnlyWhileItsPassStandsForItAlone(t *testing.T) {
	f := newFixture(plannertest.Commits("a, b a"))
	head, row := f.start("b"), f.rowOf("b")
	head.Status = types.TaskSuccess
	assert.Equal(t, "with a list of two", row.IsSettled(f.task), false)
	split := f.start("a")
	assert.Equal(t, "after a split", row.IsSettled(f.task), true)
	assert.Equal(t, "an unfinished attempt", f.rowOf("a").IsSettled(f.task), false)
	f.Return(split, nil)
	assert.Equal(t, "after the split is undone", row.IsSettled(f.task), false)
}

func TestEachCommitHasOneOwnerAndASurveyForetellsEachTake(t *testing.T) {
	var survey Survey
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		commits := plannertest.RandomCommits(random, 30)
		f := newFixture(commits)
		for range 20 {
			at := random.IntN(len(commits))
			survey.Measure(f.Table, "test")
			want := survey.Takes(at)
			if owner, size := survey.Owner(at); owner != nil && owner.RanAt(f.rows[at]) {
				want = size
			}
			if got := len(f.start(commits[at].ID).Blamelist); got != want {
				t.Fatalf("seed %d: a start at %d took %d commits, and the survey said %d", seed, at, got, want)
			}
			for i, c := range commits {
				for _, o := range f.owners {
					if slices.Contains(o.Blamelist, c.ID) != (f.rows[i].Owner(f.task) == o) {
						t.Fatalf("seed %d: the row of %s disagrees with the lists %s", seed, c.ID, f.lists())
					}
				}
			}
		}
	}
}
