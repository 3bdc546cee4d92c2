package capacity

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func minute(n int) time.Time { return time.Date(2025, 1, 15, 0, n, 0, 0, time.UTC) }

func id(n int) types.CommitID { return types.CommitID(fmt.Sprint("c", n)) }

// past builds the record of one line of commits. All times that its methods take are in minutes.
type past struct {
	Input
	file *spec.File
}

func newPast(tasks string, commits, apart int) *past {
	p := &past{
		Input: Input{From: minute(0), Commits: map[types.Repo][]planner.Commit{}, Window: repowatch.Window{Period: 96 * time.Hour, Commits: 10}, Decay: 0.9, Search: true},
		file:  assert.Must(tasksfile.Parse("tasks.yaml", []byte(tasks), "p")).File,
	}
	for i := range commits {
		p.Commits["r"] = append(p.Commits["r"], planner.Commit{
			Commit: history.Commit{ID: id(i), Parents: []types.CommitID{id(i - 1)}, Time: minute(i * apart), OnMain: true}, File: p.file,
		})
	}
	return p
}

// ran records a task that ran at a commit, on a machine, from one minute to another.
func (p *past) ran(name types.TaskName, commit int, machine types.MachineID, from, to int, status types.TaskStatus) *types.Task {
	t := &types.Task{
		ID: types.TaskID(fmt.Sprint(len(p.Tasks))), TaskKey: types.TaskKey{RepoState: types.RepoState{Repo: "r", Commit: id(commit)}, Name: name},
		Blamelist: []types.CommitID{id(commit)}, Purpose: types.PurposeCover, Pool: p.file.Task(name).Dimensions.Pool(), Resources: p.file.Task(name).Resources, Created: minute(from),
		TaskResult: types.TaskResult{Status: status, Reason: types.ReasonExit, Machine: machine, Started: minute(from), Finished: minute(to)},
	}
	p.Tasks = append(p.Tasks, t)
	return t
}

func (p *past) record() *Record {
	slices.SortStableFunc(p.Tasks, func(a, b *types.Task) int { return a.Created.Compare(b.Created) })
	return assert.Must(newRecord(p.Input))
}

func (p *past) compare(t *testing.T, sizes ...string) []Row {
	var scales []Scale
	for _, size := range sizes {
		scales = append(scales, assert.Must(ParseScale(size)))
	}
	return assert.Must(p.record().Compare(t.Context(), scales)).Rows
}

func minutes(count int, median, p90 float64) Waits {
	return Waits{Count: count, Median: 60 * median, P90: 60 * p90}
}

const oneTask = "tasks: {test: {command: x}}"

// keptUp is a pool that just keeps up: a commit comes every 10 minutes, and each of three machines takes 30 for one.
func keptUp(commits int) *past {
	p := newPast(oneTask, commits, 10)
	for i := range commits {
		p.ran("test", i, types.MachineID(fmt.Sprint("m", i%3)), 10*i, 10*i+30, types.TaskSuccess)
	}
	return p
}

func TestTheSameMachinesGiveTheRecordAndOthersWhatFollows(t *testing.T) {
	rows := keptUp(28).compare(t, "1x", "3", "2x", "1")
	pools := []types.Pool{"p"}
	// One machine takes the head every 30 minutes, so that commits wait for 30, 40 and 50.
	assert.Equal(t, "rows", rows, []Row{
		{Pools: pools, Recorded: true, Machines: 3, Runs: 28, Result: minutes(28, 30, 30), Busy: 0.933, Needed: 0.933},
		{Pools: pools, Machines: 3, Runs: 28, Result: minutes(28, 30, 30), Busy: 0.933, Needed: 0.933},
		{Pools: pools, Machines: 6, Runs: 28, Result: minutes(28, 30, 30), Busy: 0.467, Needed: 0.467},
		{Pools: pools, Machines: 1, Runs: 10, Result: minutes(28, 40, 50), Busy: 1, Needed: 1},
	})
}

func TestABreakIsFoundAgainAmongCommitsThatNeverRan(t *testing.T) {
	p := newPast(oneTask, 8, 0)
	for i, commit := range []int{7, 3, 5, 4, 5} {
		status := map[bool]types.TaskStatus{true: types.TaskFailure, false: types.TaskSuccess}[commit >= 5]
		p.ran("test", commit, "m", 10*i, 10*i+10, status).Blamelist = []types.CommitID{id(0), id(commit)}
	}
	rows := p.compare(t, "8")
	assert.Equal(t, "recorded", []Waits{rows[0].Result, rows[0].Culprit}, []Waits{minutes(8, 10, 10), minutes(1, 50, 50)})
	assert.Equal(t, "with a machine for each commit, and then a second attempt", rows[1].Culprit, minutes(1, 20, 20))
}

func TestWhatCameBeforeThePeriodIsNeitherRunNorCounted(t *testing.T) {
	p := keptUp(20)
	p.From = minute(100)
	rows := p.compare(t, "1x")
	rows[0].Recorded = false
	assert.Equal(t, "the replay", rows[1], rows[0])
	assert.Equal(t, "runs and results", []int{rows[1].Runs, rows[1].Result.Count}, []int{10, 10})
}

func TestARequestTakesAMachineFirst(t *testing.T) {
	p := newPast(oneTask, 1, 0)
	p.ran("test", 0, "a", 0, 10, types.TaskSuccess)
	forced := p.ran("test", 0, "b", 0, 25, types.TaskFailure)
	forced.ForcedJob, forced.Purpose = "j", types.PurposeRequest
	rows := p.compare(t, "2", "1")
	assert.Equal(t, "waits", []Waits{rows[1].Result, rows[2].Result}, []Waits{minutes(1, 10, 10), minutes(1, 35, 35)})
}

