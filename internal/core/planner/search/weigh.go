package search

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
)

// This file puts a suspect to the model of package changepoint.

const (
	// Confidence is how sure the search must be before it names a commit.
	Confidence = 0.99
	// breakPrior is the chance that one commit breaks one task, against a weight of 1 for "nothing changed".
	breakPrior = 0.01
	// quickFixShare lowers that chance for a commit whose child passes, since it then takes a fix as well as a break.
	quickFixShare = 0.2
	// newTestFactor raises it where a test is new, since a new test fails far more often than an old one breaks.
	newTestFactor = 50
	// sharedCulpritFactor raises it for a commit that has broken another task.
	sharedCulpritFactor = 40
	// olderPrior is the weight of "it was broken before the window", where no pass rules that out.
	olderPrior = 0.2
	// nearbyResults is how many results on either side of a range may still hold the change. The
	// hypotheses beyond them have next to no weight, and leaving them out keeps a long window cheap.
	nearbyResults = 8
)

// question returns the question of where a suspect's break began. The next call overwrites its commits.
//
// The suspect's range is only the likeliest place. The change may also be later, if the failed commit has failed by
// chance. Or it may be earlier, if the task now fails only some of the time and its last passes were luck.
func (e *examination) question(s *suspect) *changepoint.Question {
	g := e.Graph.Summable()
	e.space.commits = slices.Grow(e.space.commits[:0], g.Len())[:g.Len()]
	clear(e.space.commits)
	q := &changepoint.Question{Graph: g, Commits: e.space.commits, Unchanged: 1, Rates: changepoint.Break, Memo: &e.space.memo}
	later, earlier := e.descendantsOf(s.failed.position), e.ancestorsOf(s.failed.position)
	for i, r := range e.Results {
		switch {
		case !r.isGood():
		case later[i] > 0:
			// The break has been fixed there, or never was. Either way, this shows the task's usual rate.
			q.Before = q.Before.Plus(r.counts())
		default:
			q.Commits[i].Counts = r.counts()
		}
	}
	for _, i := range s.explains {
		q.Commits[i].Counts = e.Results[i].counts()
	}

	for i, passes := s.failed.position-1, 0; i >= 0 && passes < nearbyResults; i-- {
		if earlier[i] == 0 {
			continue
		}
		if e.Results[i].isBad() || e.Results[i].Absent {
			break
		}
		if e.Results[i].isGood() {
			passes++
		}
		// At a commit without a parent, a change is the same as no change.
		if len(e.Graph.Parents(i)) > 0 {
			q.Commits[i].Prior = breakPrior
		}
	}
	if len(s.explains) > 1 {
		for i, leadsToOne := range e.ancestorsOf(s.explains[1:min(len(s.explains), nearbyResults)]...) {
			if leadsToOne > 0 && later[i] > 0 && !e.Results[i].isGood() {
				q.Commits[i].Prior = breakPrior
			}
		}
	}
	e.setRange(q, s)
	return q
}

// setRange gives the commits of a suspect's range their priors, and says where the task can run.
func (e *examination) setRange(q *changepoint.Question, s *suspect) {
	share := 1.0
	if s.passesNext {
		share = quickFixShare
	}
	prior := breakPrior * share
	if slices.ContainsFunc(s.controls, func(control site) bool { return e.Results[control.position].Absent }) {
		prior *= newTestFactor
	}
	oldest := s.failed.position
	for at := range s.sites() {
		q.Commits[at.position].Prior, oldest = prior, min(oldest, at.position)
		offerTo(q, at)
	}
	if s.openEnded && len(s.others) == 0 {
		q.Commits[oldest].Prior = olderPrior * share
	}
	for _, control := range s.controls {
		// Right at the range's edge, a reused pass tells what its original does not: that the inputs are still the same.
		if e.Results[control.position].Reused {
			q.Commits[control.position].Passes = 1
		}
		offerTo(q, control)
	}
	avoidUntestable(q, s)
}

// avoidUntestable raises the cost of the commits near those that cannot be tested. Such commits come in stretches, as
// when the build is broken for a while. Without this, the search would try each commit in the middle of one in turn.
func avoidUntestable(q *changepoint.Question, s *suspect) {
	// leastChance is the chance that a commit can be tested although the known ones on both sides cannot.
	const leastChance = 0.05
	// The commits are taken in the order of the range, whose two ends can be tested. testable holds 1 or 0 for
	// the last commit that is known, and the chance of those up to the next moves evenly from the one to the other.
	known, testable := -1, 1.0
	for next := range len(s.others) + 1 {
		if next < len(s.others) && s.others[next].Testable {
			continue
		}
		nextTestable := 0.0
		if next == len(s.others) {
			nextTestable = 1
		}
		for i := known + 1; i < next; i++ {
			chance := testable + (nextTestable-testable)*float64(i-known)/float64(next-known)
			q.Commits[s.others[i].position].Cost /= max(chance, leastChance)
		}
		known, testable = next, nextTestable
	}
}

