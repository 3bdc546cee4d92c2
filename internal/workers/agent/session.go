package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// lastWords is how long a worker that exits tries to tell the service, once its processes are gone.
const lastWords = 5 * time.Second

// Run works until it has drained, the service ends it, or ctx does, which hands the
// tasks back. It reports whether the program is then to be started anew.
func (a *Agent) Run(ctx context.Context) (restart bool, err error) {
	// Tasks outlive ctx, for as long as it takes to stop them and say so.
	carrying, abandon := context.WithCancel(context.WithoutCancel(ctx))
	var housekeeping sync.WaitGroup
	defer housekeeping.Wait()
	defer abandon()
	a.checkDisk(ctx)
	a.recoverTasks(carrying)
	housekeeping.Go(func() { a.keepHouse(carrying) })
	restart, err = a.converse(ctx, carrying)
	a.handBack()
	timer := time.AfterFunc(lastWords, abandon)
	defer timer.Stop()
	if a.welcome == nil {
		abandon()
	}
	if a.carrying.Wait(); !restart {
		_, _ = attempt(carrying, a.link, a.poll(true)) // else the service finds out by the silence
	}
	return restart, err
}

func (a *Agent) converse(ctx, carrying context.Context) (restart bool, _ error) {
	for mustShake := true; ; {
		polling, done := a.nextPoll(ctx)
		if done {
			return false, nil
		}
		var answer *pb.PollResponse
		var err error
		if mustShake {
			err = a.shakeHands(polling)
		} else {
			answer, err = call(polling, a.link, a.poll(false))
		}
		switch {
		case err == nil:
			mustShake = answer.GetAction() == string(workerproto.Handshake)
		case polling.Err() != nil:
		case a.isDismissed(err):
			return false, nil
		case a.welcome == nil && a.isHopeless(err):
			return false, fmt.Errorf("cannot join: %w", a.server.InWords(err))
		default:
			a.rest(polling, err)
		}
		switch action := workerproto.Action(answer.GetAction()); action {
		case workerproto.Run:
			a.obey(carrying, answer)
		case workerproto.Update:
			if a.update(ctx) {
				a.Log.Info("updated; the worker starts anew")
				return !a.state().Draining, nil
			}
		case workerproto.Restart, workerproto.Terminate:
			a.Log.Info("the worker is told to "+string(action), "reason", answer.Reason)
			return action == workerproto.Restart && !a.state().Draining, nil
		}
	}
}

// isHopeless reports whether a first handshake's error is one that only a person can mend.
func (a *Agent) isHopeless(err error) bool {
	return a.Guest || client.IsMisdirected(err) || !isUnavailable(err) && connect.CodeOf(err) != connect.CodeAlreadyExists
}

// nextPoll returns a context that ends when the worker has news which cannot wait, and whether it is time to leave.
func (a *Agent) nextPoll(ctx context.Context) (_ context.Context, done bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.endPoll()
	done = ctx.Err() != nil || a.draining && len(a.tasks) == 0
	ctx, a.endPoll = context.WithCancel(ctx)
	return ctx, done
}

func (a *Agent) state() *pb.WorkerState {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	state := &pb.WorkerState{Draining: a.draining, Trouble: a.trouble, FailedUpdate: a.failedUpdate}
	for id, t := range a.tasks {
		state.Tasks = append(state.Tasks, &pb.HeldTask{Id: string(id), Stopping: t.stopping, Commands: int32(t.channel.Deliver(0))})
	}
	return state
}

func (a *Agent) poll(leaving bool) func(context.Context, pb.WorkerServiceClient) (*pb.PollResponse, error) {
	return func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.PollResponse, error) {
		// A poll that has vanished must be noticed before the service gives the worker up.
		ctx, cancel := context.WithTimeout(ctx, max(time.Second, 2*a.welcome.GetHeartbeat().AsDuration()))
		defer cancel()
		a.sequence++
		return calls.Poll(ctx, &pb.PollRequest{
			Worker: a.id, Session: a.session, Sequence: a.sequence, ConfigVersion: a.welcome.GetConfigVersion(), State: a.state(), Leaving: leaving,
		})
	}
}

