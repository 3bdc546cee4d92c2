package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// outageRules are the settings of the serve command.
var outageRules = Settings{Decay: DefaultDecay, Backfill: true, Search: true, Outages: true, LateRetries: true, TraceChanges: true}

// switchOff makes the named tasks, or all tasks, fail while the flag that it returns is set.
func (s *fixture) switchOff(names ...types.TaskName) (down *bool) {
	down = new(bool)
	s.failWhere(func(t *types.Task) bool { return *down && (names == nil || slices.Contains(names, t.Name)) })
	return down
}

func (s *fixture) expectOutages(want ...types.TaskName) {
	s.t.Helper()
	var got []types.TaskName
	for _, o := range s.Outages() {
		got = append(got, o.Task)
	}
	expect(s.t, "outages", got, want)
}

// drainNaming is like drain, and fails the test if any commit but the guilty ones is named after any round.
func (s *fixture) drainNaming(machineCount int, guilty ...types.CommitID) (all []*types.Task) {
	s.t.Helper()
	for tasks := s.round(machineCount); len(tasks) > 0; tasks = s.round(machineCount) {
		all = append(all, tasks...)
		for _, c := range s.Culprits() {
			if c.Kind != CulpritBeforeWindow && (len(c.Commits) > 1 || !slices.Contains(guilty, c.Last())) {
				s.t.Fatalf("%s, after %s", c.Headline(), describeRuns(all))
			}
		}
		if len(all) > 1000 {
			s.t.Fatal("the work does not end")
		}
	}
	return all
}

func (s *fixture) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.SetTime(s.now)
}

func onOneAndManyMachines(t *testing.T, test func(t *testing.T, machineCount int)) {
	for _, count := range []int{1, 3, 8} {
		t.Run(fmt.Sprint(count, " machines"), func(t *testing.T) { test(t, count) })
	}
}

func TestOutageDuringBackfill(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		s := newFixture(t, outageRules, oneTask)
		down := s.switchOff()
		s.push(40, time.Minute)
		for runs := 0; runs < 6; {
			runs += len(s.round(machineCount))
		}
		*down = true
		s.drainNaming(machineCount)
		s.expectOutages("test")
		s.expectCulprits()
		expect(t, "flakes", s.Flakes(), nil)
		expect(t, "the head, which had passed", s.status("test", "c40"), types.JobSuccess)

		s.wait(firstProbeWait)
		expect(t, "probes", len(s.drainNaming(machineCount)), 1)
		*down = false
		s.wait(2 * firstProbeWait)
		s.drainNaming(machineCount)
		s.expectOutages()
		expect(t, "flakes", s.Flakes(), nil)
		for id := range s.files {
			expect(t, string(id), s.status("test", id), types.JobSuccess)
		}
	})
}

const firstProbeWait = 15 * time.Second

func TestOutageAsANewHeadArrives(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		s := newFixture(t, outageRules, oneTask)
		down := s.switchOff()
		s.push(10, time.Minute)
		s.drain(machineCount)
		*down = true
		s.push(5, time.Minute)
		began := s.now
		s.drainNaming(machineCount)
		s.expectOutages("test")
		expect(t, "since", s.Outages()[0].Since, began)

		s.push(3, time.Second)
		s.expectRuns(s.drain(machineCount), "test@c18")
		health := s.HealthOf(testRepo, "c18", "c18", "")
		expect(t, "the head's verdict", health.Verdicts[0].Status, types.JobMishap)
		expect(t, "failures", health.Failures, nil)
		why := s.ExplainTask(s.now, types.TaskKey{RepoState: types.RepoState{Repo: testRepo, Commit: "c18"}, Name: "test"})[0]
		if why.State != BackOff || !strings.Contains(why.Summary, "outage since 2025-01-15 12:15:00 UTC") || !strings.Contains(why.Summary, "in 12s") {
			t.Errorf("why: %s: %s", why.State, why.Summary)
		}
		forced := s.ask(types.JobForced, "test", "c16")
		s.expectRuns(s.drain(machineCount), "test@c16 test@c16")
		expect(t, "a forced job", forced.Status, types.JobFailure)

		*down = false
		s.wait(firstProbeWait)
		s.expectRuns(s.round(machineCount), "test@c10")
		expect(t, "the head before its next attempt", s.status("test", "c18"), types.JobMishap)
		s.drainNaming(machineCount)
		s.expectOutages()
		expect(t, "the head", s.status("test", "c18"), types.JobSuccess)
	})
}

