package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

func TestTwoTestsOfOneTaskGetTheirOwnCulpritsInAtMost20Runs(t *testing.T) {
	for name, change := range map[string]func(*spec.Task){"with rerun": nil, "without": withoutRerun} {
		most := 0
		for a := 2; a <= 24; a += 3 {
			for b := a + 1; b <= 24; b++ {
				s := newSuite(t, runRules, 0, change, tests{"A": failsFrom(a), "B": failsFrom(b)})
				s.push(24, time.Minute)
				runs := s.settle(1)
				s.expectHeadlines(fmt.Sprint("A in test was broken by commit c", a), fmt.Sprint("B in test was broken by commit c", b))
				most = max(most, len(runs))
				if change == nil && countWhole(runs) > 1 {
					t.Errorf("more than the first run is a whole one: %s", describeRuns(runs))
				}
			}
		}
		t.Log(name, "it takes at most", most, "runs")
		if most > 20 {
			t.Errorf("%s: %d runs", name, most)
		}
	}
}

func TestTestsThatBeginToFailTogetherShareOneSearch(t *testing.T) {
	alone := newSuite(t, runRules, 0, nil, tests{"A": failsFrom(7)})
	together := newSuite(t, runRules, 0, nil, tests{"A": failsFrom(7), "B": failsFrom(7), "C": failsFrom(7), "D": failsFrom(7)})
	alone.push(24, time.Minute)
	together.push(24, time.Minute)
	expect(t, "runs", len(together.settle(1)), len(alone.settle(1)))
	together.expectHeadlines("A, B and 2 more tests in test were broken by commit c7")
	expect(t, "tests", together.Culprits()[0].Tests, []types.TestName{"A", "B", "C", "D"})
}

func TestCulpritsOfTests(t *testing.T) {
	suiteOnlyFrom := func(commit int) behaviour {
		return failsWhen(func(t *types.Task) bool { return number(t) >= commit && !t.IsPartial() })
	}
	for name, c := range map[string]struct {
		tests tests
		// crashes has an "x" for each commit at which the runner crashes.
		crashes string
		want    []string
	}{
		"a test that is added, and broken later": {
			tests: tests{"A": byCommit("    ...F")},
			want:  []string{"A in test was broken by commit c8"},
		},
		"a test that fails from its first day": {
			tests: tests{"A": byCommit("    F")},
			want:  []string{"A in test was added as failing by commit c5"},
		},
		"a test that has always failed": {
			tests: tests{"A": byCommit("F")},
			want:  []string{"A in test already fails at c1, the oldest commit here where it can run"},
		},
		"a renamed test keeps its culprit": {
			tests: tests{"Old": byCommit("..FFFFF "), "New": byCommit("       F")},
			want:  []string{"New in test was broken by commit c3"},
		},
		"a test that is renamed twice": {
			tests: tests{"A": byCommit("..FFF "), "B": byCommit("     FFF "), "C": byCommit("        F")},
			want:  []string{"C in test was broken by commit c3"},
		},
		"a test that fails only in the suite": {
			tests: tests{"A": suiteOnlyFrom(6)},
			want:  []string{"A in test was broken by commit c6; it fails only in the suite, and not alone"},
		},
		"a test that always fails alone": {
			tests: tests{"A": failsWhen(func(t *types.Task) bool { return number(t) >= 6 || t.IsPartial() })},
			want:  []string{"A in test was broken by commit c6"},
		},
		"a crash falls back to the task": {
			tests: tests{}, crashes: "    xxxxxxxx",
			want: []string{"test was broken by commit c5"},
		},
		"a break among commits that crash": {
			tests: tests{"A": failsFrom(6)}, crashes: "    xx",
			want: []string{"test was broken by commit c5, and has been fixed since", "A in test was broken by one of 3 commits, of which only c7 has a result"},
		},
		"a flaky test does not hide a break": {
			tests: tests{"A": failsFrom(4), "Flaky": failsWhen(func(t *types.Task) bool { return t.Attempt == 0 && number(t)%3 == 0 })},
			want:  []string{"A in test was broken by commit c4"},
		},
	} {
		for mode, change := range map[string]func(*spec.Task){"rerun": nil, "whole": withoutRerun} {
			for _, machineCount := range []int{1, 4} {
				t.Run(fmt.Sprint(name, "/", mode, "/", machineCount), func(t *testing.T) {
					s := newSuite(t, runRules, 0, change, c.tests)
					s.spoil = func(t *types.Task, r *Report) {
						if n := number(t); n <= len(c.crashes) && c.crashes[n-1] == 'x' {
							crash(r)
						}
					}
					s.push(12, time.Minute)
					s.settle(machineCount)
					want := slices.Clone(c.want)
					if mode == "whole" {
						want[0], _, _ = strings.Cut(want[0], ";")
					}
					s.expectHeadlines(want...)
				})
			}
		}
	}
}

