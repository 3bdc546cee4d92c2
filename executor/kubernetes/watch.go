package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	callTimeout = time.Minute
	// minRelistInterval prevents a watch that ends at once from becoming a hot loop.
	minRelistInterval = time.Second
)

// Watch implements types.Notifier. While it runs, it also follows the pods, ends the tasks whose runner
// will not report, and removes the pods whose tasks are over.
func (e *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return e.runners.WatchInvited(ctx, e.options.Pool, func(id types.TaskID) bool {
			handled := hint(id)
			if e.isOver(ctx, id) {
				e.remove(ctx, id)
			}
			return handled
		})
	})
	group.Go(func() error {
		for {
			began := time.Now()
			if err := e.follow(ctx); err != nil {
				return err
			}
			if !retry.Sleep(ctx, time.Until(began.Add(minRelistInterval))) {
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// follow lists the pods, and then watches them for RelistInterval. A watch can go silent or expire without
// an error, so it is not trusted for longer.
func (e *Executor) follow(ctx context.Context) error {
	version, err := e.relist(ctx)
	if err != nil {
		return fmt.Errorf("list the pods: %w", err)
	}
	watching, cancel := context.WithTimeout(ctx, e.options.RelistInterval)
	defer cancel()
	changes, err := e.pods.watch(watching, version)
	if watching.Err() != nil || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("watch the pods: %w", err)
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod {
			break
		}
		e.handlePod(ctx, pod, change.Type == watch.Deleted)
	}
	return nil
}

// relist handles every pod, and ends the tasks whose pod is gone. It returns the version from which to
// watch.
func (e *Executor) relist(ctx context.Context) (version string, _ error) {
	// A pod counts as gone only if it was known to exist before the list began.
	waiting, expected := e.runners.Invited(e.options.Pool)
	missing := map[types.TaskID]bool{}
	for _, t := range waiting {
		expected = append(expected, t.ID)
	}
	e.mutex.Lock()
	for _, id := range expected {
		_, unconfirmed := e.unconfirmed[id]
		missing[id] = !unconfirmed
	}
	e.mutex.Unlock()
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, version, err := e.pods.list(listing)
	if err != nil {
		return "", err
	}
	for i := range pods {
		delete(missing, types.TaskID(pods[i].Annotations[idAnnotation]))
		e.handlePod(ctx, &pods[i], false)
	}
	for id, isMissing := range missing {
		if isMissing {
			e.runners.Settle(id, podDeleted())
		}
	}
	return version, nil
}

// handlePod ends a task if its pod shows that it is over, and removes the pod of a task that has ended.
func (e *Executor) handlePod(ctx context.Context, pod *corev1.Pod, gone bool) {
	id := types.TaskID(pod.Annotations[idAnnotation])
	// A copy that somebody has made of one of our pods has our labels, but is not ours to touch.
	if pod.Name != podName(id) {
		return
	}
	// Another pool in the namespace judges its own pods, by its own settings.
	if result, over := e.options.resultOfPod(pod); pod.Annotations[poolAnnotation] == string(e.options.Pool) && (over || gone) {
		if !over {
			result = podDeleted()
		}
		if !gone && pod.Annotations[servicesAnnotation] != "" && !e.isOver(ctx, id) {
			result = e.withServiceLogs(ctx, id, pod, result)
		}
		e.runners.Settle(id, result)
	}
	if !gone && pod.DeletionTimestamp == nil && e.isOver(ctx, id) {
		e.remove(ctx, id)
	}
}

// isOver reports whether a task has ended, or is unknown to the service.
func (e *Executor) isOver(ctx context.Context, id types.TaskID) bool {
	result, err := e.runners.FindTask(ctx, e.options.Pool, id)
	return result.Status.Done() || errors.Is(err, types.ErrUnknownTask)
}

// remove deletes a task's pod. If that fails, the next list tries again.
func (e *Executor) remove(ctx context.Context, id types.TaskID) {
	removing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := e.pods.remove(removing, podName(id)); err != nil && ctx.Err() == nil {
		e.options.Log.Warn("cannot remove a pod", "pod", podName(id), "error", err)
	}
}
