package mergequeue

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// HoldKind says why a waiting entry is not simply being tested.
type HoldKind string

// The kinds of hold. An entry without one is a step of the line, and the planner knows what it waits for.
const (
	// HoldNoTarget means that the target has not been read yet, or that there is no such branch.
	HoldNoTarget HoldKind = "no_target"
	// HoldMerging means that its commit is being made.
	HoldMerging HoldKind = "merging"
	// HoldTurn means that it is too far back to be tested yet.
	HoldTurn HoldKind = "turn"
	// HoldConflict means that it conflicts with changes ahead of it, and waits for their fate.
	HoldConflict HoldKind = "conflict"
	// HoldContained means that changes ahead of it contain it, and it waits for their fate.
	HoldContained HoldKind = "contained"
	// HoldGit means that git has failed to make its commit, and will try again.
	HoldGit HoldKind = "git"
	// HoldRefused means that the host has refused to take it.
	HoldRefused HoldKind = "refused"
	// HoldPushing means that it is being pushed, or that the outcome of its push is not known yet.
	HoldPushing HoldKind = "pushing"
)

// Hold says what an entry waits for, other than test results.
type Hold struct {
	Kind HoldKind
	// Reason says the same in a sentence.
	Reason string
	// Behind holds the changes for whose fate it waits.
	Behind []types.Ref
}

// Position is how a waiting entry stands.
type Position struct {
	Entry
	// Place counts from 1.
	Place int
	// Commit is the entry's commit on the line. It is empty unless the entry is a step.
	Commit types.CommitID
	// Hold is zero if the entry waits only for results, or for a pause to end.
	Hold Hold
}

// layout says which entries are the steps of the line, and why the others are not.
//
// It is always derived anew from the entries and from what git has answered. So nothing has to be invalidated when an
// entry leaves, an urgent one arrives or the target moves: the first entry whose parent differs gets a new order.
type layout struct {
	// entries are in the order of landing.
	entries []*Entry
	steps   []Step
	trials  []Trial
	// holds lacks the steps, and the entries that come after an order.
	holds map[EntryID]Hold
	// complete is set unless the line waits for the target's head, for lookups or for an order.
	complete bool
	lookups  []types.CommitID
	order    *Order
}

func (q *Queue) layout() *layout {
	if q.cached == nil {
		q.cached = q.layOut()
	}
	return q.cached
}

func (q *Queue) layOut() *layout {
	l := &layout{entries: slices.Clone(q.waiting), holds: map[EntryID]Hold{}}
	// Not even an urgent change can overtake those that are being pushed, and they keep the order of their push.
	slices.SortStableFunc(l.entries, func(a, b *Entry) int { return q.pushRank(a) - q.pushRank(b) })
	if q.needsHead || q.base == "" {
		l.complete = !q.needsHead
		return l
	}
	landed, unknown := q.landedCommits()
	if q.pushing == nil {
		unknown = append(unknown, q.unknownPushes()...)
	}
	if len(unknown) > 0 {
		// No lookup is made during a push, which is about to change the answer.
		if q.pushing == nil {
			l.lookups = unknown
		}
		return l
	}
	q.placeEntries(l, landed)
	// The changes for which others were set aside may have left, or may be unable to go on.
	if l.complete && len(l.steps) == 0 && slices.ContainsFunc(l.entries, func(e *Entry) bool { return q.refusals.isAside(e.ID) }) {
		q.refusals.startOver()
		return q.layOut()
	}
	if l.complete {
		q.placeTrials(l)
	}
	return l
}

func (q *Queue) pushRank(e *Entry) int {
	if q.pushing != nil && q.inDoubt[e.ID] {
		return slices.IndexFunc(q.pushing.Steps, func(s Step) bool { return s.Entry == e.ID })
	}
	return MaxSteps
}

// landedCommits returns those commits of the waiting entries that a landed entry has brought to the base. Somebody may
// have rewound the target since, so a landing counts only once it has been looked up. unknown holds the others.
// A landing that the queue has reverted does not count, so that the change can land again as a whole.
func (q *Queue) landedCommits() (landed map[types.CommitID]bool, unknown []types.CommitID) {
	wanted, landed := map[types.CommitID]bool{}, map[types.CommitID]bool{}
	for _, e := range q.waiting {
		for _, commit := range e.Commits {
			wanted[commit] = true
		}
	}
	reverted := map[types.CommitID]bool{}
	for _, e := range slices.Backward(q.ended) {
		if e.Revert != nil && e.State == Landed {
			reverted[e.Revert.Commit] = true
		}
		if reverted[e.LandedAs] {
			continue
		}
		shared := selected(e.Commits, wanted)
		inBase, known := q.inBase[e.LandedAs]
		if len(shared) > 0 && !known {
			unknown = append(unknown, e.LandedAs)
		}
		for _, commit := range shared {
			landed[commit] = landed[commit] || inBase
		}
	}
	return landed, unknown
}

