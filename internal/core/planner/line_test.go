package planner

import (
	"testing"

	"github.com/scheduler/scheduler/types"
)

func TestOneRunAtTheTipLandsAllChangesAndNothingRunsAgain(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	s.enqueue("x", "y", "z")
	expect(t, "runs", changesOf(s.settle(3)), "a@x+y+z b@x+y+z c@x+y+z")
	s.expectQueue("x y z", "")
	expect(t, "status", s.status("a", s.head), types.JobSuccess)
	last := s.attempts[len(s.attempts)-1]
	expect(t, "blamelist", last.Blamelist, []types.CommitID{"c1+x", "c1+x+y", "c1+x+y+z"})
	expect(t, "record", last.Queue, types.QueueRun{Branch: mainTarget.Branch})
}

func TestTheBadChangeIsFoundWithTheFailingTaskAlone(t *testing.T) {
	for _, commits := range []int{1, 60} {
		for _, machineCount := range []int{1, 3, 20} {
			s := newLine(t, threeTasks, commits)
			s.breaks("b", "bad")
			s.enqueue("u", "v", "w", "bad", "x", "y", "z")
			s.settle(machineCount)
			s.expectQueue("u v w x y z", "bad")
		}
	}
}
