package event

import (
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// QueueEvent is one of the events in this file, each of which is about one merge queue.
type QueueEvent interface {
	Event
	Queue() mergequeue.Target
}

// OfQueue names the queue that an event is about.
type OfQueue mergequeue.Target

// Queue returns the queue's target.
func (o OfQueue) Queue() mergequeue.Target { return mergequeue.Target(o) }

func (OfQueue) isEvent() {}

// QueueDuty is a kind of background work of a merge queue.
type QueueDuty string

// The duties of a merge queue.
const (
	FetchingTarget QueueDuty = "fetching the target"
	CheckingRefs   QueueDuty = "checking refs"
	Merging        QueueDuty = "merging"
	RetryingMerges QueueDuty = "retrying merges"
	LoadingLine    QueueDuty = "loading the line"
	Pushing        QueueDuty = "pushing"
)

// QueueDuties lists all duties.
func QueueDuties() []QueueDuty {
	return []QueueDuty{FetchingTarget, CheckingRefs, Merging, RetryingMerges, LoadingLine, Pushing}
}

// QueueRestEnded says that the wait before a duty's next piece of work has passed.
type QueueRestEnded struct {
	OfQueue
	Duty QueueDuty
}

// TargetFetched says that the repository has been polled, and that its snapshot has been published.
type TargetFetched struct {
	OfQueue
	Err error
}

// Objection says why an entry must leave its queue.
type Objection struct {
	Entry  mergequeue.EntryID
	Reason string
}

// RefsChecked names the entries whose refs have moved or are gone.
type RefsChecked struct {
	OfQueue
	Objections []Objection
	Err        error
}

// CommitsLookedUp answers a lookup.
type CommitsLookedUp struct {
	OfQueue
	Lookup    mergequeue.Lookup
	Contained []types.CommitID
	Err       error
}

// ChangeMerged answers an order.
type ChangeMerged struct {
	OfQueue
	Order   mergequeue.Order
	Outcome mergequeue.Outcome
}

// LineLoaded delivers the stored records that the planner needs along with a line.
type LineLoaded struct {
	OfQueue
	Line    mergequeue.Line
	Read    *persist.Read
	Records persist.Records
	// Err is an error of the store.
	Err error
}

// PushConfirmed says which of the changes of a push, if any, must not land after all.
type PushConfirmed struct {
	OfQueue
	Push       mergequeue.Push
	Objections []Objection
	// Err is set if some change could not be asked about.
	Err error
}

// PushEnded says what has come of a push.
type PushEnded struct {
	OfQueue
	Outcome mergequeue.PushOutcome
	// Words are the host's, for a refusal.
	Words string
	// Err says why the outcome is unsure.
	Err error
}
