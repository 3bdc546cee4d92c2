package persist

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// testResults holds sets of tests by the IDs that the attempts' summaries give.
type testResults = map[types.Fingerprint]*testresult.Set

// HoldTestResults keeps the results of an attempt that has just ended for the reads that its write will overlap. Such
// a read hands out the written record, and may have fetched it before it had results.
func (w *Writer) HoldTestResults(id types.Fingerprint, set *testresult.Set) {
	put(&w.testResults, id, set)
}

// readTestResults reads the sets of some attempts. It leaves out a set that is damaged or gone, since the planner can do
// without it, and a new session would only fail on it again.
func (s *Store) readTestResults(ctx context.Context, tasks []*types.Task) (testResults, error) {
	results := testResults{}
	for _, task := range tasks {
		if task.Tests != nil && task.Tests.Results != "" && !task.Discarded {
			results[task.Tests.Results] = nil
		}
	}
	ids := slices.Collect(maps.Keys(results))
	sets := make([]*testresult.Set, len(ids))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(maxParallelQueries)
	for i, id := range ids {
		reads.Go(func() (err error) {
			ctx, end := s.beginRead(ctx)
			defer end()
			sets[i], err = s.tests.Set(ctx, id)
			if teststore.IsPermanent(err) {
				s.log.Warn("cannot read stored test results; their attempts count as a whole", "error", err)
				return nil
			}
			return err
		})
	}
	err := reads.Wait()
	for i, id := range ids {
		results[id] = sets[i]
	}
	return results, err
}
