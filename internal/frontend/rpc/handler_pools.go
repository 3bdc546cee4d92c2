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

// These are the values of Machine.state that a machine of any executor can have.
const (
	machineBusy   = "busy"
	machineIdle   = "idle"
	machineUnused = "unused"
)

// MachineStates returns every value of Machine.state, including the states that only the service's own workers have.
func MachineStates() []string {
	return []string{machineBusy, machineIdle, machineUnused, string(fleet.Quarantined), string(fleet.Draining), string(fleet.Offline)}
}

// poolHandler lists and manages pools and their machines.
type poolHandler struct {
	requests *loop.Requests
	fleet    *fleet.Executor
	pools    poolConfigs
}

func (h *poolHandler) ListPools(ctx context.Context, _ *pb.ListPoolsRequest) (*pb.ListPoolsResponse, error) {
	views, err := h.requests.Pools(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.ListPoolsResponse{}
	for _, v := range views {
		response.Pools = append(response.Pools, poolMessage(v))
	}
	return response, nil
}

func poolMessage(v loop.PoolView) *pb.Pool {
	pool := &pb.Pool{
		Name: string(v.Name), Executor: v.ExecutorName, AllowTry: v.AllowTry, Error: v.Problem, Machines: int32(len(v.Machines)), Quota: quotaMessage(v.Quota),
	}
	pool.Pause = pauseMessage(v.Pause)
	for _, m := range v.Machines {
		if len(v.Tasks[m.ID]) == 0 {
			pool.IdleMachines++
		}
	}
	for i, fitting := range planner.MachinesFor(v.Machines, v.Demands) {
		d := demandMessage(v.Demands[i], v.Waits[i])
		d.Machines = int32(len(fitting))
		pool.Demands = append(pool.Demands, d)
		pool.Waiting += d.Waiting
		pool.Running += d.Running
	}
	slices.SortStableFunc(pool.Demands, func(a, b *pb.Demand) int {
		return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.MilliCpu, b.MilliCpu), cmp.Compare(a.MemoryBytes, b.MemoryBytes))
	})
	return pool
}

// quotaMessage returns nil unless the pool is backing off after a refusal.
func quotaMessage(backoff *quota.Backoff) *pb.QuotaBackoff {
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

func demandMessage(d planner.Demand, recentWaits []time.Duration) *pb.Demand {
	demand := &pb.Demand{
		Dimensions: toStrings(d.Dimensions), MilliCpu: d.Resources.MilliCPU, MemoryBytes: d.Resources.MemoryBytes,
		Waiting: int32(d.Waiting), Backfill: int32(d.Backfill), Running: int32(d.Running), Obstacle: d.Obstacle,
	}
	if !d.Since.IsZero() {
		demand.LongestWaitSeconds = time.Since(d.Since).Round(time.Millisecond).Seconds()
	}
	if len(recentWaits) > 0 {
		median := slices.Sorted(slices.Values(recentWaits))[len(recentWaits)/2]
		demand.MedianWaitSeconds = new(median.Round(time.Millisecond).Seconds())
	}
	return demand
}

func (h *poolHandler) ListMachines(ctx context.Context, r *pb.ListMachinesRequest) (*pb.ListMachinesResponse, error) {
	p, pageErr := parsePage(r.PageSize, r.PageToken)
	state, stateErr := parseEnum("state", r.State, MachineStates()...)
	if err := cmp.Or(pageErr, stateErr); err != nil {
		return nil, err
	}
	if r.Pool != "" && h.pools.named(types.Pool(r.Pool)) == nil {
		return nil, notFound("there is no pool %q", r.Pool)
	}
	views, err := h.requests.Pools(ctx)
	if err != nil {
		return nil, err
	}
	sortKey := func(m *pb.Machine) string { return m.Pool + " " + m.Id }
	var found []*pb.Machine
	for _, v := range views {
		if !passesFilter(string(v.Name), r.Pool) {
			continue
		}
		for _, m := range h.machinesOf(v) {
			if passesFilter(m.State, state) && sortKey(m) > p.after {
				found = append(found, m)
			}
		}
	}
	slices.SortFunc(found, func(a, b *pb.Machine) int { return cmp.Compare(sortKey(a), sortKey(b)) })
	response := &pb.ListMachinesResponse{Machines: found[:min(len(found), p.size)]}
	if len(found) > p.size {
		response.NextPageToken = tokenAfter(sortKey(found[p.size-1]))
	}
	return response, nil
}

func (h *poolHandler) machinesOf(v loop.PoolView) (messages []*pb.Machine) {
	// The service's own workers are read from the fleet, whose view of them is newer and fuller than the loop's.
	machines := h.fleet.Machines(v.Name)
	if v.ExecutorKind != fleet.Kind {
		for _, m := range v.Machines {
			machines = append(machines, fleet.Machine{Machine: m, Tasks: v.Tasks[m.ID]})
		}
	}
	var plain []types.Machine
	for _, m := range machines {
		plain = append(plain, m.Machine)
	}
	fitsSomeTask := map[types.MachineID]bool{}
	for _, fitting := range planner.MachinesFor(plain, v.Demands) {
		for _, id := range fitting {
			fitsSomeTask[id] = true
		}
	}
	for _, m := range machines {
		state := machineUnused
		if len(m.Tasks) > 0 {
			state = machineBusy
		} else if fitsSomeTask[m.ID] {
			state = machineIdle
		}
		messages = append(messages, &pb.Machine{
			Id: string(m.ID), Pool: string(v.Name), Dimensions: toStrings(m.Dimensions), Tasks: slices.Sorted(slices.Values(toStrings(m.Tasks))),
			State: cmp.Or(string(m.State), state), Note: m.Note, Version: m.Version, MemoryLimits: m.MemoryLimits,
		})
	}
	return messages
}

func (h *poolHandler) ManageMachine(ctx context.Context, r *pb.ManageMachineRequest) (*pb.ManageMachineResponse, error) {
	// parseEnum would accept an empty action, so a space takes its place.
	action, err := parseEnum("action", cmp.Or(r.Action, " "), types.ActionQuarantine, types.ActionRelease, types.ActionRestart, types.ActionTerminate)
	if err := cmp.Or(err, checkText("the reason", r.Reason, maxTextBytes)); err != nil {
		return nil, err
	}
	by := access.CallerOf(ctx).Actor
	if err := h.fleet.ManageMachine(types.MachineID(r.Machine), action, by, r.Reason); err != nil {
		return nil, err
	}
	return &pb.ManageMachineResponse{}, h.requests.Note(ctx, by, action, strings.TrimSuffix(r.Machine+": "+r.Reason, ": "))
}

func (h *poolHandler) PausePool(ctx context.Context, r *pb.PausePoolRequest) (*pb.PausePoolResponse, error) {
	if err := checkText("the reason", r.Reason, maxTextBytes); err != nil {
		return nil, err
	}
	return &pb.PausePoolResponse{}, h.requests.SetPaused(ctx, access.CallerOf(ctx).Actor, types.Pool(r.Pool), true, r.Reason)
}

func (h *poolHandler) ResumePool(ctx context.Context, r *pb.ResumePoolRequest) (*pb.ResumePoolResponse, error) {
	return &pb.ResumePoolResponse{}, h.requests.SetPaused(ctx, access.CallerOf(ctx).Actor, types.Pool(r.Pool), false, "")
}
