package planner

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/check"
	"github.com/scheduler/scheduler/internal/history"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

// newBacklog has 5,000 tasks with 200 sets of dimensions wait at each of 200 commits.
func newBacklog() (*Planner, []types.Machine) {
	dimensions := func(i int) types.Dimensions {
		return types.Dimensions{types.Dimension(fmt.Sprint("kind:", i%200)), "pool:p"}
	}
	var tasks []*spec.Task
	var machines []types.Machine
	var commits []Commit
	for i := range 5000 {
		tasks = append(tasks, &spec.Task{Name: types.TaskName(fmt.Sprint("t", i)), MaxAttempts: 2, Dimensions: dimensions(i)})
	}
	for i := range 12_500 {
		machines = append(machines, types.Machine{ID: types.MachineID(fmt.Sprint("m", i)), Dimensions: append(dimensions(i), types.Dimension(fmt.Sprint("id:m", i)))})
	}
	file := check.Must(spec.Link(tasks, nil))
	for i := range 200 {
		c := history.Commit{ID: types.CommitID(fmt.Sprint("c", i)), Time: testStart.Add(time.Duration(i-200) * time.Minute), Head: i == 199, OnMain: true}
		if i > 0 {
			c.Parents = []types.CommitID{commits[i-1].ID}
		}
		commits = append(commits, Commit{Commit: c, File: file})
	}
	p := New(Settings{Decay: DefaultDecay, Search: true, Backfill: true, NewID: counter()})
	p.SetHistory(testStart, testRepo, commits)
	return p, machines
}

func BenchmarkAMillionCandidates(b *testing.B) {
	b.Run("a full round", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			p, machines := newBacklog()
			b.StartTimer()
			check.Equal(b, "starts", len(p.Plan(testStart, machines, nil)), len(machines))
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
			if running = append(running[1:], p.Plan(testStart, free, nil)...); len(running) != len(machines) {
				b.Fatal("the machine got no task")
			}
		}
	})
}
