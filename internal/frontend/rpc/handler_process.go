package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// processHandler watches the process of an attempt on the service's own workers, and sends commands to it.
type processHandler struct {
	records  *records
	requests *loop.Requests
	fleet    *fleet.Executor
	pools    poolConfigs
}

// awaitInFleet returns an attempt once the fleet knows it. An attempt is stored before it is handed to the fleet, so
// there may be a wait. If waitCtx ends first, both results are nil.
func (h *processHandler) awaitInFleet(ctx, waitCtx context.Context, taskID string) (*types.Task, error) {
	for {
		t, err := h.records.task(ctx, taskID)
		if err != nil {
			return nil, err
		}
		_, err = h.fleet.FindTask(ctx, t.Pool, t.ID)
		if !errors.Is(err, types.ErrUnknownTask) {
			return t, err
		}
		pool := h.pools.named(t.Pool)
		if t.Status.Done() || pool == nil || !pool.OwnRunner {
			return nil, errorf(connect.CodeFailedPrecondition, "task %s has no process on the service's own workers", t.ID)
		}
		if !retry.Sleep(waitCtx, localPollInterval) {
			return nil, nil
		}
	}
}

func (h *processHandler) WatchTask(ctx context.Context, r *pb.WatchTaskRequest) (*pb.WatchTaskResponse, error) {
	waitCtx, stopWaiting := context.WithTimeout(ctx, heartbeat)
	defer stopWaiting()
	if r.AfterVersion == nil {
		stopWaiting()
	}
	t, err := h.awaitInFleet(ctx, waitCtx, r.TaskId)
	if t == nil {
		return &pb.WatchTaskResponse{}, err
	}
	filterByKey := func(s fleet.Status) fleet.Status {
		if r.Key != "" {
			s.Values = slices.DeleteFunc(slices.Clone(s.Values), func(v lifecycle.Value) bool { return v.Key != r.Key })
			s.Version = s.Values.Version()
		}
		return s
	}
	status, err := h.fleet.AwaitStatus(waitCtx, t.ID, func(s fleet.Status) bool { return filterByKey(s).Version > r.GetAfterVersion() })
	status = filterByKey(status)
	response := &pb.WatchTaskResponse{Version: status.Version, Ending: string(status.Ending), Values: workerproto.Values(status.Values), Commands: status.Commands}
	for _, transition := range status.Transitions {
		response.Transitions = append(response.Transitions, &pb.Transition{Phase: string(transition.Phase), Time: timestamp(transition.Time)})
	}
	return response, err
}

func (h *processHandler) SendCommand(ctx context.Context, r *pb.SendCommandRequest) (*pb.SendCommandResponse, error) {
	if err := checkText("a command", r.Text, lifecycle.MaxTextBytes); err != nil {
		return nil, err
	}
	if strings.TrimSpace(r.Text) == "" {
		return nil, invalid("the command is empty")
	}
	t, err := h.awaitInFleet(ctx, ctx, r.TaskId)
	if t == nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	number, err := h.fleet.Send(t.ID, r.Text)
	if err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("to %s (%s): %s", t.Name, t.ID, r.Text)
	return &pb.SendCommandResponse{Number: int32(number)}, h.requests.Note(ctx, access.CallerOf(ctx).Actor, types.ActionSend, subject)
}
