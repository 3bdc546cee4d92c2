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
	// listPause keeps a watch that ends at once from becoming a hot loop.
	listPause = time.Second
)

// Watch implements types.Notifier. Meanwhile it follows the pods, and removes those whose tasks are over.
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
			} else if !retry.Sleep(ctx, time.Until(began.Add(listPause))) {
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// follow lists the pods, and watches them for a while. A watch may go silent, or expire, without a word.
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
	} else if err != nil {
		return fmt.Errorf("watch the pods: %w", err)
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod {
			break
		}
		e.see(ctx, pod, change.Type == watch.Deleted)
	}
	return nil
}

func (e *Executor) relist(ctx context.Context) (version string, _ error) {
	// Only a pod that existed before the list began is missed in it.
	waiting, expected := e.runners.Invited(e.options.Pool)
	missing := map[types.TaskID]bool{}
	for _, t := range waiting {
		expected = append(expected, t.ID)
	}
	e.mutex.Lock()
	for _, id := range expected {
		missing[id] = e.unplaced[id] == ""
	}
	e.mutex.Unlock()
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, version, err := e.pods.list(listing)
	if err != nil {
		return "", err
	}
	for i := range pods {
		delete(missing, types.TaskID(pods[i].Annotations[idNote]))
		e.see(ctx, &pods[i], false)
	}
	for id, isMissing := range missing {
		if isMissing {
			e.runners.Settle(id, vanished())
		}
	}
	return version, nil
}

func (e *Executor) see(ctx context.Context, pod *corev1.Pod, gone bool) {
	id := types.TaskID(pod.Annotations[idNote])
	// A copy that somebody has made of one of ours is theirs.
	if pod.Name != podName(id) {
		return
	}
	// Another pool in the namespace judges its own pods, by its own settings.
	if result, over := e.options.fateOf(pod); pod.Annotations[poolNote] == string(e.options.Pool) && (over || gone) {
		if !over {
			result = vanished()
		}
		e.runners.Settle(id, result)
	}
	if !gone && pod.DeletionTimestamp == nil && e.isOver(ctx, id) {
		e.remove(ctx, id)
	}
}

// isOver also holds for a task that the service does not know.
func (e *Executor) isOver(ctx context.Context, id types.TaskID) bool {
	result, err := e.runners.FindTask(ctx, e.options.Pool, id)
	return result.Status.Done() || errors.Is(err, types.ErrUnknownTask)
}

// remove leaves a failure to the next list.
func (e *Executor) remove(ctx context.Context, id types.TaskID) {
	removing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := e.pods.remove(removing, podName(id)); err != nil && ctx.Err() == nil {
		e.options.Log.Warn("cannot remove a pod", "pod", podName(id), "error", err)
	}
}
