package fleet

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// A poll says which tasks the worker has, and is answered with what differs from
// what it should have. So whatever was lost on its way, the next exchange repairs.

func reply(action workerproto.Action, reason string) *pb.PollResponse {
	return &pb.PollResponse{Action: string(action), Reason: reason}
}

// caller returns the remote machine that a call is from, or nil.
func (e *Executor) caller(id *pb.WorkerId) *machine {
	if m := e.machines[types.MachineID(id.GetName())]; m != nil && !m.Offline && m.Key == hashOf(id.Key) {
		return m
	}
	if m := e.guestFor(id.GetKey()); m != nil && m.guestOf.Guest.Runner == hashOf(id.Key) {
		return m
	}
	return nil
}

// Poll implements the workers' protocol.
func (e *Executor) Poll(ctx context.Context, r *pb.PollRequest) (*pb.PollResponse, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	m := e.caller(r.Worker)
	switch {
	case !e.serving():
		return nil, errClosed
	case m != nil && r.Leaving && (m.session == r.Session || m.session == ""):
		e.leave(m)
		return reply(workerproto.Terminate, ""), nil
	case m != nil && m.session == r.Session && r.Sequence <= m.sequence:
		return reply(workerproto.Sleep, ""), nil
	case m != nil && !m.isWithin(access.CallerOf(ctx).Pools):
		return reply(workerproto.Handshake, "its token is for other pools"), nil
	}
	if answer := e.turnAway(m, r); answer != nil {
		return answer, nil
	}
	// An earlier poll that is still held has been given up.
	m.wake()
	woken := make(chan struct{}, 1)
	m.sequence, m.polls = r.Sequence, woken
	e.hear(m)
	changed := m.takeState(r.State) || !m.connected
	held, strays := e.reconcile(m, r.State.GetTasks())
	if m.connected = true; changed && m.guestOf == nil {
		e.machinesChanged()
	}
	heartbeat := time.NewTimer(m.heartbeat())
	defer heartbeat.Stop()
	for over := false; ; {
		if answer := e.instruct(m, held, strays); over || answer.Action != string(workerproto.Sleep) {
			// A worker's silence counts from the end of a poll.
			e.hear(m)
			return answer, nil
		}
		e.mutex.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		case <-heartbeat.C:
			over = true
		}
		switch e.mutex.Lock(); {
		case !e.serving():
			return nil, errClosed
		case m.polls != woken:
			return reply(workerproto.Sleep, ""), nil
		case ctx.Err() != nil:
			m.connected = false
			e.hear(m)
			return nil, ctx.Err()
		}
		if answer := e.turnAway(m, r); answer != nil {
			return answer, nil
		}
	}
}

func (m *machine) isWithin(pools []types.Pool) bool {
	return len(pools) == 0 || !slices.ContainsFunc(m.Dimensions, func(d types.Dimension) bool {
		return d.Key() == "pool" && !slices.Contains(pools, types.Pool(d.Value()))
	})
}

// turnAway returns the answer to a poll that cannot be served, or nil.
func (e *Executor) turnAway(m *machine, r *pb.PollRequest) *pb.PollResponse {
	switch {
	case m != nil && m.guestOf != nil && m.Offline:
		return reply(workerproto.Terminate, "its task is over")
	// A session that has never polled may be a dead worker's, whose handshake came late.
	case m == nil || m.session == "" || m.session != r.Session && m.sequence == 0:
		return reply(workerproto.Handshake, "the service does not know this worker")
	case m.session != r.Session:
		return reply(workerproto.Terminate, "another worker has joined with a copy of this one's data folder")
	case r.ConfigVersion != e.configVersion:
		return reply(workerproto.Handshake, "the pools have changed")
	}
	return nil
}

func (e *Executor) leave(m *machine) {
	// Why a guest has to go, only its executor can tell.
	if m.guestOf != nil {
		return
	}
	e.Log.Info("a worker has left", "machine", m.ID, "tasks", len(m.tasks))
	if end := mishap(types.ReasonInterrupted, "its worker stopped before the task ended"); m.Quarantine == nil {
		e.remove(m, end)
	} else {
		e.takeOffline(m, end)
	}
}

// reconcile ends the tasks that a worker lacks, and will never get. It returns those that it has, and those of them that it should not.
func (e *Executor) reconcile(m *machine, tasks []*pb.HeldTask) (held map[types.TaskID]*pb.HeldTask, strays []string) {
	held = make(map[types.TaskID]*pb.HeldTask, len(tasks))
	for _, h := range tasks {
		if held[types.TaskID(h.Id)] = h; m.tasks[types.TaskID(h.Id)] == nil && !h.Stopping {
			strays = append(strays, h.Id)
		}
	}
	for id, t := range m.tasks {
		switch {
		case held[id] != nil:
		case t.Reached(lifecycle.Created):
			e.finish(t, mishap(types.ReasonMachineLost, "its worker no longer knows it"))
		case t.Stopping != "":
			e.finish(t, mishap(t.Stopping, ""))
		case t.request == nil:
			e.finish(t, interrupted)
		case m.draining || m.trouble != "" || m.guestOf == nil && len(m.Dimensions.Lacks(t.request.Dimensions)) > 0:
			e.finish(t, mishap(types.ReasonInterrupted, "its worker stopped taking such tasks before it had this one"))
		}
	}
	return held, strays
}

func (e *Executor) instruct(m *machine, held map[types.TaskID]*pb.HeldTask, strays []string) *pb.PollResponse {
	answer := &pb.PollResponse{Action: string(workerproto.Run), Stop: strays}
	for id, t := range m.tasks {
		h := held[id]
		if h == nil {
			assignment := workerproto.Assignment(t.request)
			if _, err := proto.Marshal(assignment); err != nil {
				end := mishap(types.ReasonSetupFailed, "a remote worker takes only UTF-8 in a task's command, variables and secrets")
				end.Permanent = true
				e.finish(t, end)
				continue
			}
			// It is stored first, so that the next service knows who may have it.
			t.sent = true
			e.announce(t)
			answer.Run = append(answer.Run, assignment)
		} else if t.Stopping != "" && !h.Stopping {
			answer.Stop = append(answer.Stop, string(id))
		}
		if first := max(0, h.GetCommands()); int(first) < len(t.Commands) {
			answer.Commands = append(answer.Commands, &pb.Commands{TaskId: string(id), First: first, Texts: t.Commands[first:]})
		}
	}
	switch {
	case len(answer.Run)+len(answer.Stop)+len(answer.Commands) > 0:
		return answer
	case len(m.tasks) == 0 && m.pending() != "":
		return reply(m.pending(), "the service asks for it")
	}
	return reply(workerproto.Sleep, "")
}
