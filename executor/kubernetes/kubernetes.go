// Package kubernetes is an executor that runs each task in a pod of its own. As in [types.TaskExecutor], a
// "task" in this package is one attempt.
//
// The pod's spec holds nothing of the task but its image, its resources and its services. The pod runs
// "scheduler runner". This process, the runner, claims the task from the service with a credential for that one task,
// and is a remote worker from then on. The task's command, files, log and result therefore all pass
// between the runner and the service. [Runners] is this package's interface to that part of the service.
//
// This package does the rest. It creates the pods, ends the tasks whose pod shows that the runner will
// never report, and removes the pods whose tasks are over. It also provides a task's services, as
// sidecars of which the runner knows nothing (sidecars.go and sidecarresult.go).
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

// Options are the settings of one pool.
type Options struct {
	Pool types.Pool
	// Kubeconfig is the path of a kubeconfig file. The default is the one that kubectl uses, or
	// else the service account of the pod that this program runs in.
	Kubeconfig string
	// Context names one of the kubeconfig's contexts. The default is its current one.
	Context string
	// Namespace is where the pods run. The default is the context's.
	Namespace string
	// Image is the container image for tasks that name none.
	Image string
	// RunnerImage is an image with "scheduler" in its PATH, from which the runner is copied into
	// each pod. Without it, each task's own image must have the program.
	RunnerImage string
	// ServerURL is where pods reach the service. Its hash also labels the pods, to tell them from another
	// service's pods.
	ServerURL string
	// ServerCA, if set, is a certificate in PEM that the runners trust for ServerURL.
	ServerCA string
	// Template is the base of each pod's definition, and may be nil. The task runs in its container named
	// "task", which is added if it is missing. An init container named "scheduler-service" does not run, but is the
	// base of each service's container.
	Template *corev1.PodTemplateSpec
	// NodeSelectors maps each dimension that the pool offers to the labels of the nodes that have it.
	NodeSelectors map[types.Dimension]map[string]string
	// MaxRunning bounds the pool's tasks that run at once.
	MaxRunning int
	// ScheduleTimeout is how long a pod may be unschedulable, as while nodes are being added, before its
	// task ends.
	ScheduleTimeout time.Duration
	// RelistInterval is how often all pods are listed again, in case a watch has silently missed a change.
	RelistInterval time.Duration
	// Log is by default slog.Default().
	Log *slog.Logger
}

// Runners is the part of the service that the pods' runners call. It holds each task's state, under
// the scheduler's ID for the task.
type Runners interface {
	types.TaskExecutor
	types.TaskFinder
	types.LogReader
	// WatchInvited is like the Watch of a types.Notifier, for a pool's tasks.
	WatchInvited(ctx context.Context, pool types.Pool, hint func(types.TaskID) bool) error
	// Invite registers a task as waiting for a runner, and returns the runner's credential. The credential
	// is empty if the task needs no runner, because it is known already or has ended at once.
	Invite(ctx context.Context, request *types.TaskRequest) (credential string, _ error)
	// Withdraw undoes Invite, unless a runner has claimed the task.
	Withdraw(id types.TaskID)
	// Settle ends a task with a result, unless the task has ended.
	Settle(id types.TaskID, result types.TaskResult)
	// Invited lists a pool's unfinished tasks that wait for a runner, and the ones that a runner has claimed.
	Invited(pool types.Pool) (waiting []types.PendingTask, claimed []types.TaskID)
}

// Executor runs the tasks of one pool. It implements [types.TaskExecutor], [types.TaskFinder],
// [types.Notifier], [types.LogReader], [types.MachineLister] and [types.RequestChecker].
type Executor struct {
	options Options
	runners Runners
	// serviceRunners is runners, or nil if that cannot serve tasks with services.
	serviceRunners serviceRunners
	pods           *podClient
	// triggers lets only one TriggerTask or FindTask run at a time for each ID.
	triggers singleflight.Group

	mutex sync.Mutex
	// unconfirmed holds the tasks whose pod may or may not exist, with their credentials. The credential
	// is empty while the task is being invited. The mutex guards the map.
	unconfirmed map[types.TaskID]string
}

var (
	_ types.TaskExecutor   = (*Executor)(nil)
	_ types.TaskFinder     = (*Executor)(nil)
	_ types.Notifier       = (*Executor)(nil)
	_ types.LogReader      = (*Executor)(nil)
	_ types.MachineLister  = (*Executor)(nil)
	_ types.RequestChecker = (*Executor)(nil)
)

// New returns an executor, and does not connect to the cluster yet. Pods are followed and removed only
// while [Executor.Watch] runs.
func New(o Options, runners Runners) (*Executor, error) {
	pods, err := newPodClient(o)
	if err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	o.MaxRunning = cmp.Or(o.MaxRunning, DefaultMaxRunning)
	o.ScheduleTimeout = cmp.Or(o.ScheduleTimeout, DefaultScheduleTimeout)
	o.RelistInterval = cmp.Or(o.RelistInterval, DefaultRelistInterval)
	o.Log = cmp.Or(o.Log, slog.Default())
	selectors := builtInSelectors()
	maps.Copy(selectors, o.NodeSelectors)
	o.NodeSelectors = selectors
	e := &Executor{options: o, runners: runners, pods: pods, unconfirmed: map[types.TaskID]string{}}
	if withServices, ok := runners.(serviceRunners); ok {
		e.serviceRunners = withServices
		withServices.ReviewInvited(o.Pool, e.review)
	}
	return e, nil
}

// Close closes the idle connections. The pods run on.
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
