package landing

import (
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/types"
)

// View is how one queue stands.
type View struct {
	mergequeue.Target
	Method mergequeue.Method
	// Jobs holds the required jobs that the configuration names.
	Jobs []types.JobName
	// Head is the target's head. It is empty if the repository has not been read, or has no such branch.
	Head types.CommitID
	// Pause is nil unless the queue is paused.
	Pause *types.Pause
	// Trouble says what holds up the whole queue, such as a remote that cannot be reached. It is usually empty.
	Trouble string
	// Waiting is in the order of landing.
	Waiting []Waiting
	// Ended holds up to mergequeue.MaxEnded entries, newest first.
	Ended []mergequeue.Entry
}

// Waiting is an entry that waits.
type Waiting struct {
	mergequeue.Position
	// WaitsFor says in a sentence what the entry waits for.
	WaitsFor string
}

// Views says how each queue stands.
func (qs *Queues) Views() (views []View) {
	for _, q := range qs.all {
		views = append(views, q.view())
	}
	return views
}

func (q *targetQueue) view() View {
	v := View{
		Target: q.settings.Target, Method: q.settings.Method, Jobs: q.settings.Jobs, Head: q.queue.Head(),
		Pause: q.queue.Pause(), Trouble: q.trouble(), Ended: q.queue.Ended(),
	}
	for _, position := range q.queue.Positions() {
		v.Waiting = append(v.Waiting, Waiting{Position: position, WaitsFor: position.Hold.Reason})
	}
	return v
}

func (q *targetQueue) trouble() string {
	for _, name := range event.QueueDuties() {
		if trouble := q.duties[name].trouble; trouble != "" && !q.queue.Empty() {
			return trouble
		}
	}
	return ""
}
