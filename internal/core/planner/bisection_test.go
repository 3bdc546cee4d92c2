package planner

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var bisectTrials = flag.Int("bisect-trials", 8, "the number of seeded trials for each row of TestBisectionTrials")

// bisection plays a bisection to its end. Of the runs under way, a random one ends next.
type bisection struct {
	settings bisect.Settings
	commits  []history.Commit
	machines int
	random   *rand.Rand
	// report says how a run at a position ends.
	report func(position int, task *types.Task) Report
	// restarts makes a new planner from the records after every result.
	restarts bool

	// tasks holds all attempts in the order of their starts, and positions their commits' positions.
	tasks     []*types.Task
	positions []int
	results   map[types.Fingerprint]*testresult.Set
}

func newBisection(seed uint64, commits []history.Commit) *bisection {
	settings := bisect.Settings{Task: "test", Model: bisect.FailureRates{}, Confidence: bisect.DefaultConfidence, MaxRuns: bisect.DefaultMaxRuns}
	return &bisection{settings: settings, commits: commits, machines: 1, random: rand.New(rand.NewPCG(seed, 1))}
}

// failAt makes each commit fail at a rate of its own. A negative rate makes it untestable.
func (b *bisection) failAt(rate func(position int) float64) *bisection {
	b.report = func(position int, _ *types.Task) Report {
		switch {
		case rate(position) < 0:
			return Report{TaskResult: skipped}
		case b.random.Float64() < rate(position):
			return Report{TaskResult: failed}
		}
		return Report{TaskResult: passed}
	}
	return b
}

func stepAt(change int, before, after float64) func(int) float64 {
	return func(position int) float64 {
		if position < change {
			return before
		}
		return after
	}
}

func (b *bisection) newPlanner(newID func() types.TaskID) *Planner {
	task := plannertest.Task("test")
	task.SkipExitCodes, task.ReportOnStdout, task.Rerun = []int{125}, b.settings.Test != "", &spec.Rerun{Script: "x"}
	file := plannertest.File(task)
	var commits []Commit
	for _, c := range b.commits {
		commits = append(commits, Commit{Commit: c, File: file})
	}
	p := New(Settings{Decay: DefaultDecay, Bisect: &b.settings, NewID: newID})
	p.SetHistory(plannertest.Now, testRepo, commits)
	p.Restore(plannertest.Now, Records{Tasks: b.tasks, TestResults: b.results})
	return p
}

func (b *bisection) play(t *testing.T) *bisect.State {
	t.Helper()
	newID := counter()
	b.results = map[types.Fingerprint]*testresult.Set{}
	p := b.newPlanner(newID)
	var running []int
	for {
		var free []types.Machine
		for i := range b.machines - len(running) {
			free = append(free, types.Machine{ID: types.MachineID(fmt.Sprint("m", i)), Dimensions: types.Dimensions{"pool:p"}})
		}
		for _, start := range p.Plan(plannertest.Now, free, nil) {
			running = append(running, len(b.tasks))
			b.tasks = append(b.tasks, start.Task)
			b.positions = append(b.positions, slices.IndexFunc(b.commits, func(c history.Commit) bool { return c.ID == start.Task.Commit }))
		}
		if state := p.Bisection(); state.Outcome != bisect.Searching {
			assert.Equal(t, "runs that are stopped", len(p.CancelBisectionRuns()), len(running))
			assert.Equal(t, "the outcome once they are", p.Bisection().Outcome, state.Outcome)
			return state
		}
		if len(running) == 0 {
			t.Fatal("the bisection has not ended, and runs nothing")
		}
		next := b.random.IntN(len(running))
		task := b.tasks[running[next]]
		report := b.report(b.positions[running[next]], task)
		if report.Tests != nil {
			b.results[report.Tests.Results] = report.TestResults
		}
		p.Update(plannertest.Now, task.ID, report)
		running = slices.Delete(running, next, next+1)
		if b.restarts {
			p = b.newPlanner(newID)
		}
	}
}

func commitsAt(positions ...int) (ids []types.CommitID) {
	for _, position := range positions {
		ids = append(ids, types.CommitID(fmt.Sprint("c", position)))
	}
	return ids
}

