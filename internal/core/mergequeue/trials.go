package mergequeue

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// Two changes may pass alone and fail together. The line shows only that the second one fails. To say what it clashes
// with, the queue merges it again at each earlier point: before the last change that was ahead of it, before the one
// before that, and so on. The planner runs the failing task on those trials before it rejects the change.

// maxTrials is how many of the changes ahead of a suspect are looked at.
const maxTrials = 16

// trials holds the merges for one suspect. It is not stored, since the next verdict names the suspect again.
type trials struct {
	of EntryID
	// merges holds the outcome for each parent.
	merges map[types.CommitID]Outcome
}

// suspect makes the line's trials those of an entry. An empty ID changes nothing.
func (q *Queue) suspect(id EntryID) {
	if id != "" && id != q.trials.of {
		q.trials, q.cached = trials{of: id, merges: map[types.CommitID]Outcome{}}, nil
	}
}

// predecessor is a change that was ahead of a suspect, with the commit before that change.
type predecessor struct {
	ref    types.Ref
	parent types.CommitID
}

// placeTrials adds the trials to a complete layout, or else the order for the first that git has yet to merge.
func (q *Queue) placeTrials(l *layout) {
	step := slices.IndexFunc(l.steps, func(s Step) bool { return s.Entry == q.trials.of })
	if step < 0 {
		return
	}
	e := q.find(q.trials.of)
	for _, p := range q.predecessors(e, l.steps[:step]) {
		outcome, merged := q.trials.merges[p.parent]
		if !merged {
			l.order, l.complete = &Order{Entry: *e, Base: p.parent, Parent: p.parent, ForTrial: true}, false
			return
		}
		trial := Trial{Lacks: p.ref}
		if outcome.Kind == Merged {
			trial.Commit, trial.File = outcome.Commit, outcome.File
		}
		l.trials = append(l.trials, trial)
	}
}

// predecessors returns the changes that were ahead of an entry, oldest first: those that have landed while it waited,
// or else the one that landed last, and the steps ahead of it. It goes back no further than a commit that somebody has
// pushed directly, or a change that the entry contains.
func (q *Queue) predecessors(e *Entry, ahead []Step) []predecessor {
	var found []predecessor
	add := func(other *Entry, parent types.CommitID) (more bool) {
		if len(found) == maxTrials || slices.Contains(e.Commits, other.Head) {
			return false
		}
		found = slices.Insert(found, 0, predecessor{other.Ref, parent})
		return true
	}
	for i, step := range slices.Backward(ahead) {
		parent := q.base
		if i > 0 {
			parent = ahead[i-1].Commit
		}
		more := add(q.find(step.Entry), parent)
		if !more {
			return found
		}
	}
	for commit, more := q.base, true; more; {
		i := slices.IndexFunc(q.ended, func(other *Entry) bool { return other.LandedAs == commit && other.LandedOn != "" })
		if i < 0 || len(found) > 0 && q.ended[i].Ended.Before(e.Enqueued) {
			break
		}
		commit = q.ended[i].LandedOn
		more = add(q.ended[i], commit)
	}
	return found
}
