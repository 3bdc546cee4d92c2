package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	// statusLag is how long it may take for the end of a container to show in its pod's status. The kubelet looks at its
	// containers once a second.
	statusLag = 3 * time.Second
	// serviceCallTimeout limits reading a pod, and reading the logs of its services.
	serviceCallTimeout = 15 * time.Second
	// These limit what is kept of one run of a service.
	maxServiceLogLines = 10_000
	maxServiceLogBytes = 8 << 20
)

// serviceRunners is what [Runners] must also implement for tasks to have services. A runner knows nothing of its pod's
// sidecars, so this package has to complete its result.
type serviceRunners interface {
	// ReviewInvited has review called with what a runner reports for a task that has services. The task ends with the
	// result that review returns. After an error, the runner reports again.
	ReviewInvited(pool types.Pool, review func(context.Context, types.TaskID, types.TaskResult) (types.TaskResult, error))
	// AddServiceLogs returns an unfinished task's outputs with the logs added, under types.ServiceLogsFolder.
	AddServiceLogs(id types.TaskID, outputs types.Digest, logs map[types.ServiceName][]byte) (types.Digest, error)
}

// sidecar is the state of one service's container.
type sidecar struct {
	service types.ServiceName
	corev1.ContainerStatus
}

// sidecarsOf returns the services' containers for which a pod has a status.
func sidecarsOf(pod *corev1.Pod) (sidecars []sidecar) {
	var names map[string]types.ServiceName
	if json.Unmarshal([]byte(pod.Annotations[servicesAnnotation]), &names) != nil {
		return nil
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if name, isService := names[status.Name]; isService {
			sidecars = append(sidecars, sidecar{name, status})
		}
	}
	return sidecars
}

// ending returns how the container has last ended, or nil if it never has. The kubelet restarts a sidecar that ends.
func (s sidecar) ending() *corev1.ContainerStateTerminated {
	switch {
	case s.State.Terminated != nil:
		return s.State.Terminated
	case s.LastTerminationState.Terminated != nil:
		return s.LastTerminationState.Terminated
	case s.RestartCount > 0:
		return &corev1.ContainerStateTerminated{Reason: "ContainerStatusUnknown"}
	}
	return nil
}

// describeEnding completes the sentence "the service NAME ...".
func describeEnding(end *corev1.ContainerStateTerminated) string {
	switch end.Reason {
	case "OOMKilled":
		return "ran out of memory"
	case "StartError":
		return "could not start"
	case "ContainerStatusUnknown":
		return "was lost"
	}
	return fmt.Sprintf("exited with %d", end.ExitCode)
}

// runnerHasStarted reports whether the kubelet has started the task's container.
func runnerHasStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == taskContainer && (c.State.Running != nil || c.State.Terminated != nil)
	})
}

// resultOfService is resultOfPod for a service that keeps the runner from starting.
func resultOfService(s sidecar, mayRetry bool) (result types.TaskResult, over bool) {
	neverReady := mishap(types.ReasonSetupFailed, fmt.Sprintf("the service %s was not ready after %v", s.service, readyTimeout))
	end := s.ending()
	switch {
	case end != nil && end.Reason != "StartError" && !end.StartedAt.IsZero() && end.FinishedAt.Sub(end.StartedAt.Time) >= readyTimeout:
		// The kubelet has given up on the startup probe. A container that could not start has a time of 1970, not zero.
		return neverReady, true
	case end != nil:
		return mishap(types.ReasonSetupFailed, describe(fmt.Sprintf("the service %s %s, so the command did not run", s.service, describeEnding(end)), end.Message)), true
	case s.State.Running != nil:
		ready := s.Started != nil && *s.Started
		return neverReady, !ready && time.Since(s.State.Running.StartedAt.Time) > readyTimeout
	}
	result, over = resultOfWaiting(s.State.Waiting, mayRetry)
	result.Detail = fmt.Sprintf("the service %s could not start: %s", s.service, result.Detail)
	return result, over
}