func expectFound(t *testing.T, state *bisect.State, positions ...int) {
	t.Helper()
	assert.Equal(t, "the outcome", state.Outcome, bisect.Found)
	assert.Equal(t, "the commits", state.Commits, commitsAt(positions...))
}

// The figures of docs/search.md come from this test, with -bisect-trials 200 -v.
func TestBisectionTrials(t *testing.T) {
	if testing.Short() {
		t.Skip("the trials take too long for -short")
	}
	for _, row := range []struct{ before, after, maxMeanRuns float64 }{
		{0, 1, 16}, {1, 0, 16}, {0.2, 1, 32}, {0, 0.5, 70}, {0, 0.25, 150}, {0.1, 0.5, 200}, {0.2, 0.2, 400}, {0, 0, 200},
	} {
		for _, way := range []struct {
			name     string
			machines int
			stepBack bool
			// factor allows for the runs that several machines waste, and for those that step back.
			factor float64
		}{{"one machine", 1, false, 1}, {"four machines", 4, false, 1.6}, {"no good commit", 1, true, 1.4}} {
			t.Run(fmt.Sprintf("%v to %v with %s", row.before, row.after, way.name), func(t *testing.T) {
				trials := *bisectTrials
				if row.maxMeanRuns > 100 && trials < 20 {
					trials = 2
				}
				right, runs := 0, 0
				for seed := range trials {
					b := newBisection(uint64(seed), plannertest.Line(120))
					b.machines, b.settings.StepBack = way.machines, way.stepBack
					change := 1 + b.random.IntN(119)
					state := b.failAt(stepAt(change, row.before, row.after)).play(t)
					found := state.Outcome == bisect.Found && slices.Equal(state.Commits, commitsAt(change)) && state.Rose == (row.after > row.before)
					if found && row.before != row.after || state.Outcome == bisect.Unchanged && row.before == row.after {
						right++
					} else {
						t.Logf("seed %d: %s %v after %d runs, for a change at %d", seed, state.Outcome, state.Commits, state.Runs, change)
					}
					runs += len(b.tasks)
				}
				mean := float64(runs) / float64(trials)
				t.Logf("%d of %d are right, in %.1f runs on average", right, trials, mean)
				// The mean of a few trials varies widely.
				if trials-right > max(1, trials*3/100) || mean > row.maxMeanRuns*way.factor*(1+2/float64(trials)) {
					t.Error("that is too few, or takes too many runs")
				}
			})
		}
	}
}

func TestBisectionStepsBackNoFurtherThanItMust(t *testing.T) {
	b := newBisection(1, plannertest.Line(3000)).failAt(stepAt(2980, 0, 1))
	b.settings.StepBack = true
	expectFound(t, b.play(t), 2980)
	assert.Equal(t, "the first runs", b.positions[:7], []int{2999, 2998, 2997, 2995, 2991, 2983, 2967})
	assert.Equal(t, "the oldest run", slices.Min(b.positions), 2967)
}

func TestBisectionFollowsFromTheRecords(t *testing.T) {
	var positions [2][]int
	for i := range positions {
		b := newBisection(3, plannertest.Line(40)).failAt(stepAt(11, 0, 0.6))
		b.machines, b.settings.StepBack, b.restarts = 3, true, i == 1
		expectFound(t, b.play(t), 11)
		positions[i] = b.positions
	}
	assert.Equal(t, "the runs with restarts", positions[1], positions[0])
}

func TestBisectionOnGraphsWithMerges(t *testing.T) {
	for seed := range uint64(20) {
		b := newBisection(seed, nil)
		b.commits, b.machines = plannertest.RandomCommits(b.random, 50), 1+int(seed%3)
		change := 1 + b.random.IntN(49)
		broken := map[types.CommitID]bool{b.commits[change].ID: true}
		for _, c := range b.commits {
			broken[c.ID] = broken[c.ID] || slices.ContainsFunc(c.Parents, func(id types.CommitID) bool { return broken[id] })
		}
		b.failAt(func(position int) float64 { return map[bool]float64{true: 1}[broken[b.commits[position].ID]] })
		expectFound(t, b.play(t), change)
	}
}

