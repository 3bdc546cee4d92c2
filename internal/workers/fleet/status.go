package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

// Status is a task's process, and what has passed between it and its clients.
type Status struct {
	// Version rises with every change to the rest.
	Version int64
	lifecycle.Process
	Values   lifecycle.Values
	Commands []string
}

// version follows from the record, and so means the same after a restart.
func (r *record) version() int64 {
	return int64(len(r.Transitions)+len(r.Commands)) + r.Values.Version()
}

// AwaitStatus returns a task's status once that is wanted, the task has exited, or ctx has ended.
func (e *Executor) AwaitStatus(ctx context.Context, id types.TaskID, wanted func(Status) bool) (Status, error) {
	for {
		e.mutex.Lock()
		r, err := e.find(id)
		var changed chan struct{}
		if t := e.tasks[id]; t != nil {
			changed = t.changed
		}
		e.mutex.Unlock()
		status := Status{r.version(), r.Process, r.Values, r.Commands}
		if err != nil || r.Status.Done() || wanted(status) {
			return status, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return status, nil
		}
	}
}

// Send gives an unfinished task a command, and returns its number.
func (e *Executor) Send(id types.TaskID, command string) (int, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	t := e.tasks[id]
	switch {
	case t == nil || t.Status.Done():
		return 0, fmt.Errorf("%w: task %s has ended", ErrNotNow, id)
	case len(t.Commands) == lifecycle.MaxCommands:
		return 0, fmt.Errorf("%w: the task has had %d commands, which is the limit", ErrNotNow, lifecycle.MaxCommands)
	}
	t.Commands = append(slices.Clip(t.Commands), command)
	if e.announce(t); t.channel != nil {
		t.channel.Deliver(0, t.Commands...)
	} else if t.machine != nil {
		t.machine.wake()
	}
	return len(t.Commands), nil
}
