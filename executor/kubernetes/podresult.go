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

// imagePullTimeout is how long the kubelet may retry pulling an image, since a registry can fail for a
// moment.
const imagePullTimeout = time.Minute

// resultOfPod returns how a pod's task has ended, if the pod shows that its runner will not report. The
// result means nothing unless over is set.
func (o Options) resultOfPod(pod *corev1.Pod) (_ types.TaskResult, over bool) {
	// A sidecar matters only while it is waiting, since it then prevents the pod from starting.
	containers := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil && c.Name != taskContainer && c.Name != installContainer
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
	mayPull := time.Since(cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time) < min(imagePullTimeout, o.ScheduleTimeout)
	for _, c := range containers {
		if w := c.State.Waiting; w != nil && w.Reason == "ImagePullBackOff" && mayPull {
			continue
		}
		if result, over := resultOfContainer(c, pod.DeletionTimestamp != nil); over {
			return result, true
		}
	}
	if pod.DeletionTimestamp != nil {
		return podDeleted(), true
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

// resultOfContainer is resultOfPod for one container. Set deleted if the pod is being deleted.
func resultOfContainer(c corev1.ContainerStatus, deleted bool) (result types.TaskResult, over bool) {
	if w := c.State.Waiting; w != nil {
		result = mishap(types.ReasonImagePullFailed, describe(w.Reason, w.Message))
		// A failing pull alternates between ErrImagePull and ImagePullBackOff, so it is enough to act on the second.
		switch w.Reason {
		case "ImagePullBackOff", "ErrImageNeverPull":
			return result, true
		case "InvalidImageName":
			result.Permanent = true
			return result, true
		case "CreateContainerConfigError":
			result.Reason = types.ReasonSetupFailed
			return result, true
		}
	}
	end := c.State.Terminated
	switch {
	case end == nil || end.ExitCode == 0 && c.Name == installContainer:
		return result, false
	case end.Reason == "OOMKilled":
		result = mishap(types.ReasonOutOfMemory, "Kubernetes killed its container for want of memory")
	case deleted:
		return result, false
	default:
		result = mishap(types.ReasonMachineFailed, describe(fmt.Sprintf("the container %s exited with %d, and the runner has not reported", c.Name, end.ExitCode), end.Message))
	}
	result.ExitCode = int(end.ExitCode)
	return result, true
}
