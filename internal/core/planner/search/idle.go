package search

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/types"
)

// This file has the questions that keep nobody waiting: which commit fixed a break, and which one made a task flaky.
// They use the same model as a break does, but get only the machines that have nothing else to do.

const (
	// minFlakes is how many failures by chance open the question of when they began.
	minFlakes = 2
	// flakinessPrior is the chance that a flaky task has become so within the window.
	flakinessPrior = 0.3
	// FlakinessBudget is how many runs a task may have in the window, beyond one at each
	// commit, before the search for the start of its flakiness stops.
	FlakinessBudget = 300
)

// idleQuestion is a question with what the model makes of it.
type idleQuestion struct {
	belief *changepoint.Belief
	// answer has no commits until the model is sure.
	answer changepoint.Answer
	// sites holds the commits at which a run may help. There are none once the question is closed.
	sites []site
	// isReproducing is set if the model is sure, and the only site is where a failure must be reproduced.
	isReproducing bool
}

// ask weighs a question in which the task may run at some positions. If wanted is false for the
// belief, the question gets no runs.
func (e *examination) ask(q *changepoint.Question, positions []int, wanted func(*changepoint.Belief) bool) *idleQuestion {
	// Probing is what costs, and most questions turn out not to need it. Until then every position counts as testable.
	for _, i := range positions {
		q.Commits[i].Cost = 1
	}
	iq := &idleQuestion{belief: changepoint.Weigh(q)}
	best := iq.belief.Best()
	if best.Confidence < Confidence && wanted(iq.belief) {
		for _, i := range positions {
			at := e.siteAt(i)
			q.Commits[i].Cost = 0
			offerTo(q, at)
			iq.sites = append(iq.sites, at)
		}
		best = iq.belief.Best()
	}
	if best.Confidence >= Confidence {
		iq.answer, iq.sites = best, nil
	}
	return iq
}

// nextRun returns the run that helps a question most, or nothing. A question has one run at a time.
func (iq *idleQuestion) nextRun() []Run {
	if iq == nil || len(iq.sites) == 0 || slices.ContainsFunc(iq.sites, func(at site) bool { return at.Busy }) {
		return nil
	}
	if iq.isReproducing {
		if !iq.sites[0].Ready {
			return nil
		}
		return []Run{{Position: iq.sites[0].position, Gain: score.IdleGain}}
	}
	ready := map[int]bool{}
	for _, at := range iq.sites {
		ready[at.position] = at.Ready
	}
	position, gain := iq.belief.Choose(func(position int) bool { return ready[position] })
	if position < 0 || gain < leastGain {
		return nil
	}
	return []Run{{Position: position, Gain: score.IdleGain}}
}

// askForFix returns the question of which commit has fixed a suspect's break, or nil if no later commit passes.
func (e *examination) askForFix(s *suspect) *idleQuestion {
	later := e.descendantsOf(s.failed.position)
	firstPass := -1
	for i := len(e.Results) - 1; i > s.failed.position; i-- {
		if later[i] > 0 && e.Results[i].isGood() {
			firstPass = i
		}
	}
	if firstPass < 0 {
		return nil
	}
	g := e.Graph.Summable()
	q := &changepoint.Question{Graph: g, Commits: make([]changepoint.Commit, g.Len()), Rates: changepoint.Fix, Memo: &e.space.memo}
	earlier := e.ancestorsOf(firstPass)
	var positions []int
	for i, r := range e.Results {
		_, isOwnFailure := slices.BinarySearch(s.explains, i)
		switch {
		case later[i] > 0 && earlier[i] > 0 && (isOwnFailure || !r.isBad()):
			q.Commits[i].Counts = r.counts()
			positions = append(positions, i)
			if i != s.failed.position {
				q.Commits[i].Prior = 1
			}
		case r.isGood():
			q.After = q.After.Plus(r.counts())
		}
	}
	return e.ask(q, positions, func(*changepoint.Belief) bool { return true })
}

// askWhenFlaky returns the question of which commit made the task flaky, or nil if it is not flaky.
// The commits of a break say nothing about that, so only the commits that have passed count.
func (e *examination) askWhenFlaky() *idleQuestion {
	var total changepoint.Counts
	var positions []int
	for i, r := range e.Results {
		if r.isGood() && !r.Absent {
			total = total.Plus(r.counts())
			positions = append(positions, i)
		}
	}
	if total.Failures < minFlakes || len(positions) < 2 {
		return nil
	}
	g := e.Graph.Summable()
	q := &changepoint.Question{Graph: g, Commits: make([]changepoint.Commit, g.Len()), Unchanged: 1 - flakinessPrior, Rates: changepoint.Flakiness, Memo: &e.space.memo}
	for _, i := range positions {
		q.Commits[i].Counts = e.Results[i].counts()
	}
	// A change needs a result before it, and one at or after it.
	hasEarlier, hasLater := e.descendantsOf(positions...), e.ancestorsOf(positions...)
	for i := range q.Commits {
		if hasLater[i] > 0 && slices.ContainsFunc(e.Graph.Parents(i), func(parent int) bool { return hasEarlier[parent] > 0 }) {
			q.Commits[i].Prior = flakinessPrior / float64(e.Graph.Remaining())
		}
		// Backfill has yet to come to such a commit, which must not be lumped together with its neighbours meanwhile.
		if r := e.Results[i]; r.Defined && r.Passes+r.Failures == 0 && e.Graph.At(i).Role == history.Scheduled {
			q.Commits[i].Cost = 1
		}
	}
	withinBudget := int(total.Runs())-len(positions) < FlakinessBudget
	iq := e.ask(q, positions, func(b *changepoint.Belief) bool { return withinBudget && b.Unchanged < 0.5 })
	if len(iq.answer.Commits) == 0 {
		return iq
	}
	next := e.runToReproduce(iq.answer.Commits[len(iq.answer.Commits)-1], positions)
	if next < 0 {
		return iq
	}
	iq.answer, iq.isReproducing = changepoint.Answer{}, true
	if withinBudget {
		iq.sites = []site{e.siteAt(next)}
	}
	return iq
}

// Shift names the commit, or the range of commits, from which a task or some tests have been failing by chance.
type Shift struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task"`
	// Tests is as in a Culprit.
	Tests []types.TestName `json:"tests,omitempty"`
	// Commits are oldest first. There are several only if no run can tell them apart.
	Commits []types.CommitID `json:"commits"`
	Evidence
}

// Last returns the newest of the shift's commits.
func (s Shift) Last() types.CommitID { return s.Commits[len(s.Commits)-1] }

// Headline describes the shift in one sentence, without its full stop.
func (s Shift) Headline() string {
	cause := "commit " + s.Last().Short()
	if len(s.Commits) > 1 {
		cause = fmt.Sprintf("one of %d commits up to %s", len(s.Commits), s.Last().Short())
	}
	return fmt.Sprintf("%s became flaky with %s: %s", DescribeSubject(s.Task, s.Tests), cause, s.Results())
}

// Shift returns the start of a subject's flakiness, or nil if that is not known.
func (s *Searches) Shift(key Key) *Shift {
	found := s.byKey[key]
	if found == nil || found.flakiness == nil || len(found.flakiness.answer.Commits) == 0 {
		return nil
	}
	answer := found.flakiness.answer
	return &Shift{Repo: s.repo, Task: key.Task, Commits: found.idsOf(answer.Commits), Evidence: evidenceOf(answer, answer.Confidence)}
}
