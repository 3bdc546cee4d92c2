package rank

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/blame"
	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/outage"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/planner/request"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture is a Ranker over one repository with a line of commits, and no decay.
type fixture struct {
	*Ranker
	pools *pools.Registry
	repo  *window.Repo
}

// newFixture makes one commit for each tasks file.
func newFixture(options Options, files ...*spec.File) *fixture {
	options.Decay = score.NewDecay(1)
	changes, registry := &changeset.Set{}, pools.New(nil)
	sizes := memorysize.New(nil, registry, changes)
	all := catalog.New(sizes)
	windows := window.NewSet(window.Options{Backfill: options.Backfill}, all, changes)
	var entries []window.Entry
	for i, c := range plannertest.Line(len(files)) {
		entries = append(entries, window.Entry{Commit: c, File: files[i]})
	}
	f := &fixture{pools: registry, repo: windows.Repo("repo")}
	f.repo.SetCommits(plannertest.Now, entries)
	options.Findings = blame.New(false, changes)
	options.Outages = outage.NewSet(outage.Options{}, all, windows)
	f.Ranker = New(options, all, windows, request.NewSet(all, sizes, changes), queue.NewSet(options.Decay))
	return f
}

func repeat(count int, tasks ...*spec.Task) []*spec.File {
	return slices.Repeat([]*spec.File{plannertest.File(tasks...)}, count)
}

// run adds an attempt with a status, as the ledger would.
func (f *fixture) run(name types.TaskName, at types.CommitID, status types.TaskStatus) {
	c, a := f.repo.Commit(at), &scope.Attempt{}
	t := c.Task(name)
	a.Task = &types.Task{TaskKey: types.TaskKey{RepoState: c.State(), Name: name}, TaskResult: types.TaskResult{Status: status}}
	c.Add(t, a)
	c.TakeBlamelist(plannertest.Now, a)
	c.Recount(t)
	c.TasksFile().MarkAffectedStale(t, status == types.TaskSuccess)
}

// queued refreshes the queues, and describes their contents.
func (f *fixture) queued() (lines []string) {
	f.Refresh()
	for shape := range f.pools.Shapes() {
		for c := range f.queues.Of(shape).All {
			lines = append(lines, fmt.Sprintf("%s@%s %s %.4g", c.Task.Name, c.Scope.State().Commit, c.Purpose, c.Score))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestASeriesQueuesOnlyItsBestRun(t *testing.T) {
	f := newFixture(Options{Backfill: true}, repeat(4, plannertest.Task("test"))...)
	assert.Equal(t, "at first", f.queued(), []string{"test@c3 cover 2.875"})
	f.run("test", "c3", types.TaskFailure)
	assert.Equal(t, "the split of a failure", f.queued(), []string{"test@c1 backfill 1"})
	f.run("test", "c1", types.TaskSuccess)
	assert.Equal(t, "the failed half", f.queued(), []string{"test@c2 backfill 0.625"})
	f.run("test", "c2", types.TaskSuccess)
	assert.Equal(t, "the retry", f.queued(), []string{"test@c3 retry 0.375"})
}

func TestWithoutBackfillOneResultIsEnough(t *testing.T) {
	f := newFixture(Options{}, repeat(4, plannertest.Task("test"))...)
	f.run("test", "c3", types.TaskSuccess)
	assert.Equal(t, "queued", f.queued(), nil)
}

func TestASeriesQueuesOneRunForEachShape(t *testing.T) {
	onMac := plannertest.Task("test")
	onMac.Dimensions = append(onMac.Dimensions, "os:Mac")
	f := newFixture(Options{}, slices.Concat(repeat(2, plannertest.Task("test")), repeat(2, onMac))...)
	assert.Equal(t, "queued", f.queued(), []string{"test@c1 cover 1.75", "test@c3 cover 2.875"})
	f.Forget(f.catalog.Repo("repo").Series("test"))
	assert.Equal(t, "after the series is gone", f.queued(), nil)
}

func TestASearchFollowsItsDependencies(t *testing.T) {
	f := newFixture(Options{Search: true}, repeat(4, plannertest.Task("build"), plannertest.Task("test", "build"))...)
	f.run("build", "c3", types.TaskSuccess)
	f.run("test", "c3", types.TaskFailure)
	f.run("test", "c3", types.TaskFailure)
	assert.Equal(t, "the build in the middle", f.queued(), []string{"build@c1 search 15.12"})
	f.run("build", "c1", types.TaskSuccess)
	assert.Equal(t, "then the test there", f.queued(), []string{"test@c1 search 15.12"})
}

func TestATaskThatTwoTryJobsNeedHasBothPrioritiesAndTheOlderAge(t *testing.T) {
	files := repeat(1, plannertest.Task("build"), plannertest.Task("test", "build"))
	f := newFixture(Options{}, files...)
	for hours, name := range []types.JobName{"build", "test"} {
		job := &types.Job{Name: name, Kind: types.JobTry, Status: types.JobInProgress, Created: plannertest.Now.Add(time.Duration(-2*hours) * time.Hour)}
		job.Repo, job.Commit, job.Patch.Issue = "repo", "base", "1"
		assert.Equal(t, "adding a job", f.requests.AddJob(plannertest.Now, job, files[0]), nil)
	}
	f.queues.SetTime(plannertest.Now)
	assert.Equal(t, "queued", f.queued(), []string{"build@base request 9", "build@c0 cover 1.5"})
}

func TestASnapshotPlacesRunsThatAreNotQueued(t *testing.T) {
	f := newFixture(Options{Backfill: true}, repeat(4, plannertest.Task("test"))...)
	f.Refresh()
	snapshot, c := f.Snapshot(plannertest.Now, f.pools), f.repo.Commit("c1")
	assert.Equal(t, "the position", snapshot.Position(snapshot.Candidate(&c.Scope, c.Task("test"))), QueuePosition{
		Score: 1.75, Place: 3, QueueLength: 4,
		Terms: []Term{{"gain", 3.5, "a first result for 2 of the commits"}, {"priority", 0.5, "of the jobs that need it"}, {"decay", 1, "for the commit's age"}},
	})
}
