package scope

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// newScope returns a scope in which test depends on pack, and pack on build. The
// text gives attempts, oldest first, as in "build:fail build:pass".
func newScope(attempts string) *Scope {
	file := plannertest.File(plannertest.Task("build"), plannertest.Task("pack", "build"), plannertest.Task("test", "pack"))
	s := New(types.RepoState{}, "", catalog.New(memorysize.New(nil, pools.New(nil), &changeset.Set{})).Repo("repo").File(file))
	for i, word := range strings.Fields(attempts) {
		name, how, _ := strings.Cut(word, ":")
		a := &Attempt{Forgiven: how == "forgiven"}
		a.Task = &types.Task{ID: types.TaskID(fmt.Sprint(i)), Attempt: i, OutputsLost: how == "expired", TaskResult: results[how]}
		if how == "forced" {
			a.ForcedJob = "job"
		}
		t := s.Task(types.TaskName(name))
		s.Add(t, a)
		s.Recount(t)
	}
	return &s
}

var results = map[string]types.TaskResult{
	"run":      {Status: types.TaskRunning},
	"pass":     {Status: types.TaskSuccess},
	"expired":  {Status: types.TaskSuccess},
	"fail":     {Status: types.TaskFailure},
	"forced":   {Status: types.TaskFailure},
	"timeout":  {Status: types.TaskMishap, Reason: types.ReasonTimeout},
	"lost":     {Status: types.TaskMishap, Reason: types.ReasonMachineLost},
	"forgiven": {Status: types.TaskMishap, Reason: types.ReasonMachineLost},
	"restart":  {Status: types.TaskMishap, Reason: types.ReasonInterrupted},
	"skip":     {Status: types.TaskMishap, Reason: types.ReasonSkipped, Permanent: true},
}

func TestBudgets(t *testing.T) {
	for attempts, want := range map[string]struct {
		due    bool
		status types.JobStatus
	}{
		"":                                          {true, types.JobInProgress},
		"build:run":                                 {false, types.JobInProgress},
		"build:fail":                                {true, types.JobInProgress},
		"build:fail build:pass":                     {false, types.JobSuccess},
		"build:expired":                             {false, types.JobSuccess},
		"build:timeout build:fail":                  {false, types.JobFailure},
		"build:timeout build:timeout":               {false, types.JobMishap},
		"build:forced build:forced build:fail":      {true, types.JobInProgress},
		"build:lost build:lost build:fail":          {true, types.JobInProgress},
		"build:lost build:lost build:lost":          {false, types.JobMishap},
		"build:lost build:forgiven build:lost":      {true, types.JobInProgress},
		"build:restart build:restart build:restart": {true, types.JobInProgress},
		"build:skip":                                {false, types.JobMishap},
	} {
		s := newScope(attempts)
		assert.Equal(t, attempts+": due", s.IsDue(s.Task("build")), want.due)
		assert.Equal(t, attempts+": status", s.JobStatus(s.TasksFile().Spec().Job("build"), nil), want.status)
	}
}

func TestRouteTo(t *testing.T) {
	name := func(t *spec.Task) types.TaskName {
		if t == nil {
			return "-"
		}
		return t.Name
	}
	for attempts, want := range map[string]string{
		"":                           "next build, length 3, busy false, blocked by -",
		"build:pass":                 "next pack, length 2, busy false, blocked by -",
		"build:run":                  "next -, length 2, busy true, blocked by -",
		"build:expired pack:pass":    "next test, length 1, busy false, blocked by -",
		"build:expired pack:expired": "next build, length 3, busy false, blocked by -",
		"build:pass pack:pass test:fail test:fail": "next test, length 1, busy false, blocked by -",
		"build:pass pack:pass test:skip":           "next -, length 0, busy false, blocked by test",
		"build:fail build:fail":                    "next -, length 0, busy false, blocked by build",
	} {
		s := newScope(attempts)
		r := s.RouteTo(s.Task("test"))
		assert.Equal(t, attempts, fmt.Sprintf("next %s, length %d, busy %v, blocked by %s", name(r.Next), r.Length, r.Busy, name(r.BlockedBy)), want)
	}
}

func TestWhichAttemptServesWhichPurpose(t *testing.T) {
	s := newScope("build:expired build:pass build:pass build:lost build:forced")
	r := s.Runs(s.Task("build"))
	assert.Equal(t, "the outputs, the one to show, and the last of its own",
		[]types.TaskID{r.Success().ID, r.Representative().ID, r.Last().ID}, []types.TaskID{"1", "2", "3"})
}

func TestRemovingTheOnlyAttemptLeavesNoTrace(t *testing.T) {
	s := newScope("build:run")
	build := s.Task("build")
	s.Remove(build, s.Runs(build).Unfinished())
	s.Recount(build)
	assert.Equal(t, "due", s.IsDue(build), true)
	assert.Equal(t, "attempts", len(slices.Collect(s.Attempts())), 0)
}
