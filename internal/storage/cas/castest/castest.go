// Package castest helps to test the executors that use the service's own content store.
package castest

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/executor/executortest"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// Subject returns the contract suite's Subject for an executor that has the pool "p" and keeps its files in store.
func Subject(t *testing.T, e types.TaskExecutor, store *cas.Store) executortest.Subject {
	return executortest.Subject{
		Executor: e, Pool: "p", ShortestLimit: 100 * time.Millisecond, KeepsReports: true, IgnoresNoField: true,
		PutFiles: func(files map[string]string) types.Digest {
			dir := t.TempDir()
			gittest.WriteFiles(t, dir, files)
			return assert.Must(store.Collect(t.Context(), dir, []string{"."}))
		},
		GetFiles: func(tree types.Digest) map[string]string {
			dir := t.TempDir()
			if err := store.Materialize(t.Context(), tree, dir); err != nil {
				t.Fatal(err)
			}
			return gittest.ReadFiles(t, dir)
		},
	}
}