// introduce returns all of a handshake that follows from the options.
func (o Options) introduce() *pb.HandshakeRequest {
	m := worker.ThisMachine(o.Slots, o.Dimensions)
	request := &pb.HandshakeRequest{
		Program: &pb.Program{Version: executable.Version(), Platform: executable.Platform()}, Pools: workerproto.Convert[string](o.Pools),
		MemoryLimits: string(o.Memory.Kind),
		// The first is the host's ID, and the service gives the worker's own.
		Dimensions: workerproto.Convert[string](m.Dimensions[1:]), Slots: m.Capacity.Slots, MilliCpu: m.Capacity.MilliCPU, MemoryBytes: m.Capacity.MemoryBytes,
	}
	if o.Program != nil {
		digest, _ := o.Program.Digest() // without it, the worker counts as out of date
		request.Program.Digest = workerproto.Digest(digest)
	}
	return request
}

func (a *Agent) shakeHands(ctx context.Context) error {
	request := a.introduce()
	request.Worker, request.Session = a.id, a.session
	welcome, err := call(ctx, a.link, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.HandshakeResponse, error) {
		request.State = a.state()
		answer, err := calls.Handshake(ctx, request)
		if a.welcome == nil && client.IsMisdirected(err) {
			return nil, retry.Permanent(err)
		}
		return answer, err
	})
	if err != nil {
		return err
	}
	passEnv := map[types.Pool][]string{}
	for _, p := range welcome.Pools {
		passEnv[types.Pool(p.Name)] = p.PassEnv
	}
	a.worker.SetEnvironment(passEnv, []string{client.TokenVariable, ServerVariable, TokenVariable, CAVariable, NodeVariable})
	a.Log.Info("joined", "server", a.server.Server, "name", a.id.Name, "dimensions", workerproto.Convert[types.Dimension](welcome.Dimensions), "memory_limits", cmp.Or(a.Memory.Kind, "none"), "service_version", welcome.Service.GetVersion())
	if a.welcome = welcome; welcome.Note != "" {
		a.Log.Warn(welcome.Note)
	}
	return nil
}

// CheckHandshake asks whether a worker could join, and changes nothing.
func CheckHandshake(ctx context.Context, o Options) error {
	l, err := newLink(o)
	if err != nil {
		return err
	}
	defer l.server.Close()
	request := o.introduce()
	request.Worker, request.Trial, l.policy.Attempts = &pb.WorkerId{Name: cmp.Or(string(o.Name), defaultName(nil))}, true, 3
	_, err = call(ctx, l, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.HandshakeResponse, error) {
		return calls.Handshake(ctx, request)
	})
	return l.server.InWords(err)
}

func (a *Agent) obey(carrying context.Context, answer *pb.PollResponse) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, assignment := range answer.Run {
		if id := types.TaskID(assignment.Id); a.tasks[id] == nil && workerproto.ValidID(id) {
			a.accept(carrying, assignment)
			a.draining = a.draining || a.Guest
		}
	}
	for _, id := range answer.Stop {
		if t := a.tasks[types.TaskID(id)]; t != nil {
			t.stop(nil)
		}
	}
	for _, c := range answer.Commands {
		if t := a.tasks[types.TaskID(c.TaskId)]; t != nil {
			t.channel.Deliver(int(c.First), c.Texts...)
		}
	}
}

var errHandedBack = errors.New("its worker stopped before the task ended")

// handBack stops every task, and waits until their processes are gone.
func (a *Agent) handBack() {
	a.mutex.Lock()
	a.draining = true
	tasks := slices.Collect(maps.Values(a.tasks))
	for _, t := range tasks {
		t.stop(errHandedBack)
	}
	a.mutex.Unlock()
	for _, t := range tasks {
		<-t.ended
	}
}