func TestHeadsComeFirstAfterAnOutage(t *testing.T) {
	s := newFixture(t, outageRules, oneTask)
	down := s.switchOff()
	s.push(10, time.Minute)
	s.drain(1)
	*down = true
	s.push(50, time.Minute)
	s.drain(1)
	*down = false
	s.wait(time.Hour)
	s.expectRuns(append(s.round(1), s.round(1)...), "test@c10 test@c60")
}

// The outage begins after each number of rounds in turn, until the search no longer meets it.
func TestARealBreakIsNamedAfterAnOutageInItsSearch(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		outages := 0
		for rounds := range 12 {
			s := newFixture(t, outageRules, oneTask)
			s.breakAt(30)
			down := s.switchOff()
			s.push(10, time.Minute)
			s.drain(machineCount)
			s.push(40, time.Minute)
			for range rounds {
				s.round(machineCount)
			}
			*down = true
			s.drainNaming(machineCount, "c30")
			outages += len(s.Outages())
			*down = false
			s.wait(time.Hour)
			s.drainNaming(machineCount, "c30")
			s.expectOutages()
			s.expectCulprits("test commit [c30]")
			expect(t, "the head", s.status("test", "c50"), types.JobFailure)
		}
		if outages < 2 {
			t.Errorf("only %d outages were noticed", outages)
		}
	})
}

func TestACommitCuresAnOutage(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		s := newFixture(t, outageRules, oneTask)
		s.push(10, time.Minute)
		s.drain(machineCount)
		s.failWhere(func(t *types.Task) bool { return number(t) < 14 })
		s.breakAt(20)
		s.push(3, time.Minute)
		s.drainNaming(machineCount)
		s.expectOutages("test")

		s.push(1, time.Second)
		s.expectRuns(s.drain(machineCount), "test@c14 test@c10")
		s.push(10, time.Minute)
		for _, task := range s.drainNaming(machineCount, "c20") {
			if n := number(task); n < 14 && n != 10 {
				t.Errorf("%s has run", task.Commit)
			}
		}
		s.expectCulprits("test commit [c20]")
		s.expectOutages()
	})
}

func TestASearchDoesNotStartADependencyThatHasAnOutage(t *testing.T) {
	s := newFixture(t, outageRules, `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}`)
	s.breakAt(25, "test")
	down := s.switchOff("build")
	s.push(10, time.Minute)
	s.drain(1)
	s.push(30, time.Minute)
	s.expectRuns(append(s.round(1), s.round(1)...), "build@c40 test@c40")
	*down = true
	s.drainNaming(1)
	s.expectOutages("build")
	s.wait(time.Hour)
	expect(t, "attempts in an hour", len(s.drainNaming(1)), 1)
	*down = false
	s.wait(time.Hour)
	s.drainNaming(1, "c25")
	s.expectCulprits("test commit [c25]")
}

func TestOutageOfSomeTests(t *testing.T) {
	for name, change := range map[string]func(*spec.Task){"with reruns": nil, "without reruns": withoutRerun, "crashes": nil} {
		for suite, other := range map[string]behaviour{"green": passes, "red": failsFrom(5)} {
			t.Run(name+" in a "+suite+" suite", func(t *testing.T) {
				onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
					down := false
					network := failsWhen(func(*types.Task) bool { return down })
					s := newSuite(t, outageRules, 0, change, map[types.TestName]behaviour{"Network": network, "Other": other})
					s.spoil = func(_ *types.Task, report *Report) {
						if down && name == "crashes" {
							crash(report)
						}
					}
					s.push(10, time.Minute)
					s.settle(machineCount)
					before := s.headlines()
					down = true
					s.push(6, time.Minute)
					s.settle(machineCount)
					s.restart()
					s.expectOutages("test")
					s.expectHeadlines(before...)
					expect(t, "flakes", s.Flakes(), nil)

					down = false
					s.wait(time.Hour)
					s.settle(machineCount)
					s.expectOutages()
					s.expectHeadlines(before...)
					expect(t, "flakes", s.Flakes(), nil)
				})
			})
		}
	}
}

