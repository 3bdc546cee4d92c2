package kubernetes

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// CheckRights returns an error unless the account may get, list, watch and delete pods. It changes
// nothing. [Executor.CheckRequest] checks the right to create them.
func (e *Executor) CheckRights(ctx context.Context) error {
	// No task has this name.
	const absent = "task-none"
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
