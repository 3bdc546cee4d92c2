package planner

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var backlogSettings = Settings{Decay: DefaultDecay, Search: true, Backfill: true}

// backlogOf returns 200 untested commits with taskCount tasks each, and the machines to
// run them. Both are spread evenly over some different sets of dimensions.
func backlogOf(taskCount, machineCount, sets int) ([]Commit, []types.Machine) {
	dimensions := func(i int) types.Dimensions {
		return types.Dimensions{types.Dimension(fmt.Sprint("kind:", i%sets)), "pool:p"}
	}
	var tasks []*spec.Task
	var machines []types.Machine
	var commits []Commit
	for i := range taskCount {
		tasks = append(tasks, &spec.Task{Name: types.TaskName(fmt.Sprint("t", i)), MaxAttempts: 2, Dimensions: dimensions(i)})
	}
	for i := range machineCount {
		machines = append(machines, types.Machine{ID: types.MachineID(fmt.Sprint("m", i)), Dimensions: append(dimensions(i), types.Dimension(fmt.Sprint("id:m", i)))})
	}
	file := assert.Must(spec.Link(tasks, nil))
	for i := range 200 {
		c := history.Commit{ID: types.CommitID(fmt.Sprint("c", i)), Time: testStart.Add(time.Duration(i-200) * time.Minute), Head: i == 199, OnMain: true}
		if i > 0 {
			c.Parents = []types.CommitID{commits[i-1].ID}
		}
		commits = append(commits, Commit{Commit: c, File: file})
	}
	return commits, machines
}

func plannerOf(commits []Commit) *Planner {
	settings := backlogSettings
	settings.NewID = counter()
	p := New(settings)
	p.SetHistory(testStart, testRepo, commits)
	return p
}

func newBacklog() (*Planner, []types.Machine) {
	commits, machines := backlogOf(5000, 12_500, 200)
	return plannerOf(commits), machines
}

// BenchmarkAgainstTheNaivePlanner makes both planners fill two machines from the backlog of
// Skia's performance test. That test has 100, which would take the naive one many minutes.
func BenchmarkAgainstTheNaivePlanner(b *testing.B) {
	commits, machines := backlogOf(300, 2, 1)
	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		starts := plannerOf(commits).Plan(testStart, machines, nil)
		ours += time.Since(began)
		began = time.Now()
		n := newNaive(backlogSettings)
		n.NewID = counter()
		n.setHistory(commits)
		for i, task := range n.plan(testStart, machines) {
			assert.Equal(b, "a start", starts[i].Task.TaskKey, task.TaskKey)
		}
		theirs += time.Since(began)
	}
	b.ReportMetric(ours.Seconds()*1000/float64(b.N), "ms")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "naive-s")
	b.ReportMetric(float64(theirs)/float64(ours), "times")
}

func BenchmarkAMillionCandidates(b *testing.B) {
	b.Run("a full round", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			p, machines := newBacklog()
			b.StartTimer()
			assert.Equal(b, "starts", len(p.Plan(testStart, machines, nil)), len(machines))
		}
	})
	b.Run("one machine comes free", func(b *testing.B) {
		p, machines := newBacklog()
		running := p.Plan(testStart, machines, nil)
		byID := map[types.MachineID]types.Machine{}
		for _, m := range machines {
			byID[m.ID] = m
		}
		for p.TakeChanges(); b.Loop(); p.TakeChanges() {
			ended := running[0].Task
			free := []types.Machine{byID[ended.Machine]}
			p.Update(testStart, ended.ID, Report{TaskResult: types.TaskResult{Status: types.TaskSuccess}})
			running = append(running[1:], p.Plan(testStart, free, nil)...)
			if len(running) != len(machines) {
				b.Fatal("the machine got no task")
			}
		}
	})
}

