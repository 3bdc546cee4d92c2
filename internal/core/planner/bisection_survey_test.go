package planner

import (
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// newLevelBisection returns a bisection that follows a number.
func newLevelBisection(commits []history.Commit, value func(position, run int) float64) *bisection {
	b, measure := newBisection(1, commits), spec.Measure{Name: "size", From: "(.*)", MinChange: 0.05}
	b.settings.Measure, b.settings.Model = &measure, bisect.Levels{Measure: measure, Confidence: b.settings.Confidence}
	b.report = func(position int, _ *types.Task) Report {
		noise := 1 + 0.01*b.random.NormFloat64()
		return Report{TaskResult: passed, Measurements: []types.Measurement{{Name: measure.Name, From: measure.From, Known: true, Value: noise * value(position, len(b.tasks))}}}
	}
	return b
}

func TestBisectionDoesNotOverlookAChangeThatWasUndone(t *testing.T) {
	for _, stretch := range [][2]int{{22, 39}, {3, 39}, {12, 28}, {5, 10}, {30, 35}} {
		within := func(inside, outside float64) func(int) float64 {
			return func(position int) float64 {
				return stepAt(stretch[1], stepAt(stretch[0], outside, inside)(position), outside)(position)
			}
		}
		for name, b := range map[string]*bisection{
			"a break":              newBisection(1, plannertest.Line(40)).failAt(within(1, 0)),
			"a fix":                newBisection(1, plannertest.Line(40)).failAt(within(0, 1)),
			"a break among flakes": newBisection(1, plannertest.Line(40)).failAt(within(1, 0.2)),
			"a number":             newLevelBisection(plannertest.Line(40), func(position, _ int) float64 { return within(200, 100)(position) }),
		} {
			state := b.play(t)
			found := state.Outcome == bisect.Found && len(state.Commits) == 1 && slices.Contains(commitsAt(stretch[:]...), state.Commits[0])
			shown := state.Outcome == bisect.Undone && within(1, 0)(number(&types.Task{TaskKey: regularKey(state.Odd, "test")})) == 1
			if !found && !shown {
				t.Errorf("%s within %v: %s %v %s after %d runs", name, stretch, state.Outcome, state.Commits, state.Odd, state.Runs)
			}
		}
	}
}

func TestTheSurveyOfANumberAllowsForDriftAndCreep(t *testing.T) {
	for name, value := range map[string]func(position, run int) float64{
		"steady":                 func(int, int) float64 { return 100 },
		"a drifting machine":     func(_, run int) float64 { return 100 + 0.5*float64(run) },
		"a machine that slows":   func(_, run int) float64 { return stepAt(8, 100, 130)(run) },
		"a little at any commit": func(position, _ int) float64 { return 100 + 0.1*float64(position) },
	} {
		state := newLevelBisection(plannertest.Line(120), value).play(t)
		assert.Equal(t, name, state.Outcome, bisect.Unchanged)
		if state.Tested < 16 {
			t.Errorf("%s: only %d commits were tested", name, state.Tested)
		}
	}
}

func TestAStepBeforeTheRangeIsShownByAnOlderBranch(t *testing.T) {
	commits := plannertest.Commits("(c0), (c1) outside, c2 c1, c3 c0, c4 c3, c5 c2 c4, c6 c5")
	state := newLevelBisection(commits, func(position, _ int) float64 {
		return map[bool]float64{false: 100, true: 200}[slices.Contains([]int{1, 2, 5, 6}, position)]
	}).play(t)
	assert.Equal(t, "the outcome", state.Outcome, bisect.Earlier)
	assert.Equal(t, "whether the number has doubled", state.After.Value > 1.9*state.Before.Value && state.Before.Value > 0, true)
}

func TestBisectionNamesNobodyForAFailureOnEveryNthRun(t *testing.T) {
	for period := 2; period <= 5; period++ {
		for phase := range period {
			b := newBisection(1, plannertest.Line(40))
			b.settings.StepBack = phase%2 == 1
			b.failAt(func(int) float64 { return map[bool]float64{true: 1}[len(b.tasks)%period == phase] })
			if state := b.play(t); state.Outcome != bisect.Unchanged {
				t.Errorf("run %d of every %d: %s %v after %d runs", phase, period, state.Outcome, state.Commits, state.Runs)
			}
		}
	}
}

func TestBisectionSoonSaysThatItsCommandIsNowhere(t *testing.T) {
	play := func(from int) *bisect.State {
		b := newBisection(1, plannertest.Line(40))
		b.report = func(position int, _ *types.Task) Report {
			if position >= from {
				return Report{TaskResult: passed}
			}
			return Report{TaskResult: types.TaskResult{Status: types.TaskFailure, ExitCode: bisect.ExitNotFound}}
		}
		return b.play(t)
	}
	nowhere := play(40)
	assert.Equal(t, "the outcome", nowhere.Outcome, bisect.NoSuchCommand)
	assert.Equal(t, "whether it took at most 20 runs", nowhere.Runs <= 20, true)
	expectFound(t, play(39), 39)
}