func TestBisectionWithSeveralBoundaries(t *testing.T) {
	// The side branch of c3 and c4 began at c0, and the range at c1.
	commits := plannertest.Commits("(c0), (c1) outside, c2 c1, c3 c0, c4 c3, c5 c2 c4, c6 c5")
	failing := func(positions ...int) *bisect.State {
		return newBisection(1, commits).failAt(func(i int) float64 { return map[bool]float64{true: 1}[slices.Contains(positions, i)] }).play(t)
	}
	expectFound(t, failing(3, 4, 5, 6), 3)
	expectFound(t, failing(2, 5, 6), 2)
	expectFound(t, failing(5, 6), 5)
	assert.Equal(t, "a change before the range", failing(1, 2, 5, 6).Outcome, bisect.Earlier)
}

func TestBisectionAmongUntestableCommits(t *testing.T) {
	play := func(commits, from, to, change int) (*bisect.State, int) {
		b := newBisection(1, plannertest.Line(commits)).failAt(func(position int) float64 {
			if position >= from && position <= to {
				return -1
			}
			return stepAt(change, 0, 1)(position)
		})
		state := b.play(t)
		return state, state.Runs - state.Before.Runs - state.After.Runs
	}
	state, _ := play(120, 50, 53, 52)
	expectFound(t, state, 50, 51, 52, 53, 54)
	state, wasted := play(120, 40, 80, 100)
	expectFound(t, state, 100)
	if wasted > 3 {
		t.Errorf("%d runs were at untestable commits that do not matter", wasted)
	}
	state, wasted = play(1000, 200, 700, 300)
	if state.Outcome != bisect.Found || len(state.Commits) != 502 || wasted > 40 {
		t.Errorf("a long stretch: %s, with %d commits, after %d runs without a result", state.Outcome, len(state.Commits), wasted)
	}
	state, _ = play(120, 0, 59, 30)
	assert.Equal(t, "with a change before all that can be tested", state.Outcome, bisect.Unchanged)
	state, wasted = play(1000, 0, 999, 0)
	if state.Outcome != bisect.Untestable || wasted > 40 {
		t.Errorf("with nothing to test: %s after %d runs", state.Outcome, wasted)
	}
}

func TestBisectionTakesACommitWithOnlyMishapsAsUntestable(t *testing.T) {
	b := newBisection(1, plannertest.Line(20)).failAt(stepAt(9, 0, 1))
	usual := b.report
	b.report = func(position int, task *types.Task) Report {
		if position == 9 {
			return Report{TaskResult: mishap(types.ReasonSetupFailed)}
		}
		return usual(position, task)
	}
	expectFound(t, b.play(t), 9, 10)
}

func TestBisectionNamesNobodyForAnOutage(t *testing.T) {
	for _, machines := range []int{1, 4} {
		for start := 1; start <= 30; start++ {
			b := newBisection(uint64(start), plannertest.Line(120))
			b.machines, b.settings.StepBack = machines, start%2 == 0
			b.report = func(_ int, task *types.Task) Report {
				if slices.Index(b.tasks, task) >= start {
					return Report{TaskResult: failed}
				}
				return Report{TaskResult: passed}
			}
			if state := b.play(t); state.Outcome != bisect.Outage || state.Runs > start+60 {
				t.Errorf("%d machines, from run %d on: %s %v after %d runs", machines, start, state.Outcome, state.Commits, state.Runs)
			}
		}
	}
}

func TestBisectionNamesNobodyForAnOutageThatEndsOrHidesAmongFlakes(t *testing.T) {
	for seed := range 12 {
		for name, rate := range map[string]func(run int) float64{
			"it ends":      stepAt(2+seed, 1, 0),
			"among flakes": stepAt(5+4*seed, 0.2, 1),
		} {
			b := newBisection(uint64(seed), plannertest.Line(40))
			b.settings.StepBack, b.settings.MaxRuns = seed%2 == 0, 200
			if state := b.failAt(func(int) float64 { return rate(len(b.tasks)) }).play(t); state.Outcome == bisect.Found {
				t.Errorf("%s, seed %d: %v was named after %d runs", name, seed, state.Commits, state.Runs)
			}
		}
	}
}

