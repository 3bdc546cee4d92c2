// Package queue holds the tasks that wait for one of the fleet's machines, and decides which
// machine gets which. It is usually short, because the planner triggers a task only when it has
// seen room for it. Nothing here is stored: a queued task does not outlive the service.
//
// Everything here needs the fleet's lock.
package queue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/fleet/alarm"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

// MaxAvoidance is the longest that a retry waits for another machine than the one where it failed,
// unless the task last passed on another machine.
const MaxAvoidance = 5 * time.Minute

// Options configure a queue. A task has left the queue when Start or Fail is called for it.
type Options struct {
	Clock    *alarm.Clock
	Machines *machines.Set
	// Leads reports whether the service is sure that it leads. No task starts while it is not.
	Leads func() bool
	// Start gives a task to a machine, which must hold the task when Start returns.
	Start func(types.TaskID, *machines.Machine)
	// Fail ends a task that will get no machine.
	Fail func(types.TaskID, types.TaskResult)
}

// Queue is the waiting tasks.
type Queue struct {
	options Options
	// waiting is in order of arrival.
	waiting []*entry
	// recheck is set while a task could start, but for the service's doubt that it leads.
	recheck alarm.Alarm
	closed  bool
}

type entry struct {
	request *types.TaskRequest
	// removed is set once the task has left the queue.
	removed bool
	// expiry rings when the task has waited for as long as its request allows.
	expiry alarm.Alarm
	// avoidance is set while the task would rather wait than run where it has failed.
	avoidance alarm.Alarm
}

// New returns an empty queue.
func New(options Options) *Queue { return &Queue{options: options} }

// Close prevents the queue from starting any more tasks.
func (q *Queue) Close() {
	q.closed = true
	q.recheck.Stop()
}

// Add starts a task if a machine has room for it, fails it if no machine could ever run it,
// and otherwise lets it wait.
func (q *Queue) Add(request *types.TaskRequest) {
	e := &entry{request: request}
	q.waiting = append(q.waiting, e)
	if len(request.Failures) > 0 {
		q.options.Clock.Set(&e.avoidance, q.avoidanceOf(e), q.FillAll)
	}
	// The planner's choice comes first, since it leaves room for the other tasks of the same round.
	if m := q.options.Machines.Get(request.Machine); m != nil && !e.failedOn(m) {
		q.Fill(m)
	}
	if e.removed {
		return
	}
	fitting := q.fittingMachines(e)
	if len(fitting) == 0 {
		q.fail(e, types.ReasonNoResource, q.whyNothingFits(request))
		return
	}
	for _, m := range fitting {
		q.Fill(m)
		if e.removed {
			return
		}
	}
	if limit := request.Expiration; limit > 0 {
		q.options.Clock.Set(&e.expiry, limit, func() {
			q.fail(e, types.ReasonExpired, fmt.Sprint("no machine was free for ", limit))
		})
	}
}

// whyNothingFits explains why no machine could ever run a task.
func (q *Queue) whyNothingFits(request *types.TaskRequest) string {
	for m := range q.options.Machines.All() {
		if m.Matches(request) {
			return fmt.Sprintf("no worker can run it: %s %s", m.ID(), m.Inability(request))
		}
	}
	return fmt.Sprintf("no machine has %s, and the resources", request.Dimensions)
}

// avoidanceOf returns how long a retry waits for another machine. If the task last passed elsewhere, the machine
// where it failed may be unable to run it at all. A second failure there would blame a commit, so the wait is long.
func (q *Queue) avoidanceOf(e *entry) time.Duration {
	longest := cmp.Or(e.request.Expiration/2, MaxAvoidance)
	if m := q.options.Machines.Get(q.options.Machines.LastPassOf(e.request)); m != nil && !e.failedOn(m) {
		return longest
	}
	return min(longest, MaxAvoidance)
}

