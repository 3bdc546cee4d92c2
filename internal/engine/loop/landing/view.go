package landing

import (
	"cmp"
	"fmt"
	"strings"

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
	// Wait is what the planner says of the entry's step. It is zero unless the entry is being tested, or has been.
	Wait mergequeue.Wait
	// WaitsFor says in one sentence, without a capital or a full stop, what matters most of all that it waits for.
	WaitsFor string
	// Cause says the same in a word.
	Cause Cause
}

// Cause is what an entry waits for: a mergequeue.HoldKind, a mergequeue.WaitKind, or one of the constants below.
type Cause string

// These causes lie with the whole queue.
const (
	causePaused  Cause = "paused"
	causeTrouble Cause = "remote"
)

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
	// While the line is being rebuilt, the planner speaks of the old one, which holds for the commits that have stayed.
	waits := map[types.CommitID]mergequeue.Wait{}
	for i, wait := range q.Planner.Waits(v.Target) {
		waits[q.given.Steps[i].Commit] = wait
	}
	for _, position := range q.queue.Positions() {
		w := Waiting{Position: position, Wait: waits[position.Commit]}
		w.Cause, w.WaitsFor = v.describe(w)
		v.Waiting = append(v.Waiting, w)
	}
	return v
}

func (v View) describe(w Waiting) (Cause, string) {
	hasPassed := w.Wait.Kind == mergequeue.WaitPassed
	switch {
	case hasPassed && v.Pause != nil && w.Hold.Kind != mergequeue.HoldPushing:
		return causePaused, strings.TrimSuffix(fmt.Sprintf("it has passed, and %s has paused the queue: %s", v.Pause.By, v.Pause.Reason), ": ")
	case v.Trouble != "" && (hasPassed || w.Hold.Kind == mergequeue.HoldPushing || w.Hold.Kind == mergequeue.HoldMerging):
		return causeTrouble, "the queue is held up, and keeps trying: " + v.Trouble
	}
	cause := cmp.Or(Cause(w.Hold.Kind), Cause(w.Wait.Kind), Cause(mergequeue.WaitTesting))
	return cause, cmp.Or(w.Hold.Reason, w.Wait.Reason, "its tests are about to begin")
}

func (q *targetQueue) trouble() string {
	for _, name := range event.QueueDuties() {
		if trouble := q.duties[name].trouble; trouble != "" && !q.queue.Empty() {
			return trouble
		}
	}
	return ""
}
