package planner

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// blamed describes the culprit of the one failure on the branch with some head.
func (s *fixture) blamed(head types.CommitID) string {
	failures := s.HealthOf(testRepo, head, head, "").Failures
	switch {
	case len(failures) == 0:
		return "no failure"
	case len(failures[0].Culprits) == 0:
		return "no culprit"
	}
	return fmt.Sprint(failures[0].Culprits[0].Kind, " ", failures[0].Culprits[0].Commits)
}

func TestABreakThatLivesOnInAnotherBranchIsNotBlamedForANewFailure(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.failWhere(func(t *types.Task) bool { return number(t) == 2 || number(t) >= 4 })
	s.window.Branches = []history.Branch{{Head: "c2", MinCommits: 9}}
	s.push(3, 0)
	s.drain(1)
	s.push(3, 0)
	s.round(1)
	expect(t, "main during the search", s.blamed("c6"), "no culprit")
	s.drain(1)
	expect(t, "main", s.blamed("c6"), "commit [c4]")
	expect(t, "the other branch", s.blamed("c2"), "commit [c2]")
}

// newLongFailure returns a fixture with a window of 5 commits, in which c3 is known to have broken the task.
func newLongFailure(t *testing.T) *fixture {
	settings := serveRules
	settings.RememberCulprits = true
	s := newFixture(t, settings, oneTask)
	s.minCommits, s.window.KeepPast = 5, true
	s.breakAt(3)
	s.push(4, time.Hour)
	s.drain(1)
	return s
}

// pushAndTest adds commits two at a time, and runs everything that there is to run.
func (s *fixture) pushAndTest(pairs int) {
	for range pairs {
		s.push(2, time.Hour)
		s.drain(1)
	}
}

func TestACulpritIsNamedForAsLongAsItsFailureLasts(t *testing.T) {
	s := newLongFailure(t)
	evidence := s.Evidence(s.Culprits()[0])
	for range 20 {
		s.pushAndTest(1)
		s.expectCulprits("test commit [c3]")
		expect(t, "the head's culprit", s.blamed(s.head), "commit [c3]")
	}
	expect(t, "evidence", s.Evidence(s.Culprits()[0]), evidence)

	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.pushAndTest(1)
	expect(t, "fixed", s.Culprits()[0].Fixed, true)
	s.breakAt(48)
	s.pushAndTest(10)
	s.expectCulprits("test commit [c48]")
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.pushAndTest(10)
	s.expectCulprits()
	expect(t, "stored culprits", s.TakeChanges().Culprits, KnownCulprits{{Repo: testRepo, Task: "test"}: nil})
}

func TestARememberedCulpritSurvivesAForcePushOnlyIfItStaysOnTheBranch(t *testing.T) {
	for base, want := range map[types.CommitID]string{"c38": "commit [c3]", "c2": "before_window [c55]"} {
		s := newLongFailure(t)
		s.pushAndTest(20)
		s.head = base
		s.push(map[types.CommitID]int{"c38": 2, "c2": 15}[base], time.Hour)
		s.drain(1)
		expect(t, "the culprit of a branch rebuilt on "+string(base), s.blamed(s.head), want)
	}
}

func TestBranchesShareACulpritThatHasLeftTheWindow(t *testing.T) {
	s := newLongFailure(t)
	for i := range 25 {
		main, parent := s.head, types.CommitID("c4")
		if i > 0 {
			parent = s.window.Branches[0].Head
		}
		s.commit(types.CommitID(fmt.Sprint("c", len(s.files)+1)), parent)
		s.window.Branches = []history.Branch{{Head: s.head, MinCommits: 5}}
		s.head = main
		s.pushAndTest(1)
	}
	s.expectCulprits("test commit [c3]")
	expect(t, "main", s.blamed(s.head), "commit [c3]")
	expect(t, "the other branch", s.blamed(s.window.Branches[0].Head), "commit [c3]")
}

// The merged branches fork up to 30 commits back, so some lack the break and pass, and some fork outside the window.
func TestACulpritIsNamedWhileBranchesAreMergedIntoItsFailure(t *testing.T) {
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 3))
		s := newLongFailure(t)
		s.outcome = func(t *types.Task) types.TaskResult {
			if isAncestor(&s.graph, "c3", t.Commit) {
				return failed
			}
			return passed
		}
		line := span(1, 4)
		for i := range 40 {
			s.now = s.now.Add(time.Hour)
			main, side, merge := s.head, types.CommitID(fmt.Sprint("side", i)), types.CommitID(fmt.Sprint("merge", i))
			s.commit(side, line[len(line)-1-random.IntN(min(len(line), 30))])
			s.commit(merge, main, side)
			line = append(line, merge)
			if random.IntN(3) == 0 {
				continue
			}
			s.publish()
			s.drain(1)
			if got := s.blamed(merge); got != "commit [c3]" {
				t.Fatalf("seed %d: the culprit at %s is %s", seed, merge, got)
			}
			expect(t, "fixed", s.HealthOf(testRepo, merge, merge, "").Failures[0].Culprits[0].Fixed, false)
		}
	}
}
