package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scheduler/scheduler/types"
)

// startTimeout is how long the kubelet may retry pulling an image or creating a container, since a registry or
// a container runtime can fail for a moment.
const startTimeout = time.Minute

// killedExitCode is the exit code of a container whose first process got SIGKILL.
const killedExitCode = 137

// resultOfPod returns how a pod's task has ended, if the pod shows that its runner will not report. The
// result means nothing unless over is set.
func (o Options) resultOfPod(pod *corev1.Pod) (_ types.TaskResult, over bool) {
	// A container of the template matters only while it is waiting, since it then prevents the pod from starting.
	services := sidecarsOf(pod)
	containers := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		isService := slices.ContainsFunc(services, func(s sidecar) bool { return s.Name == c.Name })
		return isService || c.State.Waiting == nil && c.Name != taskContainer && c.Name != installContainer
	})
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			return mishap(reasonOfDisruption(c.Reason), describe(c.Reason, c.Message)), true
		case c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && time.Since(pod.CreationTimestamp.Time) > o.ScheduleTimeout:
			return mishap(types.ReasonUnschedulable, fmt.Sprintf("it had no node for %v: %s", o.ScheduleTimeout, c.Message)), true
		}
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return mishap(reasonOfDisruption(pod.Status.Reason), describe(pod.Status.Reason, pod.Status.Message)), true
	}
	mayRetry := time.Since(cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time) < min(startTimeout, o.ScheduleTimeout)
	for _, c := range containers {
		if result, over := resultOfWaiting(c.State.Waiting, mayRetry); over {
			return result, true
		}
		if result, over := resultOfTerminated(pod, c); over {
			return result, true
		}
	}
	if pod.DeletionTimestamp != nil {
		return podDeleted(), true
	}
	// Once the runner has started, it reports the task's end, and Executor.review looks at the services then.
	for _, s := range services {
		if result, over := resultOfService(s, mayRetry); over && !runnerHasStarted(pod) {
			return result, true
		}
	}
	over = pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	return mishap(types.ReasonMachineFailed, fmt.Sprintf("its pod ended as %s, and its runner has not reported", pod.Status.Phase)), over
}

func podDeleted() types.TaskResult { return mishap(types.ReasonMachineLost, "its pod was deleted") }

// describe joins a reason and a message from Kubernetes, for a result's detail.
func describe(reason, message string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %.2000s", reason, strings.TrimSpace(message)), ": ")
}

func reasonOfDisruption(reason string) types.Reason {
	switch {
	case reason == corev1.PodReasonPreemptionByScheduler, reason == "Preempting":
		return types.ReasonPreempted
	case reason == "Evicted", reason == "EvictionByEvictionAPI", reason == corev1.PodReasonTerminationByKubelet:
		return types.ReasonEvicted
	case reason == "DeadlineExceeded":
		return types.ReasonTimeout
	case strings.HasPrefix(reason, "OutOf"), reason == "NodeAffinity", reason == "UnexpectedAdmissionError":
		return types.ReasonUnschedulable
	}
	return types.ReasonMachineLost
}

// resultOfWaiting is resultOfPod for a container that has not started, or for nil. Set mayRetry while the
// kubelet still has time to get past a fault by itself.
func resultOfWaiting(w *corev1.ContainerStateWaiting, mayRetry bool) (result types.TaskResult, over bool) {
	if w == nil {
		return result, false
	}
	detail := describe(w.Reason, w.Message)
	switch w.Reason {
	case "InvalidImageName":
		result = mishap(types.ReasonImagePullFailed, detail)
		result.Permanent = true
		return result, true
	case "ErrImageNeverPull":
		return mishap(types.ReasonImagePullFailed, detail), true
	// A failing pull alternates between its error and ImagePullBackOff, so it is enough to act on the second.
	// An image that the node cannot read is never pulled, and so has no back-off.
	case "ImagePullBackOff", "ImageInspectError":
		return mishap(types.ReasonImagePullFailed, detail), !mayRetry
	case "CreateContainerConfigError":
		return mishap(types.ReasonSetupFailed, detail), true
	case "CreateContainerError", "PreCreateHookError":
		return mishap(types.ReasonSetupFailed, detail), !mayRetry
	}
	return result, false
}

// resultOfTerminated is resultOfPod for one container, if that has ended.
func resultOfTerminated(pod *corev1.Pod, c corev1.ContainerStatus) (result types.TaskResult, over bool) {
	end := c.State.Terminated
	switch {
	case end == nil || end.ExitCode == 0 && c.Name == installContainer:
		return result, false
	case end.Reason == "OOMKilled":
		result = mishap(types.ReasonOutOfMemory, "Kubernetes killed its container for want of memory")
	case pod.DeletionTimestamp != nil:
		return result, false
	case end.Reason == "StartError":
		result = mishap(types.ReasonSetupFailed, describe(fmt.Sprintf("the container %s could not start", c.Name), end.Message))
	case end.Reason == "ContainerStatusUnknown":
		// The kubelet makes up the exit code 137 for a container that it cannot find.
		return mishap(types.ReasonMachineLost, describe(end.Reason, end.Message)), true
	case end.ExitCode == killedExitCode && hasMemoryLimit(pod):
		// containerd sometimes misses the kernel's notice of a kill for memory, and then reports a plain error.
		result = mishap(types.ReasonMachineFailed, fmt.Sprintf("the container %s was killed, probably because it reached its memory limit", c.Name))
		result.MaybeOutOfMemory = true
	default:
		result = mishap(types.ReasonMachineFailed, describe(fmt.Sprintf("the container %s exited with %d, and the runner has not reported", c.Name, end.ExitCode), end.Message))
	}
	result.ExitCode = int(end.ExitCode)
	return result, true
}

// hasMemoryLimit reports whether the task's container has one. The container that installs the runner has the same.
func hasMemoryLimit(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == taskContainer && !c.Resources.Limits.Memory().IsZero()
	})
}