// fittingMachines returns the machines that could run a task, best first. Machines where it has
// failed come last. Machines with few dimensions come first, to spare the ones that other tasks need.
func (q *Queue) fittingMachines(e *entry) []*machines.Machine {
	var fitting []*machines.Machine
	for m := range q.options.Machines.All() {
		if m.Fits(e.request) {
			fitting = append(fitting, m)
		}
	}
	penalty := func(m *machines.Machine) int {
		if e.failedOn(m) {
			return 1
		}
		return 0
	}
	slices.SortFunc(fitting, func(a, b *machines.Machine) int {
		return cmp.Or(penalty(a)-penalty(b), len(a.Dimensions())-len(b.Dimensions()), cmp.Compare(a.ID(), b.ID()))
	})
	return fitting
}

// Remove takes a task out of the queue, if it is there, and starts the tasks that waited behind it.
func (q *Queue) Remove(id types.TaskID) {
	i := slices.IndexFunc(q.waiting, func(e *entry) bool { return e.request.ID == id })
	if i >= 0 {
		q.remove(q.waiting[i])
		q.FillAll()
	}
}

func (q *Queue) remove(e *entry) {
	q.waiting = slices.DeleteFunc(q.waiting, func(other *entry) bool { return other == e })
	e.removed = true
	e.expiry.Stop()
	e.avoidance.Stop()
}

func (q *Queue) fail(e *entry, reason types.Reason, detail string) {
	q.remove(e)
	q.options.Fail(e.request.ID, lifecycle.Mishap(reason, detail))
	q.FillAll()
}

// Fill gives a machine waiting tasks, in the order of their arrival. It stops at the first that
// suits the machine but has no room yet, so that small tasks cannot overtake a large one for ever.
func (q *Queue) Fill(m *machines.Machine) {
	for !q.closed && len(q.waiting) > 0 && m.IsFree() {
		i := slices.IndexFunc(q.waiting, func(e *entry) bool { return m.Fits(e.request) && !q.avoids(e, m) })
		if i < 0 || !m.HasRoomFor(q.waiting[i].request.Resources) {
			return
		}
		if !q.options.Leads() {
			q.options.Clock.Set(&q.recheck, time.Second, q.FillAll)
			return
		}
		next := q.waiting[i]
		q.remove(next)
		q.options.Start(next.request.ID, m)
	}
}

// FillAll calls Fill for every machine.
func (q *Queue) FillAll() {
	if len(q.waiting) == 0 {
		return
	}
	for m := range q.options.Machines.All() {
		q.Fill(m)
	}
}

// Review follows a change in the machines. A task that no longer fits any of them ends as
// interrupted, which hands it back to the planner at no cost.
func (q *Queue) Review() {
	for _, e := range slices.Clone(q.waiting) {
		fits := func(m *machines.Machine) bool { return m.Fits(e.request) }
		if !e.removed && !q.options.Machines.Any(fits) {
			q.fail(e, types.ReasonInterrupted, "the last machine that fits went before the task started")
		}
	}
	q.FillAll()
}

// Pending lists a pool's waiting tasks. It leaves out a retry that is avoiding a machine, since
// the planner would count the retry against that machine's room, and leave the machine idle.
func (q *Queue) Pending(pool types.Pool) []types.PendingTask {
	var pending []types.PendingTask
	for _, e := range q.waiting {
		isAvoided := func(failure types.Failure) bool {
			m := q.options.Machines.Get(failure.Machine)
			return m != nil && q.avoids(e, m)
		}
		r := e.request
		if r.Dimensions.Pool() == pool && !slices.ContainsFunc(r.Failures, isAvoided) {
			pending = append(pending, types.PendingTask{ID: r.ID, Dimensions: r.Dimensions, Resources: r.Resources})
		}
	}
	return pending
}

// avoids reports whether a task should wait rather than run on a machine. That is so if it has
// failed there, the machine has not passed that task since, and there is another machine to wait for.
func (q *Queue) avoids(e *entry, m *machines.Machine) bool {
	isSuspect := func(failure types.Failure) bool { return m.IsSuspectedOf(failure.Task) }
	if !e.avoidance.IsSet() || !slices.ContainsFunc(e.request.Failures, isSuspect) {
		return false
	}
	return q.options.Machines.Any(func(other *machines.Machine) bool { return !e.failedOn(other) && other.Fits(e.request) })
}

func (e *entry) failedOn(m *machines.Machine) bool {
	return slices.ContainsFunc(e.request.Failures, func(failure types.Failure) bool { return failure.Machine == m.ID() })
}