// The commits arrive one by one here, so that each has a result.
func TestWhatBecomesOfAFailingTest(t *testing.T) {
	for pattern, want := range map[string][]string{
		"..FF..":   {"A in test was broken by commit c3, and has been fixed since"},
		"..FF  ":   {"A in test was broken by commit c3, and has been removed or skipped since"},
		"..FFss":   {"A in test was broken by commit c3, and has been removed or skipped since"},
		"..F  FF":  {"A in test was broken by commit c3"},
		"..F..FF":  {"A in test was broken by commit c3, and has been fixed since", "A in test was broken by commit c6"},
		"..ssFF":   {"A in test was added as failing by commit c5"},
		"..F  ..F": {"A in test was broken by commit c3, and has been fixed since", "A in test was broken by commit c8"},
	} {
		s := newSuite(t, serveRules, 0, nil, tests{"A": byCommit(pattern)})
		for range pattern {
			s.push(1, time.Minute)
			s.settle(1)
		}
		expect(t, pattern, s.headlines(), want)
	}
}

func TestANewFailureInARedTaskGetsItsOwnCulprit(t *testing.T) {
	s := newSuite(t, runRules, 0, nil, tests{"A": failsFrom(3), "B": failsFrom(9)})
	s.spoil = func(t *types.Task, r *Report) {
		if number(t) >= 15 {
			crash(r)
		}
	}
	for range 3 {
		s.push(6, time.Minute)
		s.settle(1)
	}
	s.expectHeadlines("A in test was broken by commit c3", "B in test was broken by commit c9", "test was broken by commit c15")
}

func TestACommitThatMakesAnotherTestFailEachTimeIsNamed(t *testing.T) {
	all := tests{}
	for i := range 10 {
		all[types.TestName(fmt.Sprint("T", i))] = failsWhen(func(t *types.Task) bool {
			return number(t) >= 5 && !t.IsPartial() && (number(t)+t.Attempt)%10 == i
		})
	}
	s := newSuite(t, runRules, 0, nil, all)
	s.push(12, time.Minute)
	s.settle(1)
	s.expectHeadlines("test was broken by commit c5")
}

func TestAFailureFromBeforeTheTaskHadReportsKeepsItsCulprit(t *testing.T) {
	s := newSuite(t, runRules, 0, func(t *spec.Task) { t.Reports, t.Rerun = nil, nil }, tests{"A": failsFrom(3)})
	s.push(6, time.Minute)
	s.settle(1)
	s.defineSuite(0, nil)
	s.push(1, time.Minute)
	s.settle(1)
	s.expectHeadlines("test was broken by commit c3", "A in test was broken by one of 5 commits, of which only c7 has a result")
}

func TestATestKeepsItsCulpritWhenItMovesToAnotherShard(t *testing.T) {
	for name, change := range map[string]func(*spec.Task){"with rerun": nil, "without": withoutRerun} {
		t.Run(name, func(t *testing.T) {
			s := newSuite(t, runRules, 3, change, tests{"A": failsFrom(5), "B": failsFrom(5), "C": failsFrom(11)})
			s.shardOf = func(name types.TestName, commit int) int { return (int(name[0])+commit/2)%3 + 1 }
			s.push(14, time.Minute)
			s.settle(2)
			s.expectHeadlines("A and B in test were broken by commit c5", "C in test was broken by commit c11")
			for _, f := range s.HealthOf(testRepo, s.head, s.head, "").Failures {
				expect(t, "the culprits of a shard's failure", len(f.Culprits), 1)
			}
		})
	}
}

func TestARenameIntoAnotherShardNamesNobodyNew(t *testing.T) {
	s := newSuite(t, runRules, 3, nil, tests{"Old": byCommit("..FFFFF "), "New": byCommit("       F")})
	s.shardOf = func(name types.TestName, _ int) int { return int(name[0])%3 + 1 }
	s.push(12, time.Minute)
	for len(s.step(1)) > 0 {
		for _, c := range s.Culprits() {
			expect(t, "a culprit after "+describeRuns(s.attempts), c.Last(), "c3")
		}
	}
	s.expectHeadlines("New in test was broken by commit c3")
}

func TestTestsKeepTheirOwnCulpritsAfterThoseHaveLeftTheWindow(t *testing.T) {
	s := newSuite(t, serveRules, 0, nil, tests{"A": failsFrom(3), "B": failsFrom(5)})
	s.minCommits = 3
	s.window.Since = testStart.Add(1000 * time.Hour)
	for range 30 {
		s.push(1, time.Minute)
		s.settle(1)
		s.restart()
	}
	expect(t, "whether c5 is in the window", s.windows.Repo(testRepo).Commit("c5") != nil, false)
	s.expectHeadlines("A in test was broken by commit c3", "B in test was broken by commit c5")
}