func selected(commits []types.CommitID, set map[types.CommitID]bool) (found []types.CommitID) {
	for _, commit := range commits {
		if set[commit] {
			found = append(found, commit)
		}
	}
	return found
}

// placeEntries makes steps of the entries, until it comes to one that git has yet to merge.
func (q *Queue) placeEntries(l *layout, landed map[types.CommitID]bool) {
	brought := maps.Clone(landed)
	parent, room := q.base, MaxSteps
	for _, e := range l.entries {
		if q.refusals.isAside(e.ID) {
			l.holds[e.ID] = q.refusals.hold(e.ID)
			continue
		}
		if room == 0 {
			l.holds[e.ID] = Hold{Kind: HoldTurn, Reason: "it is tested when the changes ahead of it have made room"}
			continue
		}
		room--
		order := Order{Entry: *e, Base: q.base, Parent: parent, InParent: selected(e.Commits, brought), InBase: selected(e.Commits, landed)}
		m, merged := q.merges[e.ID]
		if !merged || !m.answers(order) {
			l.order = &order
			return
		}
		if m.Kind != Merged {
			l.holds[e.ID] = q.holdOf(e, m.Outcome, l.steps)
			continue
		}
		l.steps = append(l.steps, Step{
			Entry: e.ID, Ref: e.Ref, Enqueued: e.Enqueued, Commit: m.Commit, File: m.File, Paths: m.Paths, Untouched: m.Untouched, Untrusted: e.Untrusted,
		})
		parent = m.Commit
		for _, commit := range e.Commits {
			brought[commit] = true
		}
		if len(l.steps) == 1 && q.refusals.goesAlone(e.ID) {
			room = 0
		}
	}
	l.complete = true
}

// holdOf says why an entry has no commit on top of the steps ahead of it.
func (q *Queue) holdOf(e *Entry, outcome Outcome, ahead []Step) Hold {
	if outcome.Kind == GitFailed {
		return Hold{Kind: HoldGit, Reason: "git has failed to merge it, and will try again: " + outcome.Problem}
	}
	var hold Hold
	var names []string
	for _, step := range ahead {
		conflicts := slices.ContainsFunc(outcome.Conflicts, func(path string) bool { return slices.Contains(step.Paths, path) })
		if conflicts || outcome.Kind == InLine && slices.Contains(q.find(step.Entry).Commits, e.Head) {
			hold.Behind = append(hold.Behind, step.Ref)
			names = append(names, ShortRef(step.Ref))
		}
	}
	if len(names) == 0 {
		names = []string{"the changes"}
	}
	if outcome.Kind == InLine {
		hold.Kind, hold.Reason = HoldContained, fmt.Sprintf("it is a part of %s ahead of it, and lands together with that", list(names))
	} else {
		hold.Kind = HoldConflict
		hold.Reason = fmt.Sprintf("it conflicts with %s ahead of it in %s, and goes on if that does not land", list(names), list(outcome.Conflicts))
	}
	return hold
}

// Line returns the line to test. While complete is false the line is being rebuilt, and the planner should keep the
// one that it has, since most of that is likely to stay.
func (q *Queue) Line() (line Line, complete bool) {
	l := q.layout()
	isMain := q.target.Branch == "refs/heads/main" || q.target.Branch == "refs/heads/master"
	return Line{Target: q.target, IsMain: isMain, Base: q.base, BaseFile: q.baseFile, Jobs: q.jobs, Steps: l.steps, Suspect: q.trials.of, Trials: l.trials}, l.complete
}

// Positions says how each waiting entry stands, in the order of landing.
func (q *Queue) Positions() (positions []Position) {
	l := q.layout()
	for i, e := range l.entries {
		p := Position{Entry: *e, Place: i + 1, Hold: l.holds[e.ID]}
		if step := slices.IndexFunc(l.steps, func(s Step) bool { return s.Entry == e.ID }); step >= 0 {
			p.Commit = l.steps[step].Commit
		}
		switch {
		case q.refusals.hold(e.ID).Kind != "" && p.Hold.Kind == "":
			p.Hold = q.refusals.hold(e.ID)
		case q.inDoubt[e.ID]:
			p.Hold = Hold{Kind: HoldPushing, Reason: "it is being pushed"}
		case q.base == "":
			p.Hold = Hold{Kind: HoldNoTarget, Reason: fmt.Sprintf("the branch %s has not been read yet, or is gone", ShortRef(q.target.Branch))}
		case p.Commit == "" && p.Hold.Kind == "":
			p.Hold = Hold{Kind: HoldMerging, Reason: "it is being merged"}
		}
		positions = append(positions, p)
	}
	return positions
}
