package revert

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func culprit(change func(*planner.Culprit)) planner.Culprit {
	c := planner.Culprit{Repo: "r", Task: "unit", Kind: planner.CulpritCommit, Commits: []types.CommitID{"bad"}, Evidence: planner.Weighing{Confidence: 0.995}}
	if change != nil {
		change(&c)
	}
	return c
}

func TestOnlyASureSingleCommitThatStandsIsACandidate(t *testing.T) {
	failing := func(c planner.Culprit) planner.Health {
		return planner.Health{Failures: []planner.Failure{{Task: "unit", Commit: "newer", Culprits: []planner.Culprit{c}}}}
	}
	assert.Equal(t, "a sure one", Candidates(failing(culprit(nil))), []Candidate{{culprit(nil), "newer"}})
	for name, change := range map[string]func(*planner.Culprit){
		"in doubt":          func(c *planner.Culprit) { c.Confidence = 0.98 },
		"a range":           func(c *planner.Culprit) { c.Kind = planner.CulpritRange },
		"before the window": func(c *planner.Culprit) { c.Kind = planner.CulpritBeforeWindow },
		"fixed":             func(c *planner.Culprit) { c.Fixed = true },
		"removed":           func(c *planner.Culprit) { c.Removed = true },
		"allowed to fail":   func(c *planner.Culprit) { c.Allowed = true },
	} {
		assert.Equal(t, name, len(Candidates(failing(culprit(change)))), 0)
	}
}

func TestWhenARevertIsUnneeded(t *testing.T) {
	const retracted, ended = "the commit is no longer the culprit", "the failure has ended without it"
	r := Revert{Key: Key{"r", "bad"}, Task: "unit", Tests: []types.TestName{"A"}}
	fails := planner.Failure{Task: "unit", Tests: []types.TestName{"A", "B"}}
	for name, c := range map[string]struct {
		failure planner.Failure
		change  func(*planner.Culprit)
		want    string
	}{
		"it stands":                     {fails, nil, ""},
		"the confidence has sunk":       {fails, func(c *planner.Culprit) { c.Confidence = 0.9 }, ""},
		"a crash hides the test":        {planner.Failure{Task: "unit"}, nil, ""},
		"another commit is named":       {fails, func(c *planner.Culprit) { c.Commits = []types.CommitID{"other"} }, retracted},
		"it was fixed and broken again": {fails, func(c *planner.Culprit) { c.Fixed = true }, ended},
		"only a stale branch has it":    {planner.Failure{Task: "lint"}, nil, ended},
		"only another test fails":       {planner.Failure{Task: "unit", Tests: []types.TestName{"B"}}, nil, ended},
	} {
		assert.Equal(t, name, r.WhyUnneeded(planner.Health{Failures: []planner.Failure{c.failure}}, []planner.Culprit{culprit(c.change)}), c.want)
	}
}

func TestWhatCountsAgainstTheDailyLimit(t *testing.T) {
	now := time.Unix(1.7e9, 0)
	for name, c := range map[string]struct {
		Revert
		want int
	}{
		"being tested":            {Revert{By: types.TheScheduler, State: Testing}, 1},
		"released, and withdrawn": {Revert{By: types.TheScheduler, State: Withdrawn, Released: now.Add(-23 * time.Hour)}, 1},
		"released a day ago":      {Revert{By: types.TheScheduler, State: Proposed, Released: now.Add(-24 * time.Hour)}, 0},
		"never released":          {Revert{By: types.TheScheduler, State: Declined}, 0},
		"a person's":              {Revert{By: "me", State: Proposed, Released: now}, 0},
		"another repository's":    {Revert{Key: Key{Repo: "other"}, By: types.TheScheduler, State: Testing}, 0},
	} {
		assert.Equal(t, name, StartedWithinADay([]Revert{c.Revert}, "", now), c.want)
	}
}

func TestARevertIsTestedByTheSmallestJobThatDeploysNothing(t *testing.T) {
	file := assert.Must(tasksfile.Parse("tasks.yaml", []byte(`
tasks: {unit: {command: x}, lint: {command: x}, docs: {command: x}, build: {command: x}, deploy: {command: x, head_only: true}}
jobs: {all: {tasks: [unit, lint, docs]}, quick: {tasks: [unit, lint]}, ship: {tasks: [deploy, build]}}`), "p")).File
	jobs := JobsFor(Revert{Task: "unit"}.TasksToPass(file))
	assert.Equal(t, "the job", len(jobs) == 1 && jobs[0].Name == "quick", true)
	assert.Equal(t, "jobs for a task that only ships", len(JobsFor(Revert{Task: "build"}.TasksToPass(file))), 0)
}

func TestAPassOfSomeTestsIsNoPassOfTheTask(t *testing.T) {
	attempt := &types.Task{TaskKey: types.TaskKey{Name: "unit"}, OnlyTests: []types.SelectedTest{{Name: "A"}}}
	attempt.Status = types.TaskSuccess
	assert.Equal(t, "a partial run", HasPassed(&spec.Task{Name: "unit"}, []*types.Task{attempt}), false)
	attempt.OnlyTests = nil
	assert.Equal(t, "a whole run", HasPassed(&spec.Task{Name: "unit"}, []*types.Task{attempt}), true)
}