func TestAFlakyTaskHasAnOutageToo(t *testing.T) {
	for _, rate := range []float64{0.2, 0.5, 0.7} {
		random := rand.New(rand.NewPCG(1, 2))
		s := newFixture(t, outageRules, oneTask)
		s.failWhere(func(*types.Task) bool { return random.Float64() < rate })
		down := s.switchOff()
		s.push(20, time.Minute)
		for settled := false; !settled; s.wait(time.Hour) {
			settled = len(s.drain(2)) == 0
		}
		*down = true
		s.push(5, time.Minute)
		s.drainNaming(2)
		s.expectOutages("test")
	}
}

// The outage begins after each number of rounds in turn, while a flake at the head is being looked into.
func TestAFlakeFollowedByAnOutageNamesNobody(t *testing.T) {
	onOneAndManyMachines(t, func(t *testing.T, machineCount int) {
		for flakes := 1; flakes <= 2; flakes++ {
			for rounds := range 6 {
				s := newFixture(t, outageRules, oneTask)
				runs, headRuns := 0, 0
				s.failWhere(func(t *types.Task) bool {
					if number(t) == 41 {
						headRuns++
						return headRuns <= flakes
					}
					runs++
					return runs%5 == 0
				})
				down := s.switchOff()
				s.push(40, time.Minute)
				s.drain(machineCount)
				s.push(1, time.Minute)
				for range rounds {
					s.round(machineCount)
				}
				*down = true
				s.drainNaming(machineCount)
				*down = false
				s.wait(time.Hour)
				s.drainNaming(machineCount)
				expect(t, "the head", s.status("test", "c41") == types.JobInProgress, false)
			}
		}
	})
}

// Outages come and go at random, while commits arrive on a history with merges and one real break.
func TestOutagesAtAnyTimeNameNobodyAndHideNoBreak(t *testing.T) {
	declared := 0
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 4))
		s := newFixture(t, outageRules, oneTask)
		guilty := types.CommitID(fmt.Sprint("c", 6+random.IntN(20)))
		s.failWhere(func(t *types.Task) bool { return s.files[guilty] != nil && isAncestor(&s.graph, guilty, t.Commit) })
		down, machineCount := s.switchOff(), 1+random.IntN(5)
		s.push(3, time.Minute)
		s.drain(machineCount)
		for left := 0; len(s.files) < 30; left-- {
			if left == 0 {
				*down, left = !*down, 1+random.IntN(25)
				if !*down {
					// Two outages with only a recheck between them look just like a break.
					left += 10
				}
			}
			switch next, main := len(s.files)+1, s.head; random.IntN(8) {
			case 0:
				s.push(1+random.IntN(4), time.Second)
			case 1:
				side := types.CommitID(fmt.Sprint("c", next))
				s.commit(side, types.CommitID(fmt.Sprint("c", next-2)))
				s.commit(types.CommitID(fmt.Sprint("c", next+1)), main, side)
				s.publish()
			}
			s.round(machineCount)
			s.wait(10 * time.Second)
			declared += len(s.Outages())
			for _, c := range s.Culprits() {
				// Failures from an outage that has not been noticed yet can widen the culprit to a range, for a while.
				if !slices.Contains(c.Commits, guilty) {
					t.Fatalf("seed %d: %s, but the break is at %s", seed, c.Headline(), guilty)
				}
			}
		}
		*down = false
		s.wait(time.Hour)
		s.drain(machineCount)
		s.expectOutages()
		s.expectCulprits(fmt.Sprintf("test commit [%s]", guilty))
		if t.Failed() {
			t.Fatal("seed", seed)
		}
	}
	if declared < *seeds {
		t.Errorf("only %d rounds had an outage", declared)
	}
}

