package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/types"
)

// The states of a machine.
const (
	Busy   = "busy"
	Idle   = "idle"
	Unused = "unused"
)

// MachineStates returns those, and the ones in which the service's own workers take no tasks.
func MachineStates() []string {
	return []string{Busy, Idle, Unused, string(fleet.Quarantined), string(fleet.Draining), string(fleet.Offline)}
}

// ListPools implements the API.
func (a *API) ListPools(ctx context.Context, _ *pb.ListPoolsRequest) (*pb.ListPoolsResponse, error) {
	views, err := a.Requests.Pools(ctx)
	response := &pb.ListPoolsResponse{}
	for _, v := range views {
		pool := &pb.Pool{Name: string(v.Name), Executor: v.ExecutorName, AllowTry: v.AllowTry, Error: v.Trouble, Machines: int32(len(v.Machines))}
		if v.Pause != nil {
			pool.Pause = &pb.Pause{PausedBy: string(v.Pause.By), Reason: v.Pause.Reason, Since: timestamp(v.Pause.Since)}
		}
		pool.Quota = quotaOf(v.Quota)
		for _, m := range v.Machines {
			if len(v.Tasks[m.ID]) == 0 {
				pool.IdleMachines++
			}
		}
		for i, fitting := range planner.Fitting(v.Machines, v.Demands) {
			d := demandOf(v.Demands[i], v.Waits[i])
			d.Machines = int32(len(fitting))
			pool.Demands, pool.Waiting, pool.Running = append(pool.Demands, d), pool.Waiting+d.Waiting, pool.Running+d.Running
		}
		slices.SortStableFunc(pool.Demands, func(a, b *pb.Demand) int {
			return cmp.Or(int(b.Waiting-a.Waiting), int(a.MilliCpu-b.MilliCpu), int(a.MemoryBytes-b.MemoryBytes))
		})
		response.Pools = append(response.Pools, pool)
	}
	return response, err
}

func quotaOf(backoff *quota.Backoff) *pb.QuotaBackoff {
	if backoff == nil {
		return nil
	}
	s := backoff.State()
	if s.Refusal == nil {
		return nil
	}
	return &pb.QuotaBackoff{
		Refusal: s.Refusal.Message, NextTry: timestamp(s.Until), MilliCpuCeiling: s.Ceilings.MilliCPU, MemoryBytesCeiling: s.Ceilings.MemoryBytes, BlocksAll: s.BlocksAll,
	}
}

func demandOf(d planner.Demand, waits []time.Duration) *pb.Demand {
	demand := &pb.Demand{
		Dimensions: texts(d.Dimensions), MilliCpu: d.Resources.MilliCPU, MemoryBytes: d.Resources.MemoryBytes,
		Waiting: int32(d.Waiting), Backfill: int32(d.Backfill), Running: int32(d.Running), Obstacle: d.Obstacle,
	}
	if !d.Since.IsZero() {
		demand.LongestWaitSeconds = time.Since(d.Since).Round(time.Millisecond).Seconds()
	}
	if len(waits) > 0 {
		demand.MedianWaitSeconds = new(slices.Sorted(slices.Values(waits))[len(waits)/2].Round(time.Millisecond).Seconds())
	}
	return demand
}

// ListMachines implements the API.
func (a *API) ListMachines(ctx context.Context, r *pb.ListMachinesRequest) (*pb.ListMachinesResponse, error) {
	p, pageErr := pageOf(r.PageSize, r.PageToken)
	state, err := oneOf("state", r.State, MachineStates()...)
	if err := cmp.Or(pageErr, err); err != nil {
		return nil, err
	} else if r.Pool != "" && a.pool(types.Pool(r.Pool)) == nil {
		return nil, notFound("there is no pool %q", r.Pool)
	}
	views, err := a.Requests.Pools(ctx)
	key := func(m *pb.Machine) string { return m.Pool + " " + m.Id }
	var all []*pb.Machine
	for _, v := range views {
		if is(string(v.Name), r.Pool) {
			all = append(all, slices.DeleteFunc(a.machinesOf(v), func(m *pb.Machine) bool { return !is(m.State, state) || key(m) <= p.after })...)
		}
	}
	slices.SortFunc(all, func(a, b *pb.Machine) int { return cmp.Compare(key(a), key(b)) })
	response := &pb.ListMachinesResponse{Machines: all[:min(len(all), p.size)]}
	if len(all) > p.size {
		response.NextPageToken = tokenAfter(key(all[p.size-1]))
	}
	return response, err
}

func (a *API) machinesOf(v loop.PoolView) (all []*pb.Machine) {
	// The fleet knows more of its machines than the loop does, and sooner.
	machines := a.Fleet.Machines(v.Name)
	for i := 0; i < len(v.Machines) && v.ExecutorKind != fleet.Kind; i++ {
		machines = append(machines, fleet.Machine{Machine: v.Machines[i], Tasks: v.Tasks[v.Machines[i].ID]})
	}
	var plain []types.Machine
	for _, m := range machines {
		plain = append(plain, m.Machine)
	}
	wanted := map[types.MachineID]bool{}
	for _, fitting := range planner.Fitting(plain, v.Demands) {
		for _, id := range fitting {
			wanted[id] = true
		}
	}
	for _, m := range machines {
		state := Unused
		if len(m.Tasks) > 0 {
			state = Busy
		} else if wanted[m.ID] {
			state = Idle
		}
		all = append(all, &pb.Machine{
			Id: string(m.ID), Pool: string(v.Name), Dimensions: texts(m.Dimensions), Tasks: slices.Sorted(slices.Values(texts(m.Tasks))),
			State: cmp.Or(string(m.State), state), Note: m.Note, Version: m.Version, MemoryLimits: m.MemoryLimits,
		})
	}
	return all
}

// ManageMachine implements the API.
func (a *API) ManageMachine(ctx context.Context, r *pb.ManageMachineRequest) (*pb.ManageMachineResponse, error) {
	action, err := oneOf("action", cmp.Or(r.Action, " "), types.ActionQuarantine, types.ActionRelease, types.ActionRestart, types.ActionTerminate)
	if err := cmp.Or(err, checkText("the reason", r.Reason, longestText)); err != nil {
		return nil, err
	}
	by := access.CallerOf(ctx).Actor
	if err := a.Fleet.Manage(types.MachineID(r.Machine), action, by, r.Reason); err != nil {
		return nil, err
	}
	return &pb.ManageMachineResponse{}, a.Requests.Note(ctx, by, action, strings.TrimSuffix(r.Machine+": "+r.Reason, ": "))
}

// PausePool implements the API.
func (a *API) PausePool(ctx context.Context, r *pb.PausePoolRequest) (*pb.PausePoolResponse, error) {
	if err := checkText("the reason", r.Reason, longestText); err != nil {
		return nil, err
	}
	return &pb.PausePoolResponse{}, a.Requests.SetPaused(ctx, access.CallerOf(ctx).Actor, types.Pool(r.Pool), true, r.Reason)
}

// ResumePool implements the API.
func (a *API) ResumePool(ctx context.Context, r *pb.ResumePoolRequest) (*pb.ResumePoolResponse, error) {
	return &pb.ResumePoolResponse{}, a.Requests.SetPaused(ctx, access.CallerOf(ctx).Actor, types.Pool(r.Pool), false, "")
}
