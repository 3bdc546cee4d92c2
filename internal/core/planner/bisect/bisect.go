// Package bisect answers the one question of "scheduler bisect": at which commit of the window did a task's
// behaviour change? It proposes one run at a time, until the answer is there. docs/search.md explains it for users.
//
// The work has three steps. The attempts become Evidence, which says what each commit has shown and whether it can be
// tested (evidence.go, and test.go for a single test). A Model weighs that evidence (model.go, with rates.go for
// failure rates, and levels.go for numbers). This file then decides whether to stop, and where the next run may be.
//
// # Invariant
//
// A State follows from the window and its attempts alone. A bisection that is interrupted and started again
// therefore goes on exactly where it was.
package bisect

import (
	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// The defaults of the command's flags.
const (
	DefaultConfidence = 0.99
	DefaultMaxRuns    = 1000
)

// Settings describe the question.
type Settings struct {
	// Task is the task to run. It must have no dependencies.
	Task types.TaskName
	// Test, if set, selects the one test of the task's reports that is followed, as testresult.Selects reads it.
	Test string
	// Measure, if set, is the number that is followed, in place of passes and failures. The Model must then be Levels.
	Measure *spec.Measure
	// Model weighs the results.
	Model Model
	// Confidence is the probability that an answer must reach.
	Confidence float64
	// MaxRuns is the number of runs, earlier ones included, after which the bisection gives up.
	MaxRuns int
	// StepBack is set if no good commit is known. The window is then the whole history, and the search starts at its head.
	StepBack bool
}

// Bisection examines a window again and again.
type Bisection struct {
	settings Settings
	// selected caches the tests of each list that Settings.Test selects.
	selected map[*testresult.Set][]testresult.Test
}

// New returns a Bisection for a question.
func New(settings Settings) *Bisection {
	return &Bisection{settings: settings, selected: map[*testresult.Set][]testresult.Test{}}
}

// Task returns the name of the task that the bisection runs.
func (b *Bisection) Task() types.TaskName { return b.settings.Task }

// Run is a run that a bisection asks for.
type Run struct {
	// Position is the commit's position in the window.
	Position int
	// OnlyTests is set for a partial run.
	OnlyTests []types.SelectedTest
}

// Examine returns how things stand, and the run to start next. The run is nil if the bisection has ended, or if it
// waits for the runs under way. The window must not be empty.
func (b *Bisection) Examine(repo *window.Repo) (*State, *Run) {
	var test *followedTest
	if b.settings.Test != "" {
		test = b.findTest(repo)
	}
	e := gather(repo, b.settings, test)
	state := newState(e, test)
	if len(state.Tests) > 1 {
		state.Outcome = SeveralTests
		return state, nil
	}
	next := b.decide(e, test, state)
	if state.Outcome != Searching {
		return state, nil
	}
	if next != nil && e.runs+len(e.underWay) < b.settings.MaxRuns {
		return state, next
	}
	if len(e.underWay) == 0 {
		state.Outcome = GaveUp
	}
	return state, nil
}

// decide fills in the state, and returns the run that is needed next, or nil.
func (b *Bisection) decide(e *Evidence, test *followedTest, state *State) *Run {
	if !e.hasCandidates() {
		state.Outcome = Untestable
		if test != nil && len(state.Tests) == 0 && test.hasReports {
			state.Outcome = NoSuchTest
		}
		return nil
	}
	if e.commandIsMissing() {
		state.Outcome = NoSuchCommand
		return nil
	}
	belief := b.settings.Model.Weigh(e)
	weights, unchanged := belief.Weights()
	leader, weight := changepoint.Leader(e.Graph.Summable(), weights, e.tells)
	state.setWeights(e, weights, unchanged)
	if unchanged > weight {
		leader, weight = nil, unchanged
	}
	state.setAnswer(e, leader, weight, belief.Describe(leader))
	state.RunsLeft = belief.RunsLeft(leader, weight, b.settings.Confidence)

	check := belief.CheckOutage()
	if check.Passed() && !b.settings.StepBack {
		var odd int
		check, odd = e.survey(belief, unchanged >= min(surveyFrom, b.settings.Confidence))
		if odd >= 0 {
			state.Outcome, state.Odd = Undone, e.Graph.At(odd).ID
			return nil
		}
	}
	if check.Passed() && weight >= b.settings.Confidence {
		check = belief.Confirm(leader)
		if check.Passed() {
			state.Outcome = e.outcomeOf(leader)
			return nil
		}
	}
	switch {
	case check.Outage:
		state.Outcome = Outage
		return nil
	case len(check.RunAt) > 0:
		return e.runFor(check)
	}
	if trial := test.nextTrial(e); trial != nil {
		return trial
	}
	position := belief.Choose(e.withinReach)
	if position < 0 {
		return nil
	}
	return &Run{Position: position, OnlyTests: test.selectionAt(position)}
}

// outcomeOf returns the outcome for an answer that has been confirmed.
func (e *Evidence) outcomeOf(leader []int) Outcome {
	if len(leader) == 0 {
		return Unchanged
	}
	if e.isEdge(leader[len(leader)-1]) {
		return Earlier
	}
	return Found
}

// runFor returns a whole run at the first of a check's commits that can run and has no run under way, or nil.
func (e *Evidence) runFor(check Check) *Run {
	for _, position := range check.RunAt {
		if c := &e.Commits[position]; c.Cost > 0 && c.UnderWay == 0 {
			return &Run{Position: position}
		}
	}
	return nil
}
