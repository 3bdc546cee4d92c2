package mergequeue

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// These are the limits of one target's queue.
const (
	// MaxWaiting is how many entries can wait.
	MaxWaiting = 1000
	// MaxSteps is how many of them are merged and tested at a time. The others move up as those end.
	MaxSteps = 100
	// MaxEnded is how many of the latest ended entries a Queue remembers.
	MaxEnded = 200
	// MaxCommits is the greatest length of Entry.Commits.
	MaxCommits = 1000
)

// ErrFull means that MaxWaiting entries are waiting.
var ErrFull = errors.New("the queue is full")

// Queue holds the entries of one target. It does nothing by itself. Its driver adds and removes entries, and after
// each change goes through these stages:
//
//  1. While NeedsHead, it reads the target from the remote. It calls SetHead then, and whenever the target moves.
//  2. While NextLookup or NextOrder has work for git, it does that, and answers with Found or Built.
//  3. Once Line is complete, it gives that to the planner, and the planner's verdict to Decide.
//  4. If Decide proposes a push, it calls BeginPush, stores TakeChanges, pushes, and calls EndPush.
//
// Entries may be added and removed between any two calls. An answer that has become outdated meanwhile is ignored.
type Queue struct {
	target Target
	jobs   []types.JobName
	// waiting is in the order of priority, and then of arrival. ended has the oldest first.
	waiting, ended []*Entry
	pause          *types.Pause

	// base is the target's head. It is empty if that is not known yet, or if there is no such branch.
	base     types.CommitID
	baseFile *spec.File
	// inBase says, for each commit that has been looked up since base was set, whether base contains it.
	inBase map[types.CommitID]bool
	// merges holds what git last made of each entry.
	merges map[EntryID]merge
	trials trials
	// cached is the layout that follows from all other fields. Whatever changes those sets it to nil.
	cached *layout

	// pushing is the push that is under way, or nil.
	pushing *Push
	// needsHead is set from the end of a push until the target has been read again.
	needsHead bool
	// inDoubt holds the entries that may have landed without our knowing. They cannot end in any other way.
	inDoubt  map[EntryID]bool
	refusals refusals

	// changed holds the entries that have changed since the last TakeChanges.
	changed []*Entry
}

// New returns the queue of a target, which goes on with the stored entries. jobs is as in Line.
func New(target Target, jobs []types.JobName, stored []Entry) *Queue {
	q := &Queue{
		target: target, jobs: jobs, inBase: map[types.CommitID]bool{}, merges: map[EntryID]merge{},
		inDoubt: map[EntryID]bool{}, refusals: refusals{of: map[EntryID]*refusal{}},
	}
	for _, e := range stored {
		if e.State != Waiting {
			q.ended = append(q.ended, &e)
			continue
		}
		q.waiting = append(q.waiting, &e)
		if len(e.PushedAs) > 0 {
			q.inDoubt[e.ID], q.needsHead = true, true
		}
	}
	slices.SortStableFunc(q.ended, func(a, b *Entry) int { return cmp.Or(a.Ended.Compare(b.Ended), cmp.Compare(a.Arrival, b.Arrival)) })
	slices.SortFunc(q.waiting, compareEntries)
	return q
}

func compareEntries(a, b *Entry) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Arrival, b.Arrival))
}

// Target returns the branch that the queue lands on.
func (q *Queue) Target() Target { return q.target }

// Add queues a change, and returns its entry. The caller sets the ID and what describes the change.
//
// If the same commit of the same ref is waiting already, that entry is returned, and takes the higher of the two
// priorities. Another commit of that ref leaves the queue.
func (q *Queue) Add(now time.Time, e Entry) (Entry, error) {
	// Two reverts of one commit differ only in their dates and their parents.
	isSame := func(old *Entry) bool {
		return old.Ref == e.Ref && (old.Head == e.Head || old.Revert != nil && e.Revert != nil)
	}
	if i := slices.IndexFunc(q.waiting, isSame); i >= 0 {
		return q.renew(q.waiting[i], e), nil
	}
	for _, old := range slices.Clone(q.waiting) {
		if old.Ref == e.Ref {
			q.Remove(now, old.ID, MovedReason(old.Ref, e.Head))
		}
	}
	if len(q.waiting) >= MaxWaiting {
		return Entry{}, ErrFull
	}
	e.Target, e.State, e.Enqueued, e.Arrival = q.target, Waiting, now, 1
	e.Commits = e.Commits[:min(len(e.Commits), MaxCommits)]
	for _, other := range q.waiting {
		e.Arrival = max(e.Arrival, other.Arrival+1)
	}
	q.waiting = append(q.waiting, &e)
	slices.SortFunc(q.waiting, compareEntries)
	q.touch(&e)
	return e, nil
}

