package mergequeue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// This file has the work that a Queue gives to git, and what follows from the answers.

// maxConflicts is how many conflicting files an entry keeps, and maxNamed how many names a sentence lists.
const (
	maxConflicts = 100
	maxNamed     = 10
)

// NeedsHead reports whether a push may have moved the target. The next SetHead must then give a head that was read
// from the remote after NeedsHead became true. An older one would look as if somebody had rewound the target.
func (q *Queue) NeedsHead() bool { return q.needsHead }

// SetHead gives the target's head and its tasks file. head is empty if there is no such branch. The call is ignored
// during a push.
func (q *Queue) SetHead(now time.Time, head types.CommitID, file *spec.File) {
	if q.pushing != nil || head == q.base && file == q.baseFile && !q.needsHead {
		return
	}
	if head != q.base {
		clear(q.inBase)
	}
	q.base, q.baseFile, q.needsHead, q.cached = head, file, false, nil
	q.resolveDoubts(now)
}

// Head returns the target's head, as far as the queue knows it.
func (q *Queue) Head() types.CommitID { return q.base }

// Lookup asks which of some commits Base contains.
type Lookup struct {
	Base    types.CommitID
	Commits []types.CommitID
}

// NextLookup returns what must be known of the target's history before more is merged. That is whether it has the
// commits that were pushed without an answer, and whether it still has the landed changes that waiting ones contain.
func (q *Queue) NextLookup() (Lookup, bool) {
	commits := q.layout().lookups
	return Lookup{Base: q.base, Commits: commits}, len(commits) > 0
}

// Found answers a Lookup with those of its commits that its Base contains.
func (q *Queue) Found(now time.Time, lookup Lookup, contained []types.CommitID) {
	if lookup.Base != q.base || q.needsHead || q.pushing != nil {
		return
	}
	for _, commit := range lookup.Commits {
		q.inBase[commit] = slices.Contains(contained, commit)
	}
	q.cached = nil
	q.resolveDoubts(now)
}

// resolveDoubts ends the entries that an earlier push has landed, and lets go of those that it has not.
func (q *Queue) resolveDoubts(now time.Time) {
	if q.base != "" && len(q.unknownPushes()) > 0 {
		return
	}
	for _, e := range slices.Clone(q.waiting) {
		i := slices.IndexFunc(e.PushedAs, func(commit types.CommitID) bool { return q.inBase[commit] })
		if i >= 0 {
			q.refusals.took(e.ID)
			q.land(now, e, e.PushedAs[i], "")
		}
	}
	q.endDoubts(now)
}

// unknownPushes returns the commits of PushedAs that have not been looked up.
func (q *Queue) unknownPushes() (commits []types.CommitID) {
	for _, e := range q.waiting {
		for _, commit := range e.PushedAs {
			if _, known := q.inBase[commit]; !known {
				commits = append(commits, commit)
			}
		}
	}
	return commits
}

// endDoubts is called when it is known that no waiting entry has landed. It carries out the removals that had to wait.
func (q *Queue) endDoubts(now time.Time) {
	clear(q.inDoubt)
	q.cached = nil
	for _, e := range slices.Clone(q.waiting) {
		if e.Leaving != "" {
			q.drop(now, e, Removed, e.Leaving)
		}
	}
}

// Order asks for an entry's change to be put on top of Parent, which is Base or the commit of the step ahead.
type Order struct {
	Entry        Entry
	Base, Parent types.CommitID
	// InParent holds those of the entry's Commits that another change has brought to Parent, and InBase those that one
	// has brought to Base. If that change was squashed or rebased, git cannot tell, and would apply them again.
	InParent, InBase []types.CommitID
	// ForTrial is set if the commit is for a Trial. Base is then Parent.
	ForTrial bool
}

// OutcomeKind says what has come of an Order.
type OutcomeKind int

// The kinds of outcome.
const (
	// Merged means that the change has a commit on top of Parent.
	Merged OutcomeKind = iota
	// InTarget means that the change adds nothing to Base.
	InTarget
	// InLine means that it adds nothing to Parent, but something to Base.
	InLine
	// ConflictsWithLine means that it conflicts with Parent, but not with Base.
	ConflictsWithLine
	// Unmergeable means that it can be put neither on Parent nor on Base, as after a conflict with the target.
	Unmergeable
	// GitFailed means that nothing is known, so the order is worth repeating.
	GitFailed
)

// Outcome is the answer to an Order.
type Outcome struct {
	Kind OutcomeKind
	// Commit, File, Paths and Untouched are set for Merged, and are as in Step.
	Commit    types.CommitID
	File      *spec.File
	Paths     []string
	Untouched spec.TaskSet
	// Conflicts names the files of a conflict.
	Conflicts []string
	// Problem has the words for InTarget, Unmergeable and GitFailed. For Merged, it says why File is nil.
	Problem string
}

// merge is an order with its outcome.
type merge struct {
	order Order
	Outcome
}

// answers reports whether the outcome also holds for another order of the same entry. A commit does not depend on the
// base, so the steps behind those that land stay as they are.
func (m merge) answers(order Order) bool {
	return m.order.Parent == order.Parent && slices.Equal(m.order.InParent, order.InParent) && (m.Kind == Merged || m.order.Base == order.Base)
}

// NextOrder returns the first merge that the line still lacks.
func (q *Queue) NextOrder() (Order, bool) {
	if order := q.layout().order; order != nil {
		return *order, true
	}
	return Order{}, false
}

// Built answers an Order.
func (q *Queue) Built(now time.Time, order Order, outcome Outcome) {
	wanted := q.layout().order
	if wanted == nil || wanted.Entry.ID != order.Entry.ID || wanted.Base != order.Base || !(merge{order, outcome}).answers(*wanted) {
		return
	}
	if wanted.ForTrial {
		q.trials.merges[order.Parent], q.cached = outcome, nil
		return
	}
	e := q.find(order.Entry.ID)
	q.merges[e.ID], q.cached = merge{order, outcome}, nil
	switch outcome.Kind {
	case InTarget:
		q.land(now, e, q.base, outcome.Problem)
	case Unmergeable:
		e.Conflicts = outcome.Conflicts[:min(len(outcome.Conflicts), maxConflicts)]
		q.drop(now, e, Rejected, outcome.Problem)
	}
}

// RetryMerges repeats the orders whose outcome was GitFailed.
func (q *Queue) RetryMerges() {
	for id, m := range q.merges {
		if m.Kind == GitFailed {
			delete(q.merges, id)
			q.cached = nil
		}
	}
}

// list joins the first few of some names.
func list(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}