// offerTo tells a question about the run that a site can have, or has under way.
func offerTo(q *changepoint.Question, at site) {
	c := &q.Commits[at.position]
	if at.Testable && c.Runs() < maxRunsAtCommit {
		c.Cost = float64(max(at.Cost, 1))
	}
	if at.Busy {
		c.UnderWay = 1
	}
}

// weigh works out how likely it is that a suspect's range holds the change, and whether that is enough to name it.
func (e *examination) weigh(s *suspect) {
	failed := e.Results[s.failed.position]
	// If the commit cannot run again, the failures of its descendants must do.
	s.needsFailure = failed.Failures < minFailures && (s.failed.Testable || len(s.explains) < minFailures) || failed.Unconfirmed
	s.passesNext = e.hasGoodChild(s.failed.position)
	q, offset := e.question(s).Trim()
	s.offset = offset
	e.judge(s, q)
	if earlier := s.earlierChange(); earlier >= 0 {
		startAt(q, earlier)
		e.judge(s, q)
	}
	s.isSolvedAlone = s.isSolved()
	if s.isSolvedAlone {
		return
	}
	// One commit often breaks many tasks. The factor grows with the range, so that such a commit is tried first.
	factor, hinted := max(sharedCulpritFactor, 4*float64(len(s.others))), false
	for at := range s.sites() {
		if e.blamed[e.Graph.At(at.position).ID] > 0 {
			q.Commits[at.position-s.offset].Prior *= factor
			hinted = true
		}
	}
	if hinted {
		e.judge(s, q)
	}
}

// earlierChange returns the commit of the suspect's question at which the task has most likely become flaky, if
// a change before the range is likelier than all else. Otherwise it returns -1.
func (s *suspect) earlierChange() int {
	oldest := s.failed.position
	for at := range s.sites() {
		oldest = min(oldest, at.position)
	}
	earlier, sum := s.belief.Weights[:oldest-s.offset], 0.0
	for _, weight := range earlier {
		sum += weight
	}
	if sum <= 0.5 {
		return -1
	}
	return slices.Index(earlier, slices.Max(earlier))
}

// startAt takes a change at some commit as given, and makes the question about a second one. The model allows
// for only one change, so the start of flakiness would otherwise hide a break that follows it.
func startAt(q *changepoint.Question, commit int) {
	q.Before = changepoint.Counts{}
	clear(q.Commits[:commit])
	q.Commits[commit].Prior = 0
}

// judge sets a suspect's confidence and recheck from a question.
func (e *examination) judge(s *suspect, q *changepoint.Question) {
	s.belief = changepoint.Weigh(q)
	s.confidence = s.shareOf(s.belief)
	// An answer of "before the window" names nobody, so it need only be the likeliest. That does
	// not hold if the next commit passes, because such a lone failure is most often a flake.
	s.isSure = s.confidence >= Confidence || s.openEnded && !s.passesNext && s.confidence > 0.5
	switch {
	case !s.isNarrowed() || s.openEnded:
	case e.wasNamedByFirstRelease(s):
		s.isSure = true
	default:
		s.recheck = e.reviewRechecks(s, q)
	}
}

// shareOf returns the weight that a belief puts on the suspect's range.
func (s *suspect) shareOf(belief *changepoint.Belief) (share float64) {
	for at := range s.sites() {
		share += belief.Weights[at.position-s.offset]
	}
	return share
}

// ancestorsOf returns a number above zero for some commits and for each of their ancestors.
func (e *examination) ancestorsOf(positions ...int) []int32 {
	return changepoint.SumDescendants(e.Graph.Summable(), e.marking(positions))
}

// descendantsOf returns a number above zero for some commits and for each of their descendants.
func (e *examination) descendantsOf(positions ...int) []int32 {
	return changepoint.SumAncestors(e.Graph.Summable(), e.marking(positions))
}

func (e *examination) marking(positions []int) []int32 {
	marked := make([]int32, e.Graph.Len())
	for _, i := range positions {
		marked[i] = 1
	}
	return marked
}
