package planner

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// pushToBranch adds a commit to the branch beside main, which starts at a commit if it has no head yet.
func (s *suiteFixture) pushToBranch(id, start types.CommitID) {
	if len(s.window.Branches) > 0 {
		start = s.window.Branches[0].Head
	}
	main := s.head
	s.now = s.now.Add(time.Minute)
	s.commit(id, start)
	s.head, s.window.Branches = main, []history.Branch{{Head: id, MinCommits: 100}}
	s.publish()
}

func isOnBranch(t *types.Task) bool { return strings.HasPrefix(string(t.Commit), "b") }

func TestAPassOnAnotherBranchDoesNotExcuseAFlakyTestThatKeepsFailing(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsWhen(func(t *types.Task) bool {
		return t.Commit == "c1" && t.Attempt == 0 || isOnBranch(t) && !t.IsPartial()
	})})
	s.push(1, time.Minute)
	s.settle(1)
	s.pushToBranch("b1", "c1")
	s.settle(1)
	s.push(1, time.Minute)
	s.settle(1)
	s.pushToBranch("b2", "")
	expect(t, "runs", describeRuns(s.settle(1)), "b2 b2[A] b2")
	expect(t, "job", s.status("test", "b2"), types.JobFailure)
}

func TestAnOldBranchWithFewerTestsThanMainHasNotStoppedEarly(t *testing.T) {
	all := tests{"A": failsWhen(func(t *types.Task) bool { return isOnBranch(t) || t.IsTry() })}
	for i := range 5 {
		all[types.TestName(fmt.Sprint("New", i))] = func(t *types.Task) testresult.Status {
			if number(t) < 2 {
				return testresult.Absent
			}
			return testresult.Passed
		}
	}
	s := newSuite(t, noSearch, 0, nil, all)
	s.mute("A")
	for range 2 {
		s.push(1, time.Minute)
		s.settle(1)
	}
	s.pushToBranch("b1", "c1")
	try := s.ask(types.JobTry, "test", "c1")
	s.settle(1)
	expect(t, "the branch's job, and a try job's", []types.JobStatus{s.status("test", "b1"), try.Status}, []types.JobStatus{types.JobSuccess, types.JobSuccess})
}
