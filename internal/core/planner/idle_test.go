package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

var tracingRules = Settings{Decay: DefaultDecay, Backfill: true, Search: true, TraceChanges: true}

// playFlaky pushes 40 commits one by one, and lets every question end. The task fails at one rate before
// a commit and at another from there on. It returns the runs, and the commits that were ever named as culprits.
func playFlaky(t *testing.T, seed uint64, change int, before, after float64) (s *fixture, runs int, named map[types.CommitID]bool) {
	s, named = newFixture(t, tracingRules, oneTask), map[types.CommitID]bool{}
	random := rand.New(rand.NewPCG(seed, 4))
	s.failWhere(func(t *types.Task) bool {
		return random.Float64() < map[bool]float64{false: before, true: after}[number(t) >= change]
	})
	for range 40 {
		s.push(1, time.Minute)
		for ; len(s.round(1)) > 0; runs++ {
			for _, c := range s.Culprits() {
				named[c.Last()] = named[c.Last()] || c.Kind != CulpritBeforeWindow
			}
		}
	}
	return s, runs, named
}

func TestATaskThatBecomesFlakyIsTracedWithinItsBudget(t *testing.T) {
	const seeds = 40
	right, wrong, blamed, allRuns := 0, 0, 0, 0
	for seed := range uint64(seeds) {
		change := 12 + int(seed%12)
		s, runs, named := playFlaky(t, seed, change, 0, 0.25)
		allRuns += runs
		if runs > search.FlakinessBudget+100 {
			t.Errorf("seed %d took %d runs", seed, runs)
		}
		planted := types.CommitID(fmt.Sprint("c", change))
		for commit, isNamed := range named {
			if isNamed && commit != planted {
				blamed++
			}
		}
		switch shifts := s.Shifts(); {
		case len(shifts) == 0:
		case slices.Equal(shifts[0].Commits, []types.CommitID{planted}):
			right++
		default:
			wrong++
		}
	}
	t.Logf("of %d: %d right, %d wrong, %d innocent commits named as breaks; %d runs on average", seeds, right, wrong, blamed, allRuns/seeds)
	if right < seeds*9/10 || wrong > 1 || blamed > seeds/10 {
		t.Error("too few are right")
	}
}

func TestATaskThatHasAlwaysBeenFlakyNamesNobody(t *testing.T) {
	const seeds = 40
	wrong, allRuns := 0, 0
	for seed := range uint64(seeds) {
		s, runs, named := playFlaky(t, seed, 1, 0.2, 0.2)
		allRuns += runs
		wrong += len(s.Shifts())
		for _, isNamed := range named {
			if isNamed {
				wrong++
			}
		}
	}
	t.Logf("of %d: %d name a commit; %d runs on average", seeds, wrong, allRuns/seeds)
	if wrong > 2 {
		t.Error("too many are wrong")
	}
}

func TestIdleQuestionsWaitForAllOtherWork(t *testing.T) {
	s := newFixture(t, tracingRules, `tasks: {test: {command: x}, other: {command: x}}`)
	s.failWhere(func(t *types.Task) bool { return t.Name == "test" && number(t) > 20 && t.Attempt%3 == 0 })
	s.push(30, time.Minute)
	runs := s.drain(1)
	lastBackfill := len(runs) - 1
	for runs[lastBackfill].Purpose != types.PurposeBackfill {
		lastBackfill--
	}
	isIdle := func(t *types.Task) bool { return t.Purpose == types.PurposeSearch && t.Score < 0.001 }
	expect(t, "whether one ran before the last backfill, and after it", []bool{slices.ContainsFunc(runs[:lastBackfill], isIdle), slices.ContainsFunc(runs, isIdle)}, []bool{false, true})
	expect(t, "the shift", s.Shifts()[0].Commits, []types.CommitID{"c21"})
}

func TestShortOutagesAreNoStartOfFlakiness(t *testing.T) {
	for length := 2; length <= 4; length++ {
		s, failuresLeft := newFixture(t, outageRules, oneTask), 0
		s.failWhere(func(*types.Task) bool {
			failuresLeft--
			return failuresLeft >= 0
		})
		s.push(30, time.Minute)
		s.drain(1)
		for range 3 {
			failuresLeft = length
			s.push(1, time.Minute)
			for rounds := 0; len(s.round(1)) > 0 || len(s.Outages()) > 0; rounds++ {
				s.wait(time.Minute)
				if len(s.Shifts()) > 0 || len(s.Culprits()) > 0 || rounds > 2*search.FlakinessBudget {
					t.Fatalf("after outages of %d runs, in round %d: %+v %+v", length, rounds, s.Shifts(), s.Culprits())
				}
			}
		}
	}
}

func TestTheFixAndASecondBreakAfterItAreFound(t *testing.T) {
	s := newFixture(t, tracingRules, oneTask)
	s.failWhere(func(t *types.Task) bool { return number(t) >= 10 && number(t) < 23 || number(t) >= 31 })
	s.push(40, time.Minute)
	s.drain(1)
	var headlines []string
	for _, c := range s.Culprits() {
		headlines = append(headlines, c.Headline())
	}
	expect(t, "culprits", headlines, []string{"test was broken by commit c10, and fixed by commit c23", "test was broken by commit c31"})
}

// By chance a flaky test may seem to fail only in its suite, and the search then falls back on whole runs.
func TestATestThatBecomesFlakyIsMostlyTracedByPartialRuns(t *testing.T) {
	const seeds = 6
	endedPartial := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 4))
		s := newSuite(t, tracingRules, 0, nil, tests{"A": failsWhen(func(t *types.Task) bool { return number(t) >= 15 && random.Float64() < 0.3 })})
		s.push(40, time.Minute)
		runs := s.settle(2)
		s.expectHeadlines()
		expect(t, "the shift", fmt.Sprint(s.Shifts()[0].Tests, s.Shifts()[0].Commits), "[A] [c15]")
		t.Logf("%d runs, of which %d are whole", len(runs), countWhole(runs))
		if runs[len(runs)-1].IsPartial() {
			endedPartial++
		}
	}
	if 2*endedPartial < seeds {
		t.Errorf("only %d of %d searches ended with a partial run", endedPartial, seeds)
	}
}
