package queue

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/fleet/alarm"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/fleet/statelock"
	"github.com/scheduler/scheduler/types"
)

// rig is a queue, and a list of what it has decided. The lock is never released, so nothing is stored.
type rig struct {
	*Queue
	machines  *machines.Set
	requests  map[types.TaskID]*types.TaskRequest
	decisions []string
}

func newRig(t *testing.T) *rig {
	lock := statelock.New()
	lock.Lock()
	clock := alarm.NewClock(lock, func() (time.Duration, bool) { return math.MaxInt64, true })
	clock.Close()
	r := &rig{requests: map[types.TaskID]*types.TaskRequest{}}
	r.machines = machines.NewSet(machines.Options{Lock: lock, Clock: clock, OnChange: func() { r.Review() }})
	r.Queue = New(Options{
		Clock: clock, Machines: r.machines, Leads: func() bool { return true },
		Start: func(id types.TaskID, m *machines.Machine) {
			m.Hold(id, r.requests[id].Resources)
			r.decisions = append(r.decisions, fmt.Sprint(id, " on ", m.ID()))
		},
		Fail: func(id types.TaskID, result types.TaskResult) {
			r.decisions = append(r.decisions, fmt.Sprint(id, " ", result.Reason))
		},
	})
	t.Cleanup(r.Close)
	return r
}

// connect adds a machine with two cores.
func (r *rig) connect(id types.MachineID, dimensions ...types.Dimension) {
	machine := types.Machine{ID: id, Dimensions: dimensions, Capacity: types.Room{Resources: types.Resources{MilliCPU: 2000}}}
	m, _ := r.machines.Join(machines.Registration{Machine: machine, Key: "key", Session: "first", Pools: []machines.Pool{{Name: "p"}}})
	m.Session().BeginPoll(1)
}

func (r *rig) add(request types.TaskRequest, cores int64) {
	request.Dimensions = types.Dimensions{"pool:p"}
	request.Resources.MilliCPU = 1000 * cores
	r.requests[request.ID] = &request
	r.Add(&request)
}

func TestWhichMachineATaskGets(t *testing.T) {
	r := newRig(t)
	r.connect("a", "gpu:yes")
	r.connect("b")
	r.connect("c")
	r.add(types.TaskRequest{ID: "planned", Machine: "a"}, 1)
	r.add(types.TaskRequest{ID: "plain"}, 1)
	r.add(types.TaskRequest{ID: "retry", Machine: "b", Failures: []types.Failure{{Task: "first", Machine: "b"}}}, 1)
	r.add(types.TaskRequest{ID: "huge"}, 3)
	assert.Equal(t, "decisions", r.decisions, []string{"planned on a", "plain on b", "retry on c", "huge no_resource"})
}

func TestSmallTasksDoNotOvertakeALargeOne(t *testing.T) {
	r := newRig(t)
	r.connect("m")
	r.add(types.TaskRequest{ID: "first"}, 1)
	r.add(types.TaskRequest{ID: "large"}, 2)
	r.add(types.TaskRequest{ID: "small"}, 1)
	r.add(types.TaskRequest{ID: "last"}, 1)
	assert.Equal(t, "pending", len(r.Pending("p")), 3)
	r.Remove("large")
	assert.Equal(t, "quarantining", r.machines.Manage("m", types.ActionQuarantine, "me", ""), nil)
	assert.Equal(t, "decisions", r.decisions, []string{"first on m", "small on m", "last interrupted"})
}
