package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// TestRandomQueues plays good and bad changes with flakes, mishaps and late results, and compares a planner that is
// rebuilt from its records before every round with one that never stops.
func TestRandomQueues(t *testing.T) {
	for seed := range uint64(12) {
		steady, rebuilt := playRandomQueue(t, seed, false), playRandomQueue(t, seed, true)
		expect(t, fmt.Sprint("the runs of seed ", seed), rebuilt, steady)
	}
}

// playRandomQueue checks that exactly the good changes land, each after all tasks have passed. It returns each round's runs.
func playRandomQueue(t *testing.T, seed uint64, restarts bool) (rounds []string) {
	const changes, maxRounds = 12, 2000
	random := rand.New(rand.NewPCG(seed, 17))
	s := newLine(t, `tasks: {a: {command: x}, b: {command: x, dependencies: [a]}, c: {command: x}}`, 1+random.IntN(10))
	s.restarts = restarts
	s.outcome = func(t *types.Task) types.TaskResult {
		switch chance := random.Float64(); {
		case chance < 0.05:
			return mishap(types.ReasonMachineFailed)
		case chance < 0.15 && t.Name != "c":
			return failed
		}
		return passed
	}
	machineCount, queued := 1+random.IntN(8), 0
	running := map[types.TaskID]bool{}
	for queued < changes || len(s.queue.Waiting()) > 0 {
		if len(rounds) == maxRounds {
			t.Fatalf("seed %d: the queue is stuck: %+v", seed, s.Waits(mainTarget))
		}
		if queued < changes && random.IntN(3) == 0 {
			queued++
			name := fmt.Sprint([]string{"good", "good", "good", "stranger", "bad"}[random.IntN(5)], queued)
			if strings.HasPrefix(name, "bad") {
				s.breaks(s.file.Tasks[random.IntN(3)].Name, name)
			}
			s.enqueue(name)
		}
		started := s.start(machineCount - len(running))
		rounds = append(rounds, changesOf(started))
		for _, a := range started {
			running[a.ID] = true
		}
		s.now = s.now.Add(time.Minute)
		for _, a := range slices.Clone(s.attempts) {
			if running[a.ID] && random.IntN(3) > 0 {
				delete(running, a.ID)
				before := s.head
				s.end(a)
				s.checkHeadHasPassed(before)
			}
		}
		expect(t, "waits", len(s.Waits(mainTarget)), len(s.queue.Waiting()))
	}
	for _, e := range s.queue.Ended() {
		if strings.HasPrefix(string(e.ID), "bad") != (e.State == mergequeue.Rejected) {
			t.Errorf("seed %d: %s was %s: %s", seed, e.ID, e.State, e.Reason)
		}
	}
	return rounds
}

// checkHeadHasPassed checks that every task has passed at the target's head, if that has moved.
func (s *lineFixture) checkHeadHasPassed(before types.CommitID) {
	for _, task := range s.file.Tasks {
		isPass := func(a *types.Task) bool {
			return a.Commit == s.head && a.Name == task.Name && a.Status == types.TaskSuccess
		}
		if s.head != before && !slices.ContainsFunc(s.attempts, isPass) {
			s.t.Errorf("the target has moved to %s, where %s has not passed", s.head, task.Name)
		}
	}
}
