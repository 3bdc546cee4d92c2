package request

import (
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

type fixture struct {
	*Set
	changes changeset.Set
	file    *spec.File
}

// newFixture has the tasks build, which states 1 GiB that can double, and test, which depends on it.
func newFixture() *fixture {
	f := &fixture{file: plannertest.File(plannertest.Task("build"), plannertest.Task("test", "build"))}
	f.file.Task("build").Resources.MemoryBytes = 1 << 30
	sizes := memorysize.New(map[types.Pool]spec.MemoryRetry{"p": {Multiplier: 2}}, pools.New(nil), &f.changes)
	f.Set = NewSet(catalog.New(sizes), sizes, &f.changes)
	return f
}

func (f *fixture) try(t *testing.T, name types.JobName, issue string) (*Request, *types.Job) {
	job := &types.Job{ID: types.JobID(string(name) + issue), Name: name, Kind: types.JobTry, Status: types.JobInProgress}
	job.Patch.Issue = issue
	assert.Equal(t, "adding a job", f.AddJob(plannertest.Now, job, f.file), nil)
	return f.Find(job.RepoState, ""), job
}

// build adds an attempt at the build, as the ledger would.
func build(r *Request, result types.TaskResult) *scope.Attempt {
	t, a := r.Task("build"), &scope.Attempt{}
	a.Task = &types.Task{TaskKey: types.TaskKey{Name: t.Name}, Resources: r.Shape(t).Resources(), TaskResult: result}
	r.Add(t, a)
	r.Recount(t)
	r.Settle(plannertest.Now)
	return a
}

func TestTheTryJobsOfOnePatchShareTheirAttempts(t *testing.T) {
	f := newFixture()
	r, _ := f.try(t, "test", "1")
	build(r, types.TaskResult{Status: types.TaskSuccess})
	_, samePatch := f.try(t, "build", "1")
	_, otherPatch := f.try(t, "build", "2")
	assert.Equal(t, "statuses", []types.JobStatus{samePatch.Status, otherPatch.Status}, []types.JobStatus{types.JobSuccess, types.JobInProgress})
	assert.Equal(t, "open and stored jobs", []int{len(f.Jobs()), len(f.changes.Take().Jobs)}, []int{2, 3})
}

func TestARequestIsKeptUntilItsJobsAndAttemptsHaveEnded(t *testing.T) {
	f := newFixture()
	r, job := f.try(t, "test", "1")
	running := build(r, types.TaskResult{Status: types.TaskRunning})
	refresh := func() []int {
		stale, finished := f.Refresh()
		return []int{len(stale), len(finished), len(slices.Collect(f.All()))}
	}
	_, unneeded := r.CancelJob(plannertest.Now, job, "me", "")
	assert.Equal(t, "unneeded attempts", len(unneeded), 1)
	assert.Equal(t, "stale, finished and kept", refresh(), []int{1, 0, 1})
	assert.Equal(t, "the same without a change", refresh(), []int{0, 0, 1})
	running.Status = types.TaskMishap
	r.Settle(plannertest.Now)
	assert.Equal(t, "the same after the attempt", refresh(), []int{1, 1, 0})
}

func TestATryJobGrowsAlone(t *testing.T) {
	f := newFixture()
	r, _ := f.try(t, "build", "1")
	other, _ := f.try(t, "build", "2")
	for range 2 {
		build(r, types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory})
		f.Refresh()
	}
	size := func(r *Request) int64 { return r.Shape(r.Task("build")).Resources().MemoryBytes >> 30 }
	assert.Equal(t, "gibibytes", []int64{size(r), size(other)}, []int64{4, 1})
}

func TestWrongJobsAreRefused(t *testing.T) {
	f := newFixture()
	assert.Error(t, "an unknown job", f.AddJob(plannertest.Now, &types.Job{Name: "x"}, f.file), `has no job "x"`)
	assert.Error(t, "a regular job", f.AddJob(plannertest.Now, &types.Job{ID: "j", Name: "test"}, f.file), "job j is neither isolated nor of a patch")
}