// review completes what a runner has reported for a task with services. If a service has ended while the command ran,
// the command's failure says nothing about the commit, and so becomes a mishap. A success stands.
func (e *Executor) review(ctx context.Context, id types.TaskID, result types.TaskResult) (types.TaskResult, error) {
	inQuestion := result.Failed() || result.Reason == types.ReasonOutOfMemory
	if inQuestion && !retry.Sleep(ctx, min(statusLag, time.Until(result.Finished.Add(statusLag)))) {
		return result, ctx.Err()
	}
	reading, cancel := context.WithTimeout(ctx, serviceCallTimeout)
	defer cancel()
	pod, err := e.pods.get(reading, podName(id))
	switch {
	case err != nil && inQuestion:
		return result, fmt.Errorf("see whether the services of the pod %s are running: %w", podName(id), err)
	case err != nil:
		e.options.Log.Warn("cannot read a pod, so the logs of its services are lost", "pod", podName(id), "error", err)
		return result, nil
	case pod == nil && inQuestion:
		return podDeleted(), nil
	case pod == nil:
		return result, nil
	}
	for _, s := range sidecarsOf(pod) {
		if end := s.ending(); end != nil && inQuestion {
			// The outputs go too, since test reports among them would count as failures of tests.
			lost := mishap(types.ReasonMachineFailed, fmt.Sprintf("the service %s %s while the command ran", s.service, describeEnding(end)))
			lost.ExitCode, lost.PeakMemoryBytes, lost.Finished = result.ExitCode, result.PeakMemoryBytes, result.Finished
			result = lost
			break
		}
	}
	return e.withServiceLogs(ctx, id, pod, result), nil
}

// withServiceLogs adds the logs of a pod's services to a result's outputs. It never changes the verdict.
func (e *Executor) withServiceLogs(ctx context.Context, id types.TaskID, pod *corev1.Pod, result types.TaskResult) types.TaskResult {
	ctx, cancel := context.WithTimeout(ctx, serviceCallTimeout)
	defer cancel()
	logs := map[types.ServiceName][]byte{}
	for _, s := range sidecarsOf(pod) {
		if s.State.Running != nil || s.ending() != nil {
			logs[s.service] = e.serviceLog(ctx, pod.Name, s)
		}
	}
	if len(logs) == 0 || e.serviceRunners == nil {
		return result
	}
	outputs, err := e.serviceRunners.AddServiceLogs(id, result.Outputs, logs)
	if err != nil {
		e.options.Log.Warn("cannot keep the logs of a pod's services", "pod", pod.Name, "error", err)
		return result
	}
	result.Outputs = outputs
	return result
}

// serviceLog returns what a service has printed. If it has been restarted, that includes the run before the restart.
func (e *Executor) serviceLog(ctx context.Context, pod string, s sidecar) []byte {
	// While a container waits for its restart, its current log is still that of the run that has ended.
	if s.LastTerminationState.Terminated == nil || s.State.Waiting != nil {
		return e.logOfRun(ctx, pod, s.Name, false)
	}
	return slices.Concat(e.logOfRun(ctx, pod, s.Name, true), []byte("[Kubernetes has restarted the service.]\n"), e.logOfRun(ctx, pod, s.Name, false))
}

// logOfRun returns the end of a container's log, or else a note that says why it cannot be read.
func (e *Executor) logOfRun(ctx context.Context, pod, container string, previous bool) []byte {
	log, err := e.pods.log(ctx, pod, container, previous)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Appendf(nil, "[This log cannot be read: %v.]\n", e.errNoLogRight())
	case err != nil:
		return fmt.Appendf(nil, "[This log cannot be read: %v.]\n", err)
	case len(log) >= maxServiceLogBytes:
		// The cut may have split a secret, which would then not be masked.
		return append(log[:bytes.LastIndexByte(log, '\n')+1], "[The rest is left out, because the log is too large.]\n"...)
	case bytes.Count(log, []byte("\n")) >= maxServiceLogLines:
		return append(fmt.Appendf(nil, "[Only the last %d lines are kept.]\n", maxServiceLogLines), log...)
	}
	return log
}
