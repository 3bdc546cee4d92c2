package window

import (
	"fmt"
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
	*Repo
	set     *Set
	changes changeset.Set
	// file is the tasks file of the commits that are added next.
	file *spec.File
}

func newFixture(options Options, tasks ...*spec.Task) *fixture {
	f := &fixture{file: plannertest.File(tasks...)}
	f.set = NewSet(options, catalog.New(memorysize.New(nil, pools.New(nil), &f.changes)), &f.changes)
	f.Repo = f.set.Repo("repo")
	return f
}

func (f *fixture) moveTo(graph string) (added []types.CommitID, orphans []*scope.Attempt) {
	var entries []Entry
	for _, c := range plannertest.Commits(graph) {
		entries = append(entries, Entry{Commit: c, File: f.file})
	}
	return f.SetCommits(plannertest.Now, entries)
}

// run adds an attempt with a status, as the ledger would.
func (f *fixture) run(name types.TaskName, at types.CommitID, status types.TaskStatus) *scope.Attempt {
	c, a := f.Commit(at), &scope.Attempt{}
	a.Task = &types.Task{TaskKey: types.TaskKey{RepoState: c.State(), Name: name}, TaskResult: types.TaskResult{Status: status}}
	c.Add(c.Task(name), a)
	c.TakeBlamelist(plannertest.Now, a)
	c.Recount(c.Task(name))
	c.SettleJobsOf(plannertest.Now, c.Task(name))
	return a
}

func (f *fixture) statuses(at types.CommitID) (statuses []types.JobStatus) {
	for _, job := range f.Commit(at).Jobs() {
		statuses = append(statuses, job.Status)
	}
	return statuses
}

func TestACommitKeepsItsAttemptsAsTheWindowMoves(t *testing.T) {
	f := newFixture(Options{Backfill: true}, plannertest.Task("test"))
	test := f.file.Task("test")
	f.moveTo("a, b a, c b")
	attempt := f.run("test", "c", types.TaskSuccess)
	added, orphans := f.moveTo("b a, c b, d c")
	assert.Equal(t, "added", added, []types.CommitID{"d"})
	assert.Equal(t, "orphans", len(orphans), 0)
	assert.Equal(t, "the position of c", f.Commit("c").Position(), 1)
	assert.Equal(t, "the passes that stand for b", f.Commit("b").OwnerRuns(test).Passes(), 1)

	f.moveTo("a, b a, c b, d c")
	assert.Equal(t, "whether a commit that comes back has its owner", f.Commit("a").Owner(test) == &attempt.Owner, true)

	_, orphans = f.moveTo("a, b a, x b")
	assert.Equal(t, "orphans after a force push", len(orphans), 1)
	assert.Equal(t, "the orphan's list", attempt.Blamelist, []types.CommitID{"c"})
	assert.Equal(t, "whether b is covered", f.Commit("b").IsCoveredElsewhere(test), false)
}

func TestARemovedTaskHasALastChanceWithItsDependencies(t *testing.T) {
	f := newFixture(Options{}, plannertest.Task("build"), plannertest.Task("lint"), plannertest.Task("test", "build"))
	old := f.file
	f.moveTo("a, b a")
	f.file = plannertest.File(plannertest.Task("build"), plannertest.Task("lint"))
	f.moveTo("a, b a, c b")
	var got []string
	for _, c := range f.Commits()[:2] {
		for _, task := range old.Tasks {
			if c.IsLastChance(task) {
				got = append(got, fmt.Sprint(task.Name, "@", c.ID))
			}
		}
	}
	assert.Equal(t, "last chances", got, []string{"build@b", "test@b"})
}

func TestAJobGetsItsRecordWithItsFirstAttemptAndStaysFailed(t *testing.T) {
	f := newFixture(Options{}, plannertest.Task("lint"), plannertest.Task("test"))
	f.moveTo("a")
	assert.Equal(t, "records at first", len(f.changes.Take().Jobs), 0)
	for _, status := range []types.TaskStatus{types.TaskFailure, types.TaskFailure, types.TaskSuccess} {
		f.run("test", "a", status)
	}
	assert.Equal(t, "records", len(f.changes.Take().Jobs), 1)
	assert.Equal(t, "statuses", f.statuses("a"), []types.JobStatus{types.JobInProgress, types.JobFailure})
	assert.Equal(t, "the effective status", f.Commit("a").EffectiveStatus(f.file.Job("test")), types.JobSuccess)
}

func TestCancelingAJobFreesOnlyWhatNoOtherNeeds(t *testing.T) {
	f := newFixture(Options{}, plannertest.Task("build"), plannertest.Task("test", "build"))
	f.moveTo("a")
	f.run("build", "a", types.TaskRunning)
	for _, step := range []struct {
		job      types.JobName
		priority float64
		unneeded int
	}{{"test", 0.5, 0}, {"build", 0, 1}} {
		c, j := f.set.FindJob(types.RegularJobID("repo", "a", step.job))
		job, unneeded := c.CancelJob(plannertest.Now, j, "me", "")
		assert.Equal(t, "the status", job.Status, types.JobCanceled)
		assert.Equal(t, "the build's priority", c.Priority(c.Task("build")), step.priority)
		assert.Equal(t, "unneeded attempts", len(unneeded), step.unneeded)
	}
}

func TestAHeadOnlyJobIsCanceledWhileItsCommitIsNoHead(t *testing.T) {
	deploy := plannertest.Task("deploy")
	deploy.HeadOnly = true
	f := newFixture(Options{}, deploy)
	f.moveTo("a")
	f.run("deploy", "a", types.TaskFailure)
	f.moveTo("a, b a")
	assert.Equal(t, "behind the head", f.statuses("a"), []types.JobStatus{types.JobCanceled})
	f.moveTo("a")
	assert.Equal(t, "at the head again", f.statuses("a"), []types.JobStatus{types.JobInProgress})
}
