// Package dispatch takes a task from its trigger to its end. It has the rules that involve both a
// task and its machine: what starting, stopping and ending a task mean on the embedded worker, on
// a remote one and on a guest. It owns the queue, and the tasks' runs on the embedded worker.
//
// Everything here needs the fleet's lock, apart from Dispatcher.Wait.
package dispatch

import (
	"context"
	"fmt"
	"sync"

	"github.com/scheduler/scheduler/internal/workers/fleet/alarm"
	"github.com/scheduler/scheduler/internal/workers/fleet/guests"
	"github.com/scheduler/scheduler/internal/workers/fleet/journal"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/fleet/queue"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasklog"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// Options configure a dispatcher.
type Options struct {
	// Lock is the fleet's. The dispatcher takes it when the embedded worker reports.
	Lock     sync.Locker
	Clock    *alarm.Clock
	Tasks    *tasks.Table
	Machines *machines.Set
	Guests   *guests.Registry
	Logs     tasklog.Dir
	// Embedded may be nil if no machine is the embedded worker's.
	Embedded *worker.Worker
	// Leads reports whether the service is sure that it leads.
	Leads func() bool
}

// Dispatcher starts, stops and ends tasks.
type Dispatcher struct {
	options Options
	queue   *queue.Queue
	// embeddedRuns holds the tasks that the embedded worker is running.
	embeddedRuns map[types.TaskID]embeddedRun
	// running counts the goroutines of those tasks.
	running sync.WaitGroup
	closed  bool
}

type embeddedRun struct {
	channel *worker.Channel
	cancel  context.CancelFunc
}

// New returns a dispatcher with an empty queue.
func New(options Options) *Dispatcher {
	d := &Dispatcher{options: options, embeddedRuns: map[types.TaskID]embeddedRun{}}
	d.queue = queue.New(queue.Options{
		Clock: options.Clock, Machines: options.Machines, Leads: options.Leads,
		Start: func(id types.TaskID, m *machines.Machine) { d.Start(options.Tasks.Get(id), m) },
		Fail:  func(id types.TaskID, result types.TaskResult) { d.Finish(options.Tasks.Get(id), result) },
	})
	return d
}

// Close stops the tasks that no remote worker has, and has later ones end at once.
func (d *Dispatcher) Close() {
	d.closed = true
	d.queue.Close()
	for t := range d.options.Tasks.All() {
		if !t.IsSent() {
			d.Stop(t, types.ReasonInterrupted)
		}
	}
}

// Wait returns once the embedded worker's tasks have ended. Call it after Close, without the lock.
func (d *Dispatcher) Wait() { d.running.Wait() }

// Restore resumes tracking a task that an earlier service had sent to a remote worker or a guest.
// The machines must have been restored before.
func (d *Dispatcher) Restore(id types.TaskID, record journal.Task) {
	if record.Guest.Key != "" {
		m := d.options.Guests.Restore(d.options.Tasks.Restore(id, record))
		m.Hold(id, record.Resources)
		d.options.Machines.HeardFrom(m)
		return
	}
	m := d.options.Machines.Get(record.Machine)
	if m == nil || m.IsOffline() || m.IsEmbedded() {
		d.options.Tasks.Abandon(id)
		return
	}
	d.options.Tasks.Restore(id, record)
	m.Hold(id, record.Resources)
}

// Enqueue makes a new task wait for one of the fleet's machines. It is a callback for tasks.Table.Begin.
func (d *Dispatcher) Enqueue(t *tasks.Task, logErr error) {
	if d.accept(t, logErr) {
		d.queue.Add(t.Request())
	}
}

// Invite is like Enqueue, but the task waits for a guest. It returns the guest's credential,
// or "" if the task has ended at once.
func (d *Dispatcher) Invite(t *tasks.Task, logErr error) (credential string) {
	if !d.accept(t, logErr) {
		return ""
	}
	return d.options.Guests.Invite(t, func(result types.TaskResult) { d.Finish(t, result) })
}

// accept marks a new task as queued, or else ends it and returns false.
func (d *Dispatcher) accept(t *tasks.Task, logErr error) bool {
	switch {
	case logErr != nil:
		d.Finish(t, lifecycle.Mishap(types.ReasonMachineFailed, "create the log: "+logErr.Error()))
	case d.closed:
		d.Finish(t, lifecycle.Interrupted())
	default:
		t.MarkQueued()
	}
	return !t.HasEnded()
}

// Pending lists a pool's tasks that wait for one of the fleet's machines.
func (d *Dispatcher) Pending(pool types.Pool) []types.PendingTask { return d.queue.Pending(pool) }

// MachinesChanged starts the waiting tasks that have a machine, and ends the tasks that no machine can run.
func (d *Dispatcher) MachinesChanged() { d.queue.Review() }

// Start gives a task to a machine. A remote worker or a guest gets it in the answer to its poll.
func (d *Dispatcher) Start(t *tasks.Task, m *machines.Machine) {
	m.Hold(t.ID(), t.Request().Resources)
	d.options.Tasks.MarkMatched(t, m.ID())
	if m.IsEmbedded() {
		d.runEmbedded(t)
	} else {
		m.Session().Wake()
	}
}

func (d *Dispatcher) runEmbedded(t *tasks.Task) {
	ctx, cancel := context.WithCancel(context.Background())
	var channel *worker.Channel
	channel = worker.NewChannel(func() {
		progress := channel.Progress()
		d.options.Lock.Lock()
		defer d.options.Lock.Unlock()
		d.options.Tasks.Advance(t, progress)
	})
	channel.Deliver(0, t.Current().Commands...)
	d.embeddedRuns[t.ID()] = embeddedRun{channel: channel, cancel: cancel}
	d.running.Go(func() {
		defer cancel()
		result := d.options.Embedded.Run(ctx, t.Request(), d.options.Logs.Path(t.ID()), channel)
		d.options.Lock.Lock()
		defer d.options.Lock.Unlock()
		delete(d.embeddedRuns, t.ID())
		if result.Reason == types.ReasonCanceled && t.Current().Stopping == types.ReasonInterrupted {
			result = lifecycle.Interrupted()
		}
		d.Finish(t, result)
	})
}

// machineOf returns the machine that holds a task, or nil.
func (d *Dispatcher) machineOf(t *tasks.Task) *machines.Machine {
	if t.IsForGuest() {
		return d.options.Guests.MachineOf(t)
	}
	// The task's machine may have been removed, and another may have taken its name.
	if m := d.options.Machines.Get(t.Current().Machine); m != nil && m.Holds(t.ID()) {
		return m
	}
	return nil
}

func (d *Dispatcher) wakeWorkerOf(t *tasks.Task) {
	if m := d.machineOf(t); m != nil {
		m.Session().Wake()
	}
}

// Send gives an unfinished task a client's command, and returns the command's number.
func (d *Dispatcher) Send(id types.TaskID, command string) (int, error) {
	t := d.options.Tasks.Get(id)
	if t == nil || t.HasEnded() {
		d.options.Tasks.AwaitWrites(id)
		return 0, fmt.Errorf("%w: task %s has ended", machines.ErrNotNow, id)
	}
	if len(t.Current().Commands) == lifecycle.MaxCommands {
		return 0, fmt.Errorf("%w: the task has had %d commands, which is the limit", machines.ErrNotNow, lifecycle.MaxCommands)
	}
	return d.options.Tasks.AddCommand(t, command, func() {
		if run, isEmbedded := d.embeddedRuns[id]; isEmbedded {
			run.channel.Deliver(0, t.Published().Commands...)
		} else {
			d.wakeWorkerOf(t)
		}
	}), nil
}

// Stop ends a task that no worker has begun. Otherwise it asks the worker to stop the task,
// which ends when the worker reports.
func (d *Dispatcher) Stop(t *tasks.Task, reason types.Reason) {
	if t.HasEnded() || t.Current().Stopping != "" {
		d.options.Tasks.AwaitWrites(t.ID())
		return
	}
	d.options.Tasks.MarkStopping(t, reason, func() {
		run, isEmbedded := d.embeddedRuns[t.ID()]
		switch {
		case isEmbedded:
			run.cancel()
		case t.IsSent():
			d.wakeWorkerOf(t)
		case reason == types.ReasonInterrupted:
			d.Finish(t, lifecycle.Interrupted())
		default:
			d.Finish(t, lifecycle.Mishap(reason, ""))
		}
	})
}

// MachineGone ends the tasks of a machine whose worker is lost or has left. A task that the worker
// may have received ends with the given result. The others have certainly not run, and are only
// interrupted.
func (d *Dispatcher) MachineGone(m *machines.Machine, result types.TaskResult) {
	for _, id := range m.Tasks() {
		t := d.options.Tasks.Get(id)
		switch {
		case t.HasEnded():
		case t.IsSent() || m.IsGuest():
			d.end(t, result, true)
		default:
			d.Finish(t, lifecycle.Mishap(types.ReasonInterrupted, "its worker went before it had the task"))
		}
	}
}

// Finish ends a task with a result, unless it has ended.
func (d *Dispatcher) Finish(t *tasks.Task, result types.TaskResult) {
	d.end(t, result, result.Reason == types.ReasonMachineLost)
}

// end takes a task out of the queue at once, but leaves it on its machine until the result is
// stored. So the planner never sees the room that a task has freed before it can read the result,
// and a guest is not dismissed while a crash could still lose its report.
func (d *Dispatcher) end(t *tasks.Task, result types.TaskResult, lost bool) {
	wasWaiting := t.Current().Status == types.TaskPending
	d.options.Tasks.End(t, result, lost, func() { d.release(t) })
	if wasWaiting {
		d.queue.Remove(t.ID())
	}
}

// release frees the machine of a task whose result is stored, and gives it more work.
func (d *Dispatcher) release(t *tasks.Task) {
	if t.IsForGuest() {
		d.options.Guests.Dismiss(t)
		return
	}
	m := d.machineOf(t)
	if m == nil {
		return
	}
	m.Release(t.ID())
	cleared := d.options.Machines.Judge(m, t.ID(), t.Request(), t.Current().TaskResult)
	if cleared {
		// The retries that avoided the machine no longer do.
		d.queue.FillAll()
	}
	d.queue.Fill(m)
	if m.IsIdle() && m.PendingAction() != "" {
		m.Session().Wake()
	}
}