func TestWhatWasReusedCostsItsTimeOnce(t *testing.T) {
	p := newPast(oneTask, 3, 60)
	p.ran("test", 0, "m", 0, 10, types.TaskSuccess).ReuseKey = "k"
	for i := 1; i < 3; i++ {
		reused := p.ran("test", i, "m", 60*i, 60*i, types.TaskSuccess)
		reused.ReuseKey, reused.ReusedFrom = "k", "0"
	}
	replayed := p.compare(t, "1x")[1]
	assert.Equal(t, "runs", replayed.Runs, 1)
	assert.Equal(t, "waits", replayed.Result, minutes(3, 0, 10))
}

func TestMachinesAreWhatTheyWereSeenToDo(t *testing.T) {
	p := newPast(`tasks:
  plain: {command: x}
  gpu: {command: x, dimensions: ["gpu:a"]}
  small: {command: x, dimensions: ["pool:q"], resources: {cpu: 2}}
  whole: {command: x, dimensions: ["pool:r"]}
  pod: {command: x, dimensions: ["pool:cloud"]}`, 3, 0)
	p.Elastic = map[types.Pool]bool{"cloud": true}
	for i := range 3 {
		p.ran("plain", i, types.MachineID(fmt.Sprint("plain", i)), 0, 10, types.TaskSuccess)
		p.ran("gpu", i, "gpu", 10*i, 10*i+10, types.TaskSuccess)
		p.ran("small", i, "big", 0, 10, types.TaskSuccess)
		p.ran("whole", i, "big", 10*i+10, 10*i+20, types.TaskSuccess)
		p.ran("pod", i, "namespace", 6*i, 6*i+10, types.TaskSuccess)
	}
	var got []string
	for _, f := range p.record().fleets {
		for _, m := range f.machines(f.size()) {
			got = append(got, fmt.Sprint(m.Dimensions, " ", m.Capacity.Slots, " ", m.Capacity.MilliCPU))
		}
	}
	assert.Equal(t, "machines", got, []string{"pool:cloud 1 0", "pool:cloud 1 0", "gpu:a, pool:p 1 0", "pool:p 1 0", "pool:p 1 0", "pool:p 1 0", "pool:q, pool:r 3 6000"})
	got = nil
	for _, row := range p.compare(t, "r=2x") {
		got = append(got, fmt.Sprint(row.Pools, row.Machines))
	}
	assert.Equal(t, "sizes", got, []string{"[cloud] 2", "[cloud] 2", "[p] 4", "[p] 4", "[q r] 1", "[q r] 2"})
}

func TestWorkThatLosesItsOnlyMachineIsMissed(t *testing.T) {
	p := newPast(`tasks: {a: {command: x, dimensions: ["os:a"]}, b: {command: x, dimensions: ["os:b"]}}`, 1, 0)
	p.ran("a", 0, "a", 0, 10, types.TaskSuccess)
	p.ran("b", 0, "b", 0, 10, types.TaskSuccess)
	assert.Equal(t, "waits", p.compare(t, "1")[1].Result, Waits{Count: 1, Missed: 1, Median: 600, P90: 600})
}

func TestWrongScalesAreRefused(t *testing.T) {
	for _, text := range []string{"", "0", "-1", "0x", "x", "NaNx", "Infx", "1.5", "p=", "=2", "20001"} {
		_, err := ParseScale(text)
		assert.Error(t, text, err, "is no number of machines")
	}
	for text, want := range map[string]string{"q=2": `no recorded task ran in the pool "q"`, "10000x": "would have 30000 machines"} {
		_, err := keptUp(3).record().Compare(t.Context(), []Scale{assert.Must(ParseScale(text))})
		assert.Error(t, text, err, want)
	}
}

// BenchmarkAWeek replays 500 commits of 200 tasks on 100 machines.
func BenchmarkAWeek(b *testing.B) {
	tasks := "tasks:\n"
	for i := range 200 {
		tasks += fmt.Sprintf("  t%d: {command: x}\n", i)
	}
	p := newPast(tasks, 500, 20)
	for commit := range 500 {
		for i, t := range p.file.Tasks {
			start := 20*commit + 10*(i/100)
			p.ran(t.Name, commit, types.MachineID(fmt.Sprint(i%100)), start, start+3+(i+commit)%7, types.TaskSuccess)
		}
	}
	for b.Loop() {
		assert.Must(p.record().Compare(b.Context(), []Scale{{factor: 1}}))
	}
}

func TestAPartialRunIsNeitherAResultNorTheModelOfAWholeOne(t *testing.T) {
	only := []types.SelectedTest{{Name: "A", Selector: "A"}}
	p := newPast(oneTask, 3, 0)
	partial := p.ran("test", 1, "m", 0, 1, types.TaskSuccess)
	partial.OnlyTests, partial.Blamelist = only, nil
	whole := p.ran("test", 2, "m", 1, 11, types.TaskFailure)
	whole.Blamelist = []types.CommitID{id(0), id(1), id(2)}
	retry := p.ran("test", 2, "m", 11, 12, types.TaskSuccess)
	retry.OnlyTests, retry.Blamelist, retry.Tests = only, nil, &types.TestSummary{Completes: whole.ID}
	rows := p.compare(t, "3")
	assert.Equal(t, "recorded, and replayed", []Waits{rows[0].Result, rows[1].Result}, []Waits{minutes(3, 11, 11), minutes(3, 10, 10)})
	verdicts := p.record().repos["r"].byID[id(2)].verdicts["test"]
	assert.Equal(t, "the model of the retry", []any{verdicts[1].Status, verdicts[1].duration()}, []any{types.TaskSuccess, 10 * time.Minute})
}