func TestAFlakyTaskSeldomHasAnOutage(t *testing.T) {
	for _, rate := range []float64{0.2, 0.5} {
		const histories = 20
		runs, outages := 0, map[string]bool{}
		for seed := range uint64(histories) {
			random := rand.New(rand.NewPCG(seed, 2))
			s := newFixture(t, outageRules, oneTask)
			s.failWhere(func(*types.Task) bool { return random.Float64() < rate })
			for range 20 {
				s.push(1+random.IntN(4), 10*time.Minute)
				for range 8 {
					runs += len(s.round(1 + int(seed%4)))
					for _, o := range s.Outages() {
						outages[fmt.Sprint(seed, o.Since)] = true
					}
					s.wait(time.Minute)
				}
			}
		}
		t.Logf("at a rate of %v: %d outages in %d histories with %d runs", rate, len(outages), histories, runs)
		if len(outages)*500 > runs {
			t.Errorf("at a rate of %v, want at most one outage in 500 runs", rate)
		}
	}
}

func TestARebuiltPlannerDecidesAlikeInOutages(t *testing.T) {
	const tasks = `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}, lint: {command: x}}`
	roundsInOutage := 0
	for seed := range uint64(*seeds / 4) {
		random := rand.New(rand.NewPCG(seed, 3))
		s := newFixture(t, outageRules, tasks)
		s.window.KeepPast, s.minCommits = seed%2 == 0, 15
		steady, rebuilt := newStored(t, outageRules), newStored(t, outageRules)
		var window []Commit
		var unfinished []*types.Task
		// A task fails at the commits below its number in downBelow, and test is also broken for some commits.
		downBelow, broken := map[types.TaskName]int{}, 5+random.IntN(20)
		for round := range 120 {
			s.now = s.now.Add(time.Duration(random.IntN(40)) * time.Second)
			if round == 0 || random.IntN(4) == 0 {
				s.commit(types.CommitID(fmt.Sprint("c", len(s.files)+1)), s.head)
				query := s.window
				query.Since, query.Branches = s.now, []history.Branch{{Head: s.head, MinCommits: s.minCommits}}
				window = nil
				for _, c := range s.graph.Window(query).Commits {
					window = append(window, Commit{Commit: c, File: s.file})
				}
				steady.setHistory(s.now, window)
				rebuilt.setHistory(s.now, window)
			}
			if random.IntN(12) == 0 {
				downBelow[s.file.Tasks[random.IntN(3)].Name] = []int{0, 0, 1000, len(s.files) + 3}[random.IntN(4)]
			}
			if random.IntN(3) == 0 {
				rebuilt.save()
				rebuilt.Planner = New(rebuilt.settings)
				rebuilt.setHistory(s.now, window)
				rebuilt.Restore(s.now, Records{Tasks: decodeAll(t, rebuilt.tasks, func(t *types.Task) bool { return !t.Status.Done() })})
			}
			free := machines(max(0, 1+int(seed%5)-len(unfinished)))
			var want, got []string
			for _, start := range steady.Plan(s.now, free, nil) {
				want, unfinished = append(want, describeTask(start.Task)), append(unfinished, start.Task)
			}
			for _, start := range rebuilt.Plan(s.now, free, nil) {
				got = append(got, describeTask(start.Task))
			}
			unfinished = slices.DeleteFunc(unfinished, func(task *types.Task) bool {
				if random.IntN(4) == 0 {
					return false
				}
				result, n := passed, number(task)
				if n < downBelow[task.Name] || task.Name == "test" && n >= broken && n < broken+6 || random.IntN(30) == 0 {
					result = failed
				}
				steady.Update(s.now, task.ID, Report{TaskResult: result})
				rebuilt.Update(s.now, task.ID, Report{TaskResult: result})
				return true
			})
			what := fmt.Sprintf("seed %d, round %d: ", seed, round)
			expect(t, what+"starts", got, want)
			expect(t, what+"outages", rebuilt.Outages(), steady.Outages())
			if round == 119 {
				expect(t, what+"records", rebuilt.state(), steady.state())
			}
			if t.Failed() {
				return
			}
			roundsInOutage += min(1, len(steady.Outages()))
		}
	}
	if roundsInOutage < *seeds {
		t.Errorf("only %d rounds had an outage", roundsInOutage)
	}
}
