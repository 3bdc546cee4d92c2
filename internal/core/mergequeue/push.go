package mergequeue

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// maxPushedAs is the greatest length of Entry.PushedAs. An entry gets another commit only when the line is rebuilt.
const maxPushedAs = 8

// Push moves the target forward over the first steps of the line, if the target is still at From.
type Push struct {
	From  types.CommitID
	Steps []Step
}

// To returns the commit that the target moves to.
func (p Push) To() types.CommitID { return p.Steps[len(p.Steps)-1].Commit }

// Decide applies the planner's verdict on the Line as it is now, and returns the push that it allows, if any.
//
// Only the first of the rejections counts. The steps behind it contain the rejected change, which may be what is wrong
// with them, so they are judged again without it.
func (q *Queue) Decide(now time.Time, verdict Verdict) (Push, bool) {
	l := q.layout()
	if !l.complete || q.pushing != nil {
		return Push{}, false
	}
	q.suspect(verdict.Suspect)
	if !q.layout().complete {
		return Push{}, false
	}
	push := Push{From: q.base, Steps: l.steps[:verdict.Passed]}
	for i, step := range l.steps {
		if r := slices.IndexFunc(verdict.Rejections, func(r Rejection) bool { return r.Entry == step.Entry }); r >= 0 {
			e := q.find(step.Entry)
			e.Failure = verdict.Rejections[r].Failure
			reason := verdict.Rejections[r].Reason
			if problem := q.merges[e.ID].Problem; problem != "" {
				reason += "; " + problem
			}
			q.drop(now, e, Rejected, reason)
			if i < verdict.Passed {
				return Push{}, false
			}
			break
		}
	}
	return push, q.allows(push)
}

// allows reports whether a push has the first steps of the line as it is now, and the queue is free to make it.
func (q *Queue) allows(push Push) bool {
	steps := q.layout().steps
	return q.pause == nil && q.pushing == nil && push.From == q.base && len(push.Steps) > 0 && len(push.Steps) <= len(steps) &&
		slices.EqualFunc(push.Steps, steps[:len(push.Steps)], func(a, b Step) bool { return a.Entry == b.Entry && a.Commit == b.Commit })
}

// BeginPush records the intent to make a push that Decide has returned. It returns false if something has happened since
// that rules the push out. The entries that it changes must be stored before the push is sent.
func (q *Queue) BeginPush(push Push) bool {
	if !q.allows(push) {
		return false
	}
	q.pushing, q.cached = &push, nil
	for _, step := range push.Steps {
		e := q.find(step.Entry)
		q.inDoubt[e.ID] = true
		if !slices.Contains(e.PushedAs, step.Commit) {
			e.PushedAs = slices.Concat(e.PushedAs[max(0, len(e.PushedAs)+1-maxPushedAs):], []types.CommitID{step.Commit})
			q.touch(e)
		}
	}
	return true
}

// PushOutcome says how a push has ended.
type PushOutcome int

// The outcomes of a push.
const (
	// PushUnsure means that only the remote's ref can tell: the answer was lost, or the target was not at From.
	PushUnsure PushOutcome = iota
	// PushDone means that the target has moved to the push's last commit.
	PushDone
	// PushRefused means that the host has answered, and has not taken the push.
	PushRefused
)

// EndPush ends the push that is under way. words are the host's, for a refusal. The next push should wait for as long
// as the result says. Whatever the outcome, the queue then NeedsHead.
func (q *Queue) EndPush(now time.Time, outcome PushOutcome, words string) (wait time.Duration) {
	push := *q.pushing
	q.pushing, q.needsHead, q.cached = nil, true, nil
	switch outcome {
	case PushDone:
		q.base, q.baseFile = push.To(), push.Steps[len(push.Steps)-1].File
		clear(q.inBase)
		parent := push.From
		for _, step := range push.Steps {
			if e := q.find(step.Entry); e != nil {
				q.refusals.took(e.ID)
				e.LandedOn = parent
				q.land(now, e, step.Commit, "")
			}
			parent = step.Commit
		}
	case PushRefused:
		return q.refused(now, push, words)
	}
	return 0
}
