package bisect

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/types"
)

// maxCandidates is the length of State.Candidates.
const maxCandidates = 5

// Outcome says whether a bisection has ended, and how.
type Outcome string

const (
	// Searching means that it has not ended.
	Searching Outcome = "searching"
	// Found means that the change is at one of State.Commits.
	Found Outcome = "found"
	// Unchanged means that the ends behave alike, and so do the commits between them that were surveyed.
	Unchanged Outcome = "unchanged"
	// Undone means that the ends behave alike, but State.Odd does not. So there is a change on either side of it.
	Undone Outcome = "undone"
	// Earlier means that the change is at or before the commit from which the window, or a branch of it, starts.
	// Only a side branch that began before the change can show that.
	Earlier Outcome = "earlier"
	// Outage means that the commits that passed have come to fail, so the cause is not a commit.
	Outage Outcome = "outage"
	// GaveUp means that the runs are used up, or that no further run is possible.
	GaveUp Outcome = "gave_up"
	// Untestable means that fewer than two commits can be tested.
	Untestable Outcome = "untestable"
	// SeveralTests means that Settings.Test selects more than one test.
	SeveralTests Outcome = "several_tests"
	// NoSuchCommand means that the shell has found the command at no commit.
	NoSuchCommand Outcome = "no_such_command"
	// NoSuchTest means that no report has had a test that Settings.Test selects.
	NoSuchTest Outcome = "no_such_test"
)

// State is how a bisection stands. It never changes, so any goroutine may read it.
type State struct {
	Outcome Outcome
	// Commits is the most likely answer, oldest first. It is empty if that is that nothing changed.
	Commits []types.CommitID
	// Odd is set if the outcome is Undone.
	Odd types.CommitID
	// Confidence is the probability of that answer.
	Confidence float64
	Change
	// Weights holds the probability that the change is at each commit of the window, oldest first.
	Weights []float64
	// Unchanged is the probability that nothing changed.
	Unchanged float64
	// Candidates holds the commits with the most weight, best first.
	Candidates []Candidate
	// Runs counts the runs that have ended by themselves.
	Runs int
	// RunsLeft is an estimate. It is zero while there is none.
	RunsLeft int
	// Tested counts the commits that have a result.
	Tested int
	// Untestable counts the commits that cannot be tested, or that are taken to be such.
	Untestable int
	// Tests holds the tests that Settings.Test selects, in order.
	Tests []types.TestName
	// LastFailure is the newest run in which the subject failed, and LastWithoutResult the newest that gave no
	// result. Either is nil if there is none.
	LastFailure, LastWithoutResult *types.Task

	underWay []*scope.Attempt
}

// Candidate is a commit at which the change may be.
type Candidate struct {
	Commit types.CommitID `json:"commit"`
	Weight float64        `json:"weight"`
}

func newState(e *Evidence, test *followedTest) *State {
	s := &State{Outcome: Searching, Runs: e.runs, underWay: e.underWay, LastWithoutResult: copyOf(e.lastWithoutResult)}
	if test != nil {
		s.Tests = test.names
	}
	for i, c := range e.Commits {
		if !e.tells(i) {
			s.Untestable++
		}
		s.Tested += min(1, len(c.Results))
		for _, r := range c.Results {
			if r.Failed && (s.LastFailure == nil || r.Order.Ended > s.LastFailure.Order.Ended) {
				s.LastFailure = r.Task
			}
		}
	}
	s.LastFailure = copyOf(s.LastFailure)
	return s
}

func copyOf(task *types.Task) *types.Task {
	if task == nil {
		return nil
	}
	return new(*task)
}

// Unneeded returns the attempts that are still under way although the bisection has ended. They are the planner's own.
func (s *State) Unneeded() []*scope.Attempt {
	if s.Outcome == Searching {
		return nil
	}
	return s.underWay
}

func (s *State) setWeights(e *Evidence, weights []float64, unchanged float64) {
	s.Weights, s.Unchanged = weights, unchanged
	for i, weight := range slices.Backward(weights) {
		if weight == 0 || len(s.Candidates) == maxCandidates && weight <= s.Candidates[maxCandidates-1].Weight {
			continue
		}
		s.Candidates = append(s.Candidates, Candidate{e.Graph.At(i).ID, weight})
		slices.SortStableFunc(s.Candidates, func(a, b Candidate) int { return cmp.Compare(b.Weight, a.Weight) })
		s.Candidates = s.Candidates[:min(len(s.Candidates), maxCandidates)]
	}
}

func (s *State) setAnswer(e *Evidence, answer []int, weight float64, change Change) {
	s.Confidence, s.Change = min(weight, 1), change
	for _, position := range answer {
		s.Commits = append(s.Commits, e.Graph.At(position).ID)
	}
}