// BenchmarkViews measures what people's questions cost the loop, with 5,000 tasks at 200 commits.
func BenchmarkViews(b *testing.B) {
	commits, machines := backlogOf(5000, 400, 1)
	file := commits[0].File
	all := &spec.Job{Name: "all", Priority: 0.5, Trigger: spec.OnDemand}
	for _, t := range file.Tasks {
		all.TaskNames = append(all.TaskNames, t.Name)
	}
	var jobs []*spec.Job
	for _, t := range file.Tasks {
		jobs = append(jobs, &spec.Job{Name: types.JobName(t.Name), TaskNames: []types.TaskName{t.Name}, Priority: 0.5, Trigger: spec.OnEveryCommit})
	}
	file = assert.Must(spec.Link(file.Tasks, append(jobs, all)))
	var ids []types.CommitID
	p := plannerOf(nil)
	for i := range commits {
		commits[i].File = file
		ids = append(ids, commits[i].ID)
	}
	// Every commit gets an attempt, because the views pass over the commits that have none.
	p.SetHistory(testStart, testRepo, commits)
	for _, id := range ids {
		task := &types.Task{ID: types.TaskID(id), TaskKey: regularKey(id, "t0"), TaskResult: passed}
		p.Restore(testStart, Records{Tasks: []*types.Task{task}})
	}
	p.Plan(testStart, machines, nil)
	job := &types.Job{Name: "all", RepoState: types.RepoState{Repo: testRepo, Commit: "c130"}}
	for _, view := range []struct {
		name string
		ask  func()
	}{
		{"why a task", func() { p.ExplainTask(testStart, regularKey("c130", "t1")) }},
		{"why a job of all tasks", func() { p.ExplainJob(testStart, job) }},
		{"flakes", func() { p.Flakes() }},
		{"health", func() { p.HealthOf(testRepo, "c199", "c199", "") }},
		{"obstacles", func() { p.Obstacles(testRepo) }},
		{"demands", func() { p.Demands(testStart) }},
		{"50 rows", func() { p.Rows(testRepo, ids[150:]) }},
	} {
		b.Run(view.name, func(b *testing.B) {
			for b.Loop() {
				view.ask()
			}
		})
	}
}

// redSuite returns a planner with a result at each of 199 commits, and a newer commit without one. Of 10,000
// tests, 500 come to fail and never recover. They do so in as many steps as there are breaks.
func redSuite(breaks int) *Planner {
	const testCount, failing = 10_000, 500
	commits, _ := backlogOf(1, 0, 1)
	task := &spec.Task{Name: "test", Script: "x", MaxAttempts: 2, Dimensions: types.Dimensions{"pool:p"}, Reports: []string{"r"}, Rerun: &spec.Rerun{Script: "y"}}
	file := assert.Must(spec.Link([]*spec.Task{task}, nil))
	records := Records{TestResults: map[types.Fingerprint]*testresult.Set{}}
	all := make([]testresult.Test, testCount)
	for i := range all {
		name := fmt.Sprintf("example.com/shop::Test%05d", i)
		all[i] = testresult.Test{Name: types.TestName(name), Selector: name[18:], Status: testresult.Passed}
	}
	record := func(commit types.CommitID, attempt int, result types.TaskResult, set *testresult.Set) *types.Task {
		id := fmt.Sprint(commit, "-", attempt)
		t := &types.Task{ID: types.TaskID(id), TaskKey: regularKey(commit, "test"), Attempt: attempt, TaskResult: result}
		t.Tests = &types.TestSummary{Results: types.Fingerprint(id)}
		records.Tasks, records.TestResults[t.Tests.Results] = append(records.Tasks, t), set
		return t
	}
	chunks := map[int]*testresult.Chunk{}
	for i := range commits {
		commits[i].File = file
		for j := range failing * min(i, breaks) / breaks {
			all[j*testCount/failing].Status = testresult.Failed
		}
		// The sets share their unchanged chunks, as those from the store do.
		var list []*testresult.Chunk
		for j, part := range testresult.Cut(all) {
			if chunks[j] == nil || !slices.Equal(chunks[j].Tests(), part) {
				chunks[j] = testresult.NewChunk(slices.Clone(part))
			}
			list = append(list, chunks[j])
		}
		set := testresult.NewSet(list)
		switch {
		case i == 0:
			record(commits[i].ID, 0, passed, set).Blamelist = []types.CommitID{commits[i].ID}
		case !commits[i].Head:
			record(commits[i].ID, 0, failed, set).Blamelist = []types.CommitID{commits[i].ID}
			record(commits[i].ID, 1, failed, testresult.SetOf(set.Failed()...)).OnlyTests = verdict.Select(set.Failed())
		}
	}
	p := plannerOf(commits)
	p.Restore(testStart, records)
	return p
}

// BenchmarkARedSuite measures what 500 tests that keep failing cost the loop.
func BenchmarkARedSuite(b *testing.B) {
	for _, breaks := range []int{1, 100} {
		p := redSuite(breaks)
		assert.Equal(b, "culprits", len(p.Culprits()), breaks)
		for _, c := range []struct {
			name string
			do   func()
		}{
			{"a start and an end", func() {
				started := p.Plan(testStart, machines(1), nil)[0].Task
				p.Culprits()
				// The attempt is withdrawn, so that the same two events can be repeated.
				p.Update(testStart, started.ID, Report{TaskResult: mishap(types.ReasonInterrupted), Withdrawn: true})
				p.Culprits()
			}},
			{"flakes", func() { p.Flakes() }},
			{"health", func() { p.HealthOf(testRepo, "c199", "c199", "") }},
		} {
			b.Run(fmt.Sprint(breaks, " breaks/", c.name), func(b *testing.B) {
				for b.Loop() {
					c.do()
				}
			})
		}
	}
}
