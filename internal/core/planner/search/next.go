package search

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/score"
)

const (
	// leastSpareGain is how many bits a run must be expected to tell, if its search has another run under way.
	leastSpareGain = 0.15
	// leastGain is the same for the only run of a search whose range is narrowed down.
	leastGain = 0.001
)

// nextRuns returns the runs that bring a suspect nearer to its answer.
//
// It offers at most one run that the model has chosen. Once that has started, the task is examined
// again, the commit is busy, and the next choice is offered at a lower gain. That is how spare
// machines come to search one range in several places at once.
func (s *Searches) nextRuns(g *dag.Graph, suspect *suspect) []Run {
	failed := g.At(suspect.failed.position)
	if suspect.isSolved() || suspect.recheck == recheckFails || failed.Role == history.Past {
		return nil
	}
	o := offers{commitsLeft: 1 + len(suspect.others)}
	switch {
	case suspect.mergeCheck:
		o.add(suspect.others[0], 0)
	case suspect.isNarrowed():
		// A caller who waits for every answer gains most by having this one early, because it may shorten the other searches.
		o.commitsLeft, o.canWait = 1, !s.retryHeadFirst
		o.addConfirmations(suspect)
	case s.retryHeadFirst && failed.Head && suspect.failures < minFailures && suspect.failed.HasAttemptsLeft && !suspect.failed.Busy:
		// The head's retry is due anyway, and may save the whole search.
		o.commitsLeft = 1
		o.add(suspect.failed, 0)
	default:
		for _, parent := range suspect.parents {
			o.add(parent, 0)
		}
		for _, other := range suspect.others {
			// A commit that is both busy and ready has another dependency that can start.
			if other.Busy {
				o.add(other, 0)
			}
		}
		if len(suspect.parents) == 0 {
			o.addChoice(suspect, 0)
		}
	}
	return o.runs
}

// offers collects the runs for one suspect.
type offers struct {
	runs []Run
	// commitsLeft is the size of the suspect's range.
	commitsLeft int
	// canWait is set if the runs only make sure of a narrowed range, and the other searches go first.
	canWait bool
}

func (o *offers) add(at site, underWay int) {
	if !at.Ready {
		return
	}
	gain := score.SearchGain(underWay, o.commitsLeft)
	if o.canWait {
		gain = score.ConfirmationGain(underWay)
	}
	o.runs = append(o.runs, Run{Position: at.position, Gain: gain})
}

// addConfirmations offers the runs that a narrowed suspect needs before it can be named.
func (o *offers) addConfirmations(s *suspect) {
	if s.recheck == awaitsPass {
		i := slices.IndexFunc(s.controls, func(control site) bool { return control.Busy })
		if i < 0 {
			// A failure counts only if it ends after the recheck has begun, so that comes first.
			o.add(s.controls[slices.IndexFunc(s.controls, isTestable)], 0)
			return
		}
		o.add(s.controls[i], 0)
	}
	if s.recheck == awaitsPass || s.recheck == awaitsFailure || s.needsFailure {
		o.add(s.failed, 0)
		return
	}
	o.addChoice(s, leastGain)
}

// addChoice offers the run that the model expects to tell the most, if that is at least some bits.
func (o *offers) addChoice(s *suspect, least float64) {
	free, underWay := map[int]site{}, 0
	note := func(at site) {
		if at.Busy {
			underWay++
		} else if at.Ready {
			free[at.position] = at
		}
	}
	for at := range s.sites() {
		note(at)
	}
	for _, control := range s.controls {
		note(control)
	}
	if len(free) == 0 {
		return
	}
	if underWay > 0 {
		least = leastSpareGain
	}
	commit, gain := s.belief.Choose(func(commit int) bool { return free[s.offset+commit].Ready })
	if commit >= 0 && gain >= least {
		o.add(free[s.offset+commit], underWay)
	}
}
