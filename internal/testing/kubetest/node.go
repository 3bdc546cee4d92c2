package kubetest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scheduler/scheduler/internal/base/retry"
)

// ErrOutOfMemory is the cause with which ExhaustMemory ends a container's context.
var ErrOutOfMemory = errors.New("the container has reached its memory limit")

// Ended returns the status of a pod whose task container has ended.
func Ended(code int, reason string) string {
	return fmt.Sprintf(`{"phase": %q, "containerStatuses": [{"name": "task", "state": {"terminated": {"exitCode": %d, "reason": %q}}}]}`,
		map[bool]string{true: "Succeeded", false: "Failed"}[code == 0], code, reason)
}

// Waiting returns the status of a pod whose task container has not started.
func Waiting(reason, message string) string {
	return fmt.Sprintf(`{"containerStatuses": [{"name": "task", "state": {"waiting": {"reason": %q, "message": %q}}}]}`, reason, message)
}

// Container runs a pod's task container with the given environment variables, and returns its exit code. The context
// ends when the pod is deleted, which stands for SIGTERM. If its cause is ErrOutOfMemory, it stands for SIGKILL.
type Container func(ctx context.Context, env map[string]string) int

// RunNode stands in for a kubelet until the test ends. It calls run for each pod, for at most maxPods at once.
func (n *Namespace) RunNode(maxPods int, run Container) {
	ctx, stop := context.WithCancel(context.Background())
	var all sync.WaitGroup
	n.t.Cleanup(func() { stop(); all.Wait() })
	all.Go(func() {
		room, seen := make(chan struct{}, maxPods), map[string]context.CancelCauseFunc{}
		for retry.Sleep(ctx, 30*time.Millisecond) {
			present := map[string]bool{}
			for _, pod := range n.Pods() {
				present[pod.Name] = true
				if seen[pod.Name] != nil || len(room) == maxPods {
					continue
				}
				running, cancel := context.WithCancelCause(ctx)
				seen[pod.Name] = cancel
				n.containers.Store(pod.Name, cancel)
				room <- struct{}{}
				all.Go(func() {
					n.runPod(running, &pod, run)
					<-room
				})
			}
			for name, cancel := range seen {
				if !present[name] {
					cancel(nil)
				}
			}
		}
	})
}

// ExhaustMemory kills a pod that RunNode has started, as a node with cgroup v2 does when a container reaches its
// memory limit: not only the largest process dies, but all of them.
func (n *Namespace) ExhaustMemory(pod string) {
	n.t.Helper()
	cancel, started := n.containers.Load(pod)
	if !started {
		n.t.Fatalf("the pod %s has not started", pod)
	}
	cancel.(context.CancelCauseFunc)(ErrOutOfMemory)
}

// runPod runs a pod to its end, and reports its status with containerd's reasons.
func (n *Namespace) runPod(ctx context.Context, pod *corev1.Pod, run Container) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if strings.Contains(c.Image, " ") {
			n.SetStatus(pod.Name, Waiting("InvalidImageName", fmt.Sprintf("Failed to apply default image tag %q", c.Image)))
			return
		}
		if !n.mayPull(ctx, pod, c.Image) {
			n.SetStatus(pod.Name, Waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.Image)))
			return
		}
	}
	env := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	n.SetStatus(pod.Name, `{"phase": "Running"}`)
	code := run(ctx, env)
	reason := "Error"
	switch {
	case errors.Is(context.Cause(ctx), ErrOutOfMemory):
		reason = "OOMKilled"
	case code == 0:
		reason = "Completed"
	}
	n.SetStatus(pod.Name, Ended(code, reason))
}

// mayPull reports whether an image is public, or the pod names its Secret and that is in the pod's own namespace.
func (n *Namespace) mayPull(ctx context.Context, pod *corev1.Pod, image string) bool {
	secret, private := n.PullSecrets[image]
	if !private {
		return true
	}
	named := slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	return named && n.call(http.MethodGet, "secrets/"+secret).Do(ctx).Error() == nil
}
