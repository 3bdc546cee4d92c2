package planner

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

// These tests give a merge queue results that are not independent of each other.

// failOn makes one machine fail everything, and has every result name its machine.
func (s *lineFixture) failOn(bad types.MachineID) {
	s.report = func(t *types.Task) Report {
		result := s.outcome(t)
		if t.Machine == bad {
			result = failed
		}
		result.Machine = t.Machine
		return Report{TaskResult: result}
	}
}

// stepOn is like step, with only some machines free.
func (s *lineFixture) stepOn(free []types.Machine) {
	s.advance()
	tasks := s.begin(free)
	s.attempts = append(s.attempts, tasks...)
	s.end(tasks...)
}

func TestOneBadMachineRejectsNobody(t *testing.T) {
	for _, count := range []int{2, 3, 6} {
		for _, bad := range machines(count)[1:] {
			s := newLine(t, threeTasks, 60)
			s.failOn(bad.ID)
			s.enqueue("x", "y")
			s.settle(count)
			s.expectQueue("x y", "")
		}
	}
	for seed := range uint64(30) {
		random, s := rand.New(rand.NewPCG(seed, 9)), newLine(t, `tasks: {a: {command: x}}`, 60)
		s.failOn(machines(1)[0].ID)
		s.enqueue("x")
		for rounds := 0; !s.queue.Empty() && rounds < 200; rounds++ {
			s.now = s.now.Add(time.Minute)
			s.stepOn(machines(2)[random.IntN(2):][:1])
		}
		s.expectQueue("x", "")
	}
}

func TestABadChangeIsRejectedWhicheverMachinesRunIt(t *testing.T) {
	for _, count := range []int{1, 2, 6} {
		s := newLine(t, threeTasks, 60)
		s.failOn("")
		s.breaks("b", "bad")
		s.enqueue("bad", "x")
		runs := s.settle(count)
		s.expectQueue("x", "bad")
		if failures := countRuns(runs, func(t *types.Task) bool { return t.Name == "b" && has(t, "bad") }); failures > 8 {
			t.Errorf("it takes %d failures on %d machines", failures, count)
		}
	}
}
