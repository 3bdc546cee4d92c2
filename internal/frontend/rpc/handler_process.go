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
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// processOf returns a task once the fleet has it. It waits for one that is on its way there until waiting ends, and then returns nil.
func (a *API) processOf(ctx, waiting context.Context, id string) (*types.Task, error) {
	for {
		t, err := a.findTask(ctx, id)
		if err != nil {
			return nil, err
		} else if _, err := a.Fleet.FindTask(ctx, t.Pool, t.ID); !errors.Is(err, types.ErrUnknownTask) {
			return t, err
		}
		if p := a.pool(t.Pool); t.Status.Done() || p == nil || !p.OwnRunner {
			return nil, errorf(connect.CodeFailedPrecondition, "task %s has no process on the service's own workers", t.ID)
		} else if !retry.Sleep(waiting, localPause) {
			return nil, nil
		}
	}
}

// WatchTask implements the API.
func (a *API) WatchTask(ctx context.Context, r *pb.WatchTaskRequest) (*pb.WatchTaskResponse, error) {
	waiting, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	if r.AfterVersion == nil {
		cancel()
	}
	t, err := a.processOf(ctx, waiting, r.TaskId)
	if t == nil {
		return &pb.WatchTaskResponse{}, err
	}
	narrow := func(s fleet.Status) fleet.Status {
		if r.Key != "" {
			s.Values = slices.DeleteFunc(slices.Clone(s.Values), func(v lifecycle.Value) bool { return v.Key != r.Key })
			s.Version = s.Values.Version()
		}
		return s
	}
	status, err := a.Fleet.AwaitStatus(waiting, t.ID, func(s fleet.Status) bool { return narrow(s).Version > r.GetAfterVersion() })
	status = narrow(status)
	answer := &pb.WatchTaskResponse{Version: status.Version, Ending: string(status.Ending), Values: workerproto.Values(status.Values), Commands: status.Commands}
	for _, transition := range status.Transitions {
		answer.Transitions = append(answer.Transitions, &pb.Transition{Phase: string(transition.Phase), Time: timestamp(transition.Time)})
	}
	return answer, err
}

// SendCommand implements the API.
func (a *API) SendCommand(ctx context.Context, r *pb.SendCommandRequest) (*pb.SendCommandResponse, error) {
	if err := checkText("a command", r.Text, lifecycle.LongestText); err != nil {
		return nil, err
	} else if strings.TrimSpace(r.Text) == "" {
		return nil, invalid("the command is empty")
	}
	t, err := a.processOf(ctx, ctx, r.TaskId)
	if t == nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	number, err := a.Fleet.Send(t.ID, r.Text)
	if err != nil {
		return nil, err
	}
	return &pb.SendCommandResponse{Number: int32(number)}, a.Requests.Note(ctx, access.CallerOf(ctx).Actor, types.ActionSend, fmt.Sprintf("to %s (%s): %s", t.Name, t.ID, r.Text))
}
