package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// A task's folder is made before it can run, and deleted once the service has its end. It holds these.
const logFile, endFile = "log", "end"

type task struct {
	id       types.TaskID
	accepted time.Time
	channel  *worker.Channel
	// news is told when the channel has some.
	news   chan struct{}
	cancel context.CancelCauseFunc
	// wanted ends when the service has no more use for the task's outputs.
	wanted context.Context
	unwant context.CancelFunc
	// stopping is under the agent's mutex.
	stopping bool

	// ended is closed once its processes are gone. The rest is then set: either end, or the worker's own failure.
	ended   chan struct{}
	end     end
	failure error
}

// end is what the file holds. The JSON names here are part of the stored format.
type end struct {
	Result   types.TaskResult `json:"result"`
	Progress worker.Progress  `json:"progress"`
}

// add needs the agent's mutex.
func (a *Agent) add(carrying context.Context, id types.TaskID, accepted time.Time) *task {
	t := &task{id: id, accepted: accepted, news: make(chan struct{}, 1), ended: make(chan struct{}), cancel: func(error) {}}
	t.channel = worker.NewChannel(func() { signal(t.news) })
	t.wanted, t.unwant = context.WithCancel(carrying)
	a.tasks[id] = t
	return t
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// stop needs the agent's mutex. A cause of nil is the service's wish.
func (t *task) stop(cause error) {
	t.stopping = true
	if t.cancel(cause); cause == nil {
		t.unwant()
	}
}

func (a *Agent) fileOf(t *task, name string) string { return a.path("tasks", string(t.id), name) }

// accept needs the agent's mutex.
func (a *Agent) accept(carrying context.Context, assignment *pb.Assignment) {
	t := a.add(carrying, types.TaskID(assignment.Id), time.Now())
	var running context.Context
	running, t.cancel = context.WithCancelCause(carrying)
	a.carrying.Go(func() {
		defer close(t.ended)
		request, err := workerproto.Request(assignment)
		if err == nil {
			err = os.Mkdir(a.fileOf(t, ""), 0o700)
		}
		if t.failure = err; err == nil {
			a.run(running, t, request)
		}
	})
	a.carrying.Go(func() { a.carry(carrying, t) })
}

func (a *Agent) run(ctx context.Context, t *task, request *types.TaskRequest) {
	log := a.Log.With("task", request.Name, "task_id", t.id)
	log.Info("task started")
	result := a.worker.Run(ctx, request, a.fileOf(t, logFile), t.channel)
	if result.Reason == types.ReasonCanceled && errors.Is(context.Cause(ctx), errHandedBack) {
		result.Reason, result.Detail = types.ReasonInterrupted, errHandedBack.Error()
	}
	result.Finished = time.Now()
	t.end = end{result, t.channel.Progress()}
	log.Info("task finished", "status", result.Status, "reason", result.Reason, "exit_code", result.ExitCode)
	data, err := json.Marshal(t.end)
	if err := cmp.Or(err, os.WriteFile(a.fileOf(t, endFile), data, 0o600)); err != nil {
		log.Warn("cannot store a task's end; a restart before the service has it would cost a repeat", "error", err)
	}
}

// recoverTasks takes up those that an earlier worker did not see to the service.
func (a *Agent) recoverTasks(carrying context.Context) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	entries, _ := os.ReadDir(a.path("tasks")) // the service then finds them lost
	for _, entry := range entries {
		t := a.add(carrying, types.TaskID(entry.Name()), time.Unix(0, 0))
		data, _ := os.ReadFile(a.fileOf(t, endFile)) // without it, the task has no end
		if json.Unmarshal(data, &t.end) != nil || !t.end.Result.Status.Done() {
			t.end = end{Result: types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonMachineLost, Detail: "its worker died, and has started again"}}
		}
		close(t.ended)
		a.carrying.Go(func() { a.carry(carrying, t) })
	}
}

// carry sees a task to the service, and then forgets it. If ctx ends first, it stays on disk.
func (a *Agent) carry(ctx context.Context, t *task) {
	err := a.deliver(ctx, t)
	a.mutex.Lock()
	t.stop(nil)
	a.mutex.Unlock()
	if <-t.ended; err != nil && ctx.Err() == nil && !a.isDismissed(err) {
		err = a.reportError(ctx, t.id, fmt.Errorf("the worker cannot keep the task: %w", err))
	}
	if err != nil && ctx.Err() != nil {
		a.Log.Warn("the service does not have a task's end; it stays on disk for the worker's next start", "task_id", t.id)
		return
	}
	_ = os.RemoveAll(a.fileOf(t, "")) // else the next start tells of it again, which is harmless
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if delete(a.tasks, t.id); a.draining && len(a.tasks) == 0 {
		a.endPoll()
	}
	signal(a.untrimmed)
}

// reportError takes an empty ID for a failure that is no task's.
func (a *Agent) reportError(ctx context.Context, id types.TaskID, failure error) error {
	a.Log.Error("the worker has failed", "task_id", id, "error", failure)
	_, err := persist(ctx, a.link, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.ReportErrorResponse, error) {
		return calls.ReportError(ctx, &pb.ReportErrorRequest{Worker: a.id, TaskId: string(id), Message: workerproto.Text(failure.Error())})
	})
	return err
}
