package planner

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// These tests give the search results that are not independent of each other, or that have more than one cause.

// onRandomMachines makes up to 60 runs, one at a time, each on one of some machines. The first of those fails everything if isBad is set.
func (s *fixture) onRandomMachines(random *rand.Rand, count int, isBad bool, afterEach func()) {
	for range 60 {
		machine := random.IntN(count)
		for _, task := range s.begin(machines(count)[machine:][:1]) {
			result := s.outcome(task)
			if isBad && machine == 0 {
				result = failed
			}
			result.Machine = task.Machine
			s.Update(s.now, task.ID, Report{TaskResult: result})
			afterEach()
		}
	}
}

func TestOneBadMachineNamesNobodyAndHidesNoBreak(t *testing.T) {
	for seed := range uint64(30) {
		random, s := rand.New(rand.NewPCG(seed, 9)), newFixture(t, outageRules, oneTask)
		s.push(100, time.Minute)
		s.drain(20)
		for range 5 {
			s.push(1, time.Minute)
			s.onRandomMachines(random, 2, true, func() { s.expectCulprits() })
		}
	}
	for seed := range uint64(10) {
		s := newFixture(t, outageRules, oneTask)
		s.push(20, time.Minute)
		s.drain(20)
		s.breakAt(21)
		s.push(1, time.Minute)
		s.onRandomMachines(rand.New(rand.NewPCG(seed, 9)), 1+int(seed%3), false, func() {})
		s.expectCulprits("test commit [c21]")
	}
}

// A run fails if it began during the outage, and the runs end in any order.
func TestAnOutageThatEndsWhileRunsAreUnderWayNamesNobody(t *testing.T) {
	for seed := range uint64(100) {
		random, s := rand.New(rand.NewPCG(seed, 9)), newFixture(t, outageRules, oneTask)
		s.push(60, time.Minute)
		s.drain(100)
		s.push(1+random.IntN(3), time.Minute)
		doomedStarts := 1 + random.IntN(6)
		var started, running []*types.Task
		s.failWhere(func(t *types.Task) bool { return slices.Index(started, t) < doomedStarts })
		for range 50 {
			more := s.begin(machines(3 - len(running)))
			started, running = append(started, more...), append(running, more...)
			if len(running) == 0 {
				break
			}
			i := random.IntN(len(running))
			s.finish(running[i])
			running = slices.Delete(running, i, i+1)
			s.expectCulprits()
		}
	}
}

func TestReusedPassesAreNoProofThatATaskIsSteady(t *testing.T) {
	s := newFixture(t, outageRules, oneTask)
	s.push(1, time.Minute)
	original := s.round(1)[0]
	for range 99 {
		s.push(1, time.Minute)
		s.Update(s.now, s.begin(machines(1))[0].ID, Report{TaskResult: passed, ReusedFrom: original.ID})
	}
	s.breakAt(101)
	s.push(1, time.Minute)
	s.drain(1)
	s.expectCulprits("test commit [c101]")
	expect(t, "the evidence", s.Culprits()[0].Results(), "it failed 5 of 5 runs from there on, and 0 of 5 before")
}

func TestABreakSoonAfterTheStartOfFlakinessIsNamed(t *testing.T) {
	for seed := range uint64(10) {
		random, s := rand.New(rand.NewPCG(seed, 9)), newFixture(t, outageRules, oneTask)
		s.failWhere(func(t *types.Task) bool { return number(t) >= 65 || number(t) >= 61 && random.Float64() < 0.5 })
		s.push(60, time.Minute)
		s.drain(8)
		for range 10 {
			s.push(1, time.Minute)
			for len(s.drain(2)) > 0 {
				s.wait(time.Hour)
			}
		}
		s.expectCulprits("test commit [c65]")
	}
}

func TestASuspectThatCannotRunAgainIsNamedByItsDescendantsFailures(t *testing.T) {
	s := newFixture(t, outageRules, oneTask)
	s.push(40, time.Minute)
	s.drain(4)
	s.breakAt(41)
	s.push(1, time.Minute)
	s.round(1)
	usual := s.outcome
	s.outcome = func(t *types.Task) types.TaskResult {
		if number(t) == 41 {
			return skipped
		}
		return usual(t)
	}
	s.drain(2)
	s.expectCulprits()
	s.push(10, time.Minute)
	s.drain(2)
	s.expectCulprits("test commit [c41]")
}

func TestAnOutageOfOneTestLeavesAnothersCulpritNamed(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		down := false
		s := newSuite(t, outageRules, 0, nil, tests{"Network": failsWhen(func(*types.Task) bool { return down }), "Other": failsFrom(25)})
		s.push(20, time.Minute)
		s.settle(machineCount)
		s.push(10, time.Minute)
		for rounds := 0; len(s.Culprits()) == 0 && rounds < 100; rounds++ {
			s.step(machineCount)
		}
		down = true
		s.push(1, time.Minute)
		s.settle(machineCount)
		s.expectOutages("test")
		s.expectHeadlines("Other in test was broken by commit c25")
	})
}

func TestRemovingItsTestCuresAnOutage(t *testing.T) {
	down := false
	expired := func(t *types.Task) testresult.Status {
		if number(t) >= 22 {
			return testresult.Absent
		}
		return failsWhen(func(*types.Task) bool { return down })(t)
	}
	s := newSuite(t, outageRules, 0, nil, tests{"Expired": expired, "Old": failsFrom(10), "New": failsFrom(25)})
	s.push(20, time.Minute)
	s.settle(2)
	down = true
	for range 12 {
		s.push(1, time.Hour)
		s.wait(time.Hour)
		s.settle(2)
	}
	s.expectOutages()
	s.expectHeadlines("Old in test was broken by commit c10", "New in test was broken by commit c25")
}

func TestBisectionDoesNotTakeAShortOutageForAFix(t *testing.T) {
	for start := range 10 {
		for length := 1; length <= 12; length++ {
			b := newBisection(1, plannertest.Line(2))
			b.settings.MaxRuns = 60
			b.failAt(func(int) float64 { return stepAt(start+1+length, stepAt(start+1, 0, 1)(len(b.tasks)), 0)(len(b.tasks)) })
			if state := b.play(t); state.Outcome == bisect.Found {
				t.Errorf("%d failures after %d passes name %v", length, start, state.Commits)
			}
		}
	}
}