func TestBisectionRechecksTheParentEvenIfItIsSure(t *testing.T) {
	for _, rates := range [][2]float64{{0, 1}, {1, 0}} {
		for seed := range uint64(10) {
			b := newBisection(seed, plannertest.Line(2)).failAt(stepAt(1, rates[0], rates[1]))
			b.machines, b.settings.Confidence = 4, 0.5
			expectFound(t, b.play(t), 1)
			rechecked := slices.ContainsFunc(b.tasks, func(parent *types.Task) bool {
				return parent.Commit == "c0" && parent.Status.Done() && slices.ContainsFunc(b.tasks, func(named *types.Task) bool {
					return named.Commit == "c1" && named.Status.Done() && named.Order.Ended < parent.Order.Began
				})
			})
			assert.Equal(t, "whether the parent ran after the named commit", rechecked, true)
		}
	}
}

func TestBisectionGivesUpAtItsLimit(t *testing.T) {
	b := newBisection(1, plannertest.Line(120)).failAt(stepAt(70, 0, 1))
	b.machines, b.settings.MaxRuns = 4, 9
	state := b.play(t)
	assert.Equal(t, "the outcome", state.Outcome, bisect.GaveUp)
	assert.Equal(t, "the runs", []int{state.Runs, len(b.tasks)}, []int{9, 9})
	assert.Equal(t, "the candidates", len(state.Candidates), 5)
}

// followTest makes the bisection follow TestA, whose status in a run the function gives. TestB always fails.
func (b *bisection) followTest(status func(position int, alone bool) testresult.Status) *bisection {
	b.settings.Test = "TestA"
	b.report = func(position int, task *types.Task) Report {
		own := status(position, task.IsPartial())
		var tests []testresult.Test
		if own != testresult.Absent {
			tests = []testresult.Test{{Name: "p::TestA", Status: own, Selector: "TestA"}, {Name: "p::TestA/sub", Status: own, Selector: "TestA"}}
		}
		result := passed
		if !task.IsPartial() {
			tests = append(tests, testresult.Test{Name: "p::TestB", Status: testresult.Failed, Selector: "TestB"})
		}
		if own == testresult.Failed || !task.IsPartial() {
			result = failed
		}
		return Report{TaskResult: result, Tests: &types.TestSummary{Results: types.Fingerprint(task.ID)}, TestResults: testresult.SetOf(tests...)}
	}
	return b
}

func TestBisectionOfOneTest(t *testing.T) {
	failsFrom := func(change, position int) testresult.Status {
		if position >= change {
			return testresult.Failed
		}
		return testresult.Passed
	}
	play := func(status func(position int, alone bool) testresult.Status) (state *bisect.State, partial int) {
		b := newBisection(1, plannertest.Line(120)).followTest(status)
		state = b.play(t)
		return state, len(slices.DeleteFunc(b.tasks, func(task *types.Task) bool { return !task.IsPartial() }))
	}
	state, partial := play(func(position int, _ bool) testresult.Status { return failsFrom(70, position) })
	expectFound(t, state, 70)
	if partial < state.Runs/2 {
		t.Errorf("only %d of %d runs were partial", partial, state.Runs)
	}
	for name, alone := range map[string]func(int) testresult.Status{
		"passes alone":          func(int) testresult.Status { return testresult.Passed },
		"fails alone":           func(int) testresult.Status { return testresult.Failed },
		"cannot run alone":      func(int) testresult.Status { return testresult.Absent },
		"breaks alone earlier":  func(position int) testresult.Status { return failsFrom(65, position) },
		"breaks alone later on": func(position int) testresult.Status { return failsFrom(75, position) },
	} {
		t.Run(name, func(t *testing.T) {
			state, _ := play(func(position int, isAlone bool) testresult.Status {
				if isAlone {
					return alone(position)
				}
				return failsFrom(70, position)
			})
			expectFound(t, state, 70)
		})
	}
	state, _ = play(func(position int, _ bool) testresult.Status {
		if position < 70 {
			return testresult.Absent
		}
		return testresult.Failed
	})
	assert.Equal(t, "a test that has failed since it was added", state.Outcome, bisect.Unchanged)
	state, _ = play(func(int, bool) testresult.Status { return testresult.Absent })
	assert.Equal(t, "a test that is nowhere", state.Outcome, bisect.NoSuchTest)
}
