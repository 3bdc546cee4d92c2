// Package kubernetes runs each task in a pod of its own.
//
// The pod holds nothing of the task but its image and its resources. It runs our
// runner, which claims the task from the service with a credential for just that
// one, and is a remote worker from then on. This package makes the pods, says what
// became of those whose runner cannot, and removes them.
package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"

	"github.com/scheduler/scheduler/types"
)

// Defaults for Options.
const (
	DefaultMaxRunning      = 100
	DefaultScheduleTimeout = 10 * time.Minute
	DefaultRelistInterval  = time.Minute
)

// Options are one pool's.
type Options struct {
	Pool types.Pool
	// Without Kubeconfig, that of kubectl is used, or else the account of the pod that this runs in.
	Kubeconfig, Context string
	// Namespace is by default the context's.
	Namespace string
	// Image is for the tasks that name none. RunnerImage has "scheduler" in its PATH; without it, each task's image must.
	Image, RunnerImage string
	// ServerURL is where pods reach the service. It also tells this service's pods from another's.
	ServerURL string
	// ServerCA, if set, is a certificate in PEM for them to trust.
	ServerCA string
	// Template may be nil. Its container "task" is the one that the task runs in.
	Template *corev1.PodTemplateSpec
	// NodeSelectors has the nodes' labels for each dimension that the pool offers.
	NodeSelectors map[types.Dimension]map[string]string
	MaxRunning    int
	// ScheduleTimeout is how long a pod may be unschedulable, as while nodes are added.
	ScheduleTimeout time.Duration
	// RelistInterval bounds how long a watch is believed.
	RelistInterval time.Duration
	Log            *slog.Logger
}

// Runners is the service's side of the runners. It has each task's state, by the task's own ID.
type Runners interface {
	types.TaskExecutor
	types.TaskFinder
	types.LogReader
	// WatchInvited is a types.Notifier's Watch, for a pool's tasks.
	WatchInvited(ctx context.Context, pool types.Pool, hint func(types.TaskID) bool) error
	// Invite has a task wait for a runner with the credential. For a task that is known already, that is empty.
	Invite(ctx context.Context, request *types.TaskRequest) (credential string, _ error)
	// Withdraw undoes Invite, unless the task has been claimed.
	Withdraw(id types.TaskID)
	// Settle ends a task, unless it has ended.
	Settle(id types.TaskID, result types.TaskResult)
	// Invited lists a pool's unfinished tasks.
	Invited(pool types.Pool) (waiting []types.PendingTask, claimed []types.TaskID)
}

// Executor implements types.TaskExecutor and the optional interfaces below, for one pool.
type Executor struct {
	options Options
	runners Runners
	pods    *podClient
	// triggers lets one trigger or search for each ID run at a time.
	triggers singleflight.Group

	mutex sync.Mutex
	// unplaced holds the credentials of the tasks whose pod is not known to exist.
	unplaced map[types.TaskID]string
}

var (
	_ types.TaskExecutor   = (*Executor)(nil)
	_ types.TaskFinder     = (*Executor)(nil)
	_ types.Notifier       = (*Executor)(nil)
	_ types.LogReader      = (*Executor)(nil)
	_ types.MachineLister  = (*Executor)(nil)
	_ types.RequestChecker = (*Executor)(nil)
)

// New does not connect yet. Pods are followed, and removed, only during Watch.
func New(o Options, runners Runners) (*Executor, error) {
	pods, err := newPodClient(o)
	if err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	o.MaxRunning, o.ScheduleTimeout = cmp.Or(o.MaxRunning, DefaultMaxRunning), cmp.Or(o.ScheduleTimeout, DefaultScheduleTimeout)
	o.RelistInterval, o.Log = cmp.Or(o.RelistInterval, DefaultRelistInterval), cmp.Or(o.Log, slog.Default())
	selectors := builtInSelectors()
	maps.Copy(selectors, o.NodeSelectors)
	o.NodeSelectors = selectors
	return &Executor{options: o, runners: runners, pods: pods, unplaced: map[types.TaskID]string{}}, nil
}

// Close ends the idle connections.
func (e *Executor) Close() error {
	e.pods.close()
	return nil
}

// GetAllMachines implements types.MachineLister. The namespace counts as one machine, with MaxRunning slots.
func (e *Executor) GetAllMachines(context.Context, types.Pool) ([]types.Machine, error) {
	_, claimed := e.runners.Invited(e.options.Pool)
	return []types.Machine{{
		ID:         types.MachineID("namespace/" + e.pods.namespace),
		Dimensions: append(slices.Sorted(maps.Keys(e.options.NodeSelectors)), types.Dimension("pool:"+e.options.Pool)),
		Capacity:   types.Room{Slots: int64(e.options.MaxRunning)}, Used: types.Room{Slots: int64(len(claimed))},
	}}, nil
}

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	machines, err := e.GetAllMachines(ctx, pool)
	return slices.DeleteFunc(machines, func(m types.Machine) bool { return !m.HasRoom() }), err
}

// GetPendingTasks implements types.TaskExecutor.
func (e *Executor) GetPendingTasks(context.Context, types.Pool) ([]types.PendingTask, error) {
	waiting, _ := e.runners.Invited(e.options.Pool)
	return waiting, nil
}

// GetTaskResult implements types.TaskExecutor.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return e.runners.GetTaskResult(ctx, id)
}

// GetTaskCompletionStatuses implements types.TaskExecutor.
func (e *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	return e.runners.GetTaskCompletionStatuses(ctx, ids)
}

// CancelTask implements types.TaskExecutor.
func (e *Executor) CancelTask(ctx context.Context, id types.ExecutorTaskID) error {
	return e.runners.CancelTask(ctx, id)
}

// OpenLog implements types.LogReader.
func (e *Executor) OpenLog(ctx context.Context, id types.ExecutorTaskID, offset int64) (io.ReadCloser, error) {
	return e.runners.OpenLog(ctx, id, offset)
}
