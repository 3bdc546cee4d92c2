package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture has one scope with the tasks a to e, which all have one shape. Scores halve each day.
type fixture struct {
	*Set
	scope scope.Scope
	queue *Queue
}

func newFixture() *fixture {
	file := plannertest.File(plannertest.Task("a"), plannertest.Task("b"), plannertest.Task("c"), plannertest.Task("d"), plannertest.Task("e"))
	files := catalog.New(memorysize.New(nil, pools.New(nil), &changeset.Set{}))
	f := &fixture{Set: NewSet(score.NewDecay(0.5)), scope: scope.New(types.RepoState{}, "", files.Repo("repo").File(file))}
	f.queue = f.Of(f.scope.Shape(file.Tasks[0]))
	f.SetTime(day(0))
	return f
}

func day(n int) time.Time { return plannertest.Now.AddDate(0, 0, n) }

func (f *fixture) add(name types.TaskName, c Candidate) *Candidate {
	c.Scope, c.Task = &f.scope, f.scope.Task(name)
	f.Replace(nil, []*Candidate{f.Rate(&c)})
	return &c
}

// drain takes out all candidates, and returns their names, best first.
func (f *fixture) drain() (names string) {
	f.Rescore(f.queue)
	for !f.queue.IsEmpty() {
		best := f.Better(f.queue.Best(Regular), f.Better(f.queue.Best(Search), f.queue.Best(Requested)))
		names += string(best.Task.Name)
		f.Replace([]*Candidate{best}, nil)
	}
	return names
}

func TestEachClassChangesWithTimeInItsOwnWay(t *testing.T) {
	for days, want := range map[int]string{0: "abcde", 1: "edcab", 3: "edcab"} {
		f := newFixture()
		f.add("a", Candidate{Purpose: types.PurposeCover, Score: 12, Time: day(0)})
		f.add("b", Candidate{Purpose: types.PurposeBackfill, Score: 40, Time: day(-2)})
		f.add("c", Candidate{Purpose: types.PurposeSearch, Score: 8, Time: day(-9)})
		f.add("d", Candidate{Purpose: types.PurposeRequest, Base: 20, Priority: 0.25, Time: day(0)})
		f.add("e", Candidate{Purpose: types.PurposeRequest, Base: 8, Priority: 0.5, Time: day(0)})
		f.SetTime(day(days))
		assert.Equal(t, fmt.Sprint("the order after ", days, " days"), f.drain(), want)
	}
}

func TestTiesGoToTheNewerCommitAndThenByName(t *testing.T) {
	f := newFixture()
	f.add("c", Candidate{Purpose: types.PurposeSearch, Score: 1, Time: day(0)})
	f.add("a", Candidate{Purpose: types.PurposeSearch, Score: 1, Time: day(-1)})
	f.add("b", Candidate{Purpose: types.PurposeSearch, Score: 1, Time: day(0)})
	f.add("d", Candidate{Purpose: types.PurposeCover, Score: 1, Time: day(0)})
	f.add("e", Candidate{Purpose: types.PurposeRequest, Base: 1, Priority: 1, Time: day(0)})
	assert.Equal(t, "the order", f.drain(), "ebcad")
}

func TestOnlyARegularScoreDecays(t *testing.T) {
	f := newFixture()
	regular := f.add("a", Candidate{Purpose: types.PurposeCover, Score: 8, Time: day(-2)})
	search := f.add("b", Candidate{Purpose: types.PurposeSearch, Score: 8, Time: day(-2)})
	assert.Equal(t, "scores", []float64{f.PresentScore(regular), f.PresentScore(search)}, []float64{2, 8})
}

func TestTheBestStaysOnTopAsCandidatesAreRemovedFromAnywhere(t *testing.T) {
	random, f := rand.New(rand.NewPCG(1, 1)), newFixture()
	var queued []*Candidate
	for range 500 {
		queued = append(queued, f.add("a", Candidate{Purpose: types.PurposeSearch, Score: random.Float64()}))
		if i := random.IntN(2 * len(queued)); i < len(queued)-1 {
			f.Replace(queued[i:i+1], nil)
			queued = slices.Delete(queued, i, i+1)
		}
		want := 0.0
		for _, c := range queued {
			want = max(want, c.Score)
		}
		assert.Equal(t, "the best score", f.queue.Best(Search).Score, want)
	}
}
