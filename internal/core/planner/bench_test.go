package planner

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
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
