package ledger

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/mergeline"
	"github.com/scheduler/scheduler/internal/core/planner/outage"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/planner/request"
	"github.com/scheduler/scheduler/internal/core/planner/streak"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture is a Ledger over the commits a and b, where test depends on build.
type fixture struct {
	*Ledger
	Parts
	file *spec.File
}

func newFixture(options Options) *fixture {
	f := &fixture{file: plannertest.File(plannertest.Task("build"), plannertest.Task("test", "build"))}
	f.file.Task("build").SkipExitCodes = []int{125}
	f.Changes, f.Pools = &changeset.Set{}, pools.New(nil)
	f.Sizes, f.Streaks = memorysize.New(nil, f.Pools, f.Changes), streak.New(f.Changes)
	files := catalog.New(f.Sizes)
	f.Windows, f.Requests = window.NewSet(window.Options{}, files, f.Changes), request.NewSet(files, f.Sizes, f.Changes)
	f.Outages = outage.NewSet(outage.Options{}, files, f.Windows)
	ids := 0
	options.NewID = func() types.TaskID {
		ids++
		return types.TaskID(fmt.Sprint("t", ids))
	}
	f.Lines = mergeline.NewSet(nil, mergeline.Parts{})
	f.Ledger = New(options, f.Parts)
	f.moveTo("a, b a")
	return f
}

func (f *fixture) moveTo(graph string) {
	var entries []window.Entry
	for _, c := range plannertest.Commits(graph) {
		entries = append(entries, window.Entry{Commit: c, File: f.file})
	}
	_, orphans := f.Windows.Repo("repo").SetCommits(plannertest.Now, entries)
	f.UnlinkCommits(orphans)
}

func (f *fixture) commit(id types.CommitID) *window.Commit { return f.Windows.Repo("repo").Commit(id) }

func (f *fixture) start(name types.TaskName, at types.CommitID) *types.Task {
	c := &queue.Candidate{Scope: &f.commit(at).Scope, Task: f.file.Task(name), Purpose: types.PurposeCover}
	return f.Start(plannertest.Now, c, 1, streak.Step{}).Task
}

func (f *fixture) end(task *types.Task, result types.TaskResult) (applied bool) {
	applied, _ = f.Update(plannertest.Now, task.ID, Report{TaskResult: result})
	return applied
}

func (f *fixture) buildStatus() types.JobStatus { return f.commit("b").Job(f.file.Job("build")).Status }

var (
	passed = types.TaskResult{Status: types.TaskSuccess}
	failed = types.TaskResult{Status: types.TaskFailure, ExitCode: 1}
)

func TestAnAttemptKnowsItsPredecessorAndItsParents(t *testing.T) {
	f := newFixture(Options{})
	first := f.start("build", "b")
	f.end(first, failed)
	retry := f.start("build", "b")
	assert.Equal(t, "the retry", fmt.Sprint(retry.Attempt, " ", retry.RetryOf, " ", retry.Blamelist), "1 t1 [a b]")
	assert.Equal(t, "unfinished", f.Pools.Pool("p").Unfinished(), 1)
	assert.Equal(t, "whether a result and a second one are applied", []bool{f.end(retry, passed), f.end(retry, failed)}, []bool{true, false})
	resumed, _ := f.Resume(f.start("test", "b").ID)
	assert.Equal(t, "parents", resumed.Parents, []*types.Task{retry})
}

func TestASkipExitCodeIsALastingMishap(t *testing.T) {
	f := newFixture(Options{})
	task := f.start("build", "b")
	f.end(task, types.TaskResult{Status: types.TaskFailure, ExitCode: 125})
	assert.Equal(t, "the result", task.TaskResult, types.TaskResult{
		Status: types.TaskMishap, Reason: types.ReasonSkipped, Permanent: true, ExitCode: 125, Finished: plannertest.Now,
		Detail: "exit code 125 says that this commit cannot be tested",
	})
	assert.Equal(t, "the job", f.buildStatus(), types.JobMishap)
}

func TestARefusalByAQuotaIsUndone(t *testing.T) {
	f := newFixture(Options{})
	head, refused := f.start("build", "b"), f.start("build", "a")
	f.end(refused, types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonQuota})
	assert.Equal(t, "discarded", refused.Discarded, true)
	assert.Equal(t, "the head's list", head.Blamelist, []types.CommitID{"a", "b"})
	assert.Equal(t, "attempts that are kept", len(maps.Collect(f.All())), 1)
	assert.Equal(t, "the number of the next attempt", f.start("build", "a").Attempt, 0)
}

func TestARefundReopensAJob(t *testing.T) {
	f := newFixture(Options{})
	f.end(f.start("build", "b"), failed)
	f.end(f.start("build", "b"), failed)
	assert.Equal(t, "before", f.buildStatus(), types.JobFailure)
	f.Refund(plannertest.Now, "t2")
	assert.Equal(t, "after", f.buildStatus(), types.JobInProgress)
}

func TestAnAttemptOutlivesItsCommitUntilItEnds(t *testing.T) {
	f := newFixture(Options{})
	task := f.start("build", "b")
	f.moveTo("a")
	_, resumable := f.Resume(task.ID)
	assert.Equal(t, "resumable", resumable, false)
	assert.Equal(t, "whether its result is applied", f.end(task, passed), true)
	assert.Equal(t, "attempts that are kept", len(maps.Collect(f.All())), 0)
}

func TestRestore(t *testing.T) {
	later := plannertest.Now.Add(time.Second)
	for name, c := range map[string]struct {
		options Options
		status  types.JobStatus
		// tasks and jobs count the records that change.
		tasks, jobs int
	}{
		"as it was":         {Options{}, types.JobMishap, 0, 0},
		"mishaps forgiven":  {Options{ForgiveBefore: later}, types.JobInProgress, 0, 2},
		"results discarded": {Options{IgnoreBefore: later}, types.JobInProgress, 3, 2},
	} {
		first := newFixture(Options{})
		for range 3 {
			first.end(first.start("build", "b"), types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonMachineLost})
		}
		stored, second := first.Changes.Take(), newFixture(c.options)
		second.Restore(later, stored.Tasks, stored.Jobs, nil)
		changes := second.Changes.Take()
		assert.Equal(t, name+": the job", second.buildStatus(), c.status)
		assert.Equal(t, name+": changes", []int{len(changes.Tasks), len(changes.Jobs)}, []int{c.tasks, c.jobs})
	}
}
