package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	// MaxMachines counts those that are offline too.
	MaxMachines      = 20_000
	maxDimensions    = 256
	longestDimension = 512
	longestHeartbeat = 20 * time.Second
)

var (
	_ pb.WorkerServiceHandler = (*Executor)(nil)

	machineName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)
	errClosed   = connect.NewError(connect.CodeUnavailable, errors.New("the service takes no workers now"))
)

func refusal(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func (m *machine) heartbeat() time.Duration { return min(longestHeartbeat, m.Timeout/3) }

// Handshake implements the workers' protocol.
func (e *Executor) Handshake(ctx context.Context, r *pb.HandshakeRequest) (*pb.HandshakeResponse, error) {
	if err := checkHandshake(r); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	answer := &pb.HandshakeResponse{Service: e.ownProgram()}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !e.serving() {
		return nil, errClosed
	}
	if access.CallerOf(ctx).Guest || e.guestFor(r.Worker.Key) != nil {
		return answer, e.welcomeGuest(r, answer)
	}
	pools, err := e.poolsFor(workerproto.Convert[types.Pool](r.Pools), access.CallerOf(ctx))
	if err != nil || r.Trial {
		return answer, err
	}
	m, err := e.claimName(r.Worker)
	if err != nil {
		return nil, err
	}
	if m.session != r.Session {
		e.Log.Info("a worker has joined", "machine", m.ID, "version", workerproto.Text(r.Program.GetVersion()), "by", access.CallerOf(ctx).Actor)
		if m.Order == workerproto.Restart && m.session != "" {
			m.Order = ""
		}
		m.session, m.sequence = r.Session, 0
	}
	m.Offline, m.connected, m.Version, m.Timeout = false, false, fmt.Sprintf("%.100s", r.Program.GetVersion()), 0
	for _, p := range pools {
		m.Timeout, answer.Pools = max(m.Timeout, cmp.Or(p.Timeout, defaultTimeout)), append(answer.Pools, &pb.WorkerPool{Name: string(p.Name), PassEnv: p.PassEnv})
	}
	own := append(types.Dimensions{types.Dimension("id:" + m.ID)}, workerproto.Convert[types.Dimension](r.Dimensions)...)
	m.resize(withPools(own, pools), types.Room{Slots: r.Slots, Resources: types.Resources{MilliCPU: r.MilliCpu, MemoryBytes: r.MemoryBytes}})
	if slices.ContainsFunc(pools, func(p Pool) bool { return p.UpdateWorkers }) {
		answer.Wanted, answer.Note = offer(answer.Service, r.Program)
	}
	m.wanted, m.note, m.failedUpdate = answer.Wanted.GetDigest().GetHash(), answer.Note, ""
	m.memoryLimits = fmt.Sprintf("%.40s", r.MemoryLimits)
	m.takeState(r.State)
	m.wake()
	e.hear(m)
	e.enrol(m)
	answer.Dimensions, answer.ConfigVersion, answer.Heartbeat = workerproto.Convert[string](m.Dimensions), e.configVersion, durationpb.New(m.heartbeat())
	return answer, nil
}

func checkHandshake(r *pb.HandshakeRequest) error {
	switch {
	case !machineName.MatchString(r.Worker.GetName()):
		return errors.New(`a worker's name must be up to 128 letters, digits, "_", "." and "-"`)
	case !r.Trial && (r.Worker.Key == "" || r.Session == "" || len(r.Session) > 128):
		return errors.New("a worker needs a key, and a session of up to 128 bytes")
	case r.Slots < 0 || r.Slots > worker.MaxSlots || r.MilliCpu < 0 || r.MemoryBytes < 0:
		return fmt.Errorf("a worker has up to %d slots, and no negative resources", worker.MaxSlots)
	case len(r.Dimensions) > maxDimensions:
		return fmt.Errorf("a worker has up to %d dimensions", maxDimensions)
	}
	for _, d := range workerproto.Convert[types.Dimension](r.Dimensions) {
		if len(d) > longestDimension {
			return fmt.Errorf("a dimension has up to %d bytes", longestDimension)
		} else if err := spec.CheckMachineDimension(d); err != nil {
			return err
		} else if d.Key() == "pool" || d.Key() == "id" {
			return fmt.Errorf("the dimension %q is the service's to give; use --pool or --name", d)
		}
	}
	return nil
}

// ownProgram needs no mutex, and reads the program's file the first time.
func (e *Executor) ownProgram() *pb.Program {
	own := &pb.Program{Version: executable.Version(), Platform: executable.Platform()}
	if e.Program != nil {
		digest, _ := e.Program.Digest() // without it, nobody is updated
		own.Digest = workerproto.Digest(digest)
	}
	return own
}

func offer(own, theirs *pb.Program) (wanted *pb.Program, note string) {
	switch {
	case own.Platform != theirs.GetPlatform():
		return nil, fmt.Sprintf("it is not updated: the service's program is for %s, and it runs on %.40s", own.Platform, theirs.GetPlatform())
	case own.Digest == nil:
		return nil, "it is not updated: the service cannot read its own program"
	case own.Digest.Hash != theirs.GetDigest().GetHash():
		return own, ""
	}
	return nil, ""
}

func (e *Executor) poolsFor(asked []types.Pool, caller access.Caller) (pools []Pool, _ error) {
	var open []types.Pool
	for _, p := range e.pools {
		if len(caller.Pools) == 0 || slices.Contains(caller.Pools, p.Name) {
			if open = append(open, p.Name); slices.Contains(asked, p.Name) || len(asked) == 0 && len(pools) == 0 {
				pools = append(pools, p)
			}
		}
	}
	for _, name := range asked {
		if len(caller.Pools) > 0 && !slices.Contains(caller.Pools, name) {
			return nil, refusal(connect.CodePermissionDenied, "%s is bound to the pools %q, and not to %.300q", caller.Actor, caller.Pools, name)
		} else if !slices.Contains(open, name) {
			return nil, refusal(connect.CodeNotFound, "there is no pool %.300q of the service's own workers; it may join %q", name, open)
		}
	}
	if len(pools) == 0 {
		return nil, refusal(connect.CodeNotFound, "the service has no pool of its own workers that this one may join; its token is bound to %q", caller.Pools)
	}
	return pools, nil
}

// claimName lets another worker have a name only once its holder is offline.
func (e *Executor) claimName(id *pb.WorkerId) (*machine, error) {
	m := e.machines[types.MachineID(id.Name)]
	switch {
	case m == nil && len(e.machines) >= MaxMachines:
		return nil, refusal(connect.CodeResourceExhausted, "the service has %d machines, which is the limit", MaxMachines)
	case m == nil:
		m = e.addMachine(types.MachineID(id.Name))
	case m.isEmbedded() && len(m.Dimensions)+len(m.tasks) > 0:
		return nil, refusal(connect.CodeInvalidArgument, "%s is the name of the embedded worker; give another --name", id.Name)
	case !m.isEmbedded() && !m.Offline && m.Key != hashOf(id.Key):
		return nil, refusal(connect.CodeAlreadyExists, "another worker is called %s; it keeps the name until it has been silent for %v", id.Name, m.Timeout)
	}
	m.Key = hashOf(id.Key)
	return m, nil
}

// takeState reports whether anything that people see has changed.
func (m *machine) takeState(state *pb.WorkerState) (changed bool) {
	trouble, failed := workerproto.Text(state.GetTrouble()), workerproto.Text(state.GetFailedUpdate())
	changed = m.draining != state.GetDraining() || m.trouble != trouble || m.failedUpdate != failed
	if m.draining, m.trouble, m.failedUpdate = state.GetDraining(), trouble, failed; failed != "" && failed == m.wanted {
		m.note = "its update failed; see its log"
	}
	return changed
}
