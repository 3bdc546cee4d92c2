package kubernetes

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// absent is a name that no task's pod has.
const absent = "task-none"

// CheckRights returns an error unless the account may get, list, watch and delete pods. It changes
// nothing. [Executor.CheckRequest] checks the right to create them.
func (e *Executor) CheckRights(ctx context.Context) error {
	_, getErr := e.pods.get(ctx, absent)
	_, version, listErr := e.pods.list(ctx)
	events, watchErr := e.pods.watch(ctx, version)
	if watchErr == nil {
		events.Stop()
	}
	verbs := []string{"get", "list", "watch", "delete"}
	var lacking []string
	for i, err := range []error{getErr, listErr, watchErr, e.pods.remove(ctx, absent)} {
		if apierrors.IsForbidden(err) {
			lacking = append(lacking, verbs[i])
			continue
		}
		if err != nil {
			return fmt.Errorf("%s pods in the namespace %s: %w", verbs[i], e.pods.namespace, err)
		}
	}
	if lacking != nil {
		return fmt.Errorf("this account may not %s pods in the namespace %s", strings.Join(lacking, ", "), e.pods.namespace)
	}
	return nil
}

// CheckLogRight returns an error unless the account may read the logs of pods. Tasks run without that right, but the
// logs of their services are lost.
func (e *Executor) CheckLogRight(ctx context.Context) error {
	_, err := e.pods.log(ctx, absent, taskContainer, false)
	switch {
	case apierrors.IsForbidden(err):
		return e.errNoLogRight()
	case apierrors.IsNotFound(err):
		return nil
	}
	return err
}

func (e *Executor) errNoLogRight() error {
	return fmt.Errorf("the scheduler's account may not get pods/log in the namespace %s", e.pods.namespace)
}