// renew applies a repeated request to the entry that it has already made.
func (q *Queue) renew(e *Entry, again Entry) Entry {
	if again.Priority > e.Priority || again.Untrusted && !e.Untrusted || e.Leaving != "" {
		e.Priority, e.Untrusted, e.Leaving = max(e.Priority, again.Priority), e.Untrusted || again.Untrusted, ""
		slices.SortFunc(q.waiting, compareEntries)
		q.touch(e)
	}
	return *e
}

// MovedReason says why an entry leaves whose ref points to another commit, or to none.
func MovedReason(ref types.Ref, to types.CommitID) string {
	if to == "" {
		return fmt.Sprintf("%s was deleted after it was queued", ShortRef(ref))
	}
	return fmt.Sprintf("%s moved to %s after it was queued", ShortRef(ref), to.Short())
}

// ShortRef returns the name that people use for a ref.
func ShortRef(ref types.Ref) string { return strings.TrimPrefix(string(ref), "refs/heads/") }

// Remove takes a waiting entry out, together with the changes that contain it. An entry that is being pushed may land
// whatever we do, so it gets Leaving set, and waits until the outcome is known.
func (q *Queue) Remove(now time.Time, id EntryID, reason string) {
	switch e := q.find(id); {
	case e == nil:
	case !q.inDoubt[id]:
		q.drop(now, e, Removed, reason)
	case e.Leaving == "":
		e.Leaving = reason
		q.touch(e)
	}
}

// drop ends an entry that has not landed. The changes that contain it would land it all the same, so they end too.
func (q *Queue) drop(now time.Time, e *Entry, state State, reason string) {
	q.end(now, e, state, reason)
	for _, outer := range slices.Clone(q.waiting) {
		if outer.State != Waiting || outer.Ref == e.Ref || !slices.Contains(outer.Commits, e.Head) {
			continue
		}
		reason := fmt.Sprintf("it contains %s, which was %s", ShortRef(e.Ref), state)
		if q.inDoubt[outer.ID] {
			q.Remove(now, outer.ID, reason)
		} else {
			q.drop(now, outer, state, reason)
		}
	}
}

// land ends an entry that the target has, and the entries that it contains.
func (q *Queue) land(now time.Time, e *Entry, as types.CommitID, reason string) {
	e.LandedAs, q.inBase[as] = as, true
	q.end(now, e, Landed, reason)
	for _, inner := range slices.Clone(q.waiting) {
		if inner.State == Waiting && slices.Contains(e.Commits, inner.Head) {
			q.land(now, inner, as, "it landed as a part of "+ShortRef(e.Ref))
		}
	}
}

func (q *Queue) end(now time.Time, e *Entry, state State, reason string) {
	e.State, e.Ended, e.Reason, e.Leaving, e.PushedAs = state, now, reason, "", nil
	if state != Landed {
		e.Commits = nil
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(other *Entry) bool { return other == e })
	q.ended = append(q.ended[max(0, len(q.ended)+1-MaxEnded):], e)
	delete(q.merges, e.ID)
	delete(q.inDoubt, e.ID)
	delete(q.refusals.of, e.ID)
	q.touch(e)
}

func (q *Queue) touch(e *Entry) {
	q.cached = nil
	if !slices.Contains(q.changed, e) {
		q.changed = append(q.changed, e)
	}
}

// TakeChanges returns the entries that must be stored, because they are new or have changed since the last call.
func (q *Queue) TakeChanges() []Entry {
	changed := copies(q.changed)
	q.changed = nil
	return changed
}

// find returns a waiting entry, or nil.
func (q *Queue) find(id EntryID) *Entry {
	if i := slices.IndexFunc(q.waiting, func(e *Entry) bool { return e.ID == id }); i >= 0 {
		return q.waiting[i]
	}
	return nil
}

// Entry returns an entry that waits, or is among the latest that have ended.
func (q *Queue) Entry(id EntryID) (Entry, bool) {
	for _, e := range slices.Concat(q.waiting, q.ended) {
		if e.ID == id {
			return *e, true
		}
	}
	return Entry{}, false
}

// Empty reports whether no entry waits.
func (q *Queue) Empty() bool { return len(q.waiting) == 0 }

// Waiting returns the waiting entries, in the order of priority and then of arrival.
func (q *Queue) Waiting() []Entry { return copies(q.waiting) }

// Ended returns the latest entries that have ended, newest first.
func (q *Queue) Ended() []Entry {
	ended := copies(q.ended)
	slices.Reverse(ended)
	return ended
}

// copies may share the entries' slices, because those are replaced and never changed.
func copies(entries []*Entry) (all []Entry) {
	for _, e := range entries {
		all = append(all, *e)
	}
	return all
}

// SetPause pauses the queue, or resumes it if pause is nil. A paused queue takes, tests and rejects changes, but
// pushes none.
func (q *Queue) SetPause(pause *types.Pause) { q.pause = pause }

// Pause returns the queue's pause, or nil.
func (q *Queue) Pause() *types.Pause { return q.pause }