// Each seed plants breaks, among tests that are added late or depend on the suite, and plays them to two planners.
// One of them is rebuilt from its records after every round.
func TestSeededSuitesNameThePlantedCommitsWhetherOrNotThePlannerRestarts(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 15))
		all, want := tests{}, map[types.TestName]types.CommitID{}
		for i := range 1 + random.IntN(4) {
			name, added := types.TestName(fmt.Sprint("T", i)), max(1, random.IntN(20)-10)
			broken, kind := added+1+random.IntN(20-added), random.IntN(4)
			want[name] = types.CommitID(fmt.Sprint("c", broken))
			all[name] = func(t *types.Task) testresult.Status {
				switch {
				case number(t) < added:
					return testresult.Absent
				case kind == 0 && t.IsPartial():
					return testresult.Passed
				case kind == 1 && t.IsPartial(), number(t) >= broken:
					return testresult.Failed
				}
				return testresult.Passed
			}
		}
		settings, shards := []Settings{runRules, serveRules}[random.IntN(2)], random.IntN(2)*3
		attempts, machineCount, batch := 1+random.IntN(3), 1+random.IntN(3), []int{1, 5, 20}[random.IntN(3)]
		var twins [2]*suiteFixture
		for i := range twins {
			s := newSuite(t, settings, shards, func(t *spec.Task) { t.MaxAttempts = attempts }, all)
			s.shardOf = func(name types.TestName, commit int) int { return (int(name[1])+commit/7)%3 + 1 }
			for range 20 / batch {
				s.push(batch, time.Minute)
				for len(s.step(machineCount)) > 0 && len(s.attempts) < 1000 {
					if i == 1 {
						s.restart()
					}
					for _, c := range s.Culprits() {
						for _, name := range c.Tests {
							if len(c.Commits) > 1 || c.Last() != want[name] {
								t.Fatalf("seed %d: %s after %s", seed, c.Headline(), describeRuns(s.attempts))
							}
						}
					}
				}
			}
			twins[i] = s
		}
		got := map[types.TestName]types.CommitID{}
		for _, c := range twins[0].Culprits() {
			expect(t, fmt.Sprint("seed ", seed, ": whether a culprit has tests"), len(c.Tests) > 0, true)
			for _, name := range c.Tests {
				got[name] = c.Last()
			}
		}
		expect(t, fmt.Sprint("seed ", seed, ": culprits"), got, want)
		expect(t, fmt.Sprint("seed ", seed, ": runs after restarts"), describeRuns(twins[1].attempts), describeRuns(twins[0].attempts))
		expect(t, fmt.Sprint("seed ", seed, ": whether the work ends"), len(twins[0].attempts) < 1000, true)
		if t.Failed() {
			return
		}
	}
}

func TestAnExcusedFailureDoesNotPutABreakOnTheNextCommit(t *testing.T) {
	s := newSuite(t, serveRules, 0, nil, tests{"A": failsWhen(func(t *types.Task) bool {
		return number(t) == 1 && t.Attempt == 0 || number(t) >= 4 && !t.IsPartial()
	})})
	for range 6 {
		s.push(1, time.Minute)
		s.settle(1)
	}
	s.expectHeadlines("A in test was broken by commit c4; it fails only in the suite, and not alone")
}

func TestACommitThatRemovesManyTestsFromARedTaskIsNotNamed(t *testing.T) {
	s := newSuite(t, serveRules, 0, nil, tests{"A": failsFrom(2), "B": byCommit("... "), "C": byCommit("... ")})
	for range 5 {
		s.push(1, time.Minute)
		s.settle(1)
	}
	s.expectHeadlines("A in test was broken by commit c2")
}

func TestAPassAloneClearsNoCommitIfTheFailureCannotBeRunAlone(t *testing.T) {
	s := newSuite(t, runRules, 0, nil, tests{"A": failsWhen(func(t *types.Task) bool { return number(t) >= 3 && !t.IsPartial() })})
	s.push(5, time.Minute)
	s.defineSuite(0, withoutRerun)
	s.push(1, time.Minute)
	s.settle(1)
	expect(t, "the culprit after "+describeRuns(s.attempts), s.Culprits()[0].Commits, []types.CommitID{"c3"})
}

func TestACrashThatMovesToAnotherShardIsNeitherFixedNorPutOnTheCommitThatMovesIt(t *testing.T) {
	s := newSuite(t, serveRules, 2, nil, tests{})
	s.shardOf = func(_ types.TestName, commit int) int { return commit/6 + 1 }
	s.spoil = func(t *types.Task, r *Report) {
		if number(t) >= 3 && r.TestResults.Len() > 0 {
			crash(r)
		}
	}
	for range 8 {
		s.push(1, time.Minute)
		s.settle(2)
	}
	s.expectHeadlines("test[shard=1] was broken by commit c3", "test[shard=2] was broken by one of 4 commits, of which only c6 has a result")
}
