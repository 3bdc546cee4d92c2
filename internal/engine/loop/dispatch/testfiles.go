package dispatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// testFiles returns a tree with the file that tells an attempt which tests to run: the list of a partial run's tests,
// or the timings by which a shard finds its part. As inputs, they reach a task on every executor. Most tasks have neither.
func (d *Dispatcher) testFiles(ctx context.Context, order Order) (types.Digest, error) {
	switch {
	case order.Task.IsPartial():
		var names []byte
		for _, test := range order.Task.OnlyTests {
			names = fmt.Appendln(names, test.Name)
		}
		return d.treeOfFile(spec.TestsFile, names)
	case order.Spec.HasTimings():
		timings, err := d.options.TestResults.ShardTimings(ctx, &order.Task, order.Spec.Shards)
		if errors.Is(err, db.ErrNoCollections) {
			timings, err = []byte("[]"), nil
		}
		if err != nil {
			return types.Digest{}, fmt.Errorf("the timings that divide its tests: %w", err)
		}
		return d.treeOfFile(spec.TimingsFile, timings)
	}
	return types.Digest{}, nil
}

func (d *Dispatcher) treeOfFile(name string, content []byte) (types.Digest, error) {
	digest, err := d.options.Store.Put(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return types.Digest{}, err
	}
	return d.options.Store.Nest(name, cas.Entry{Kind: cas.File, Digest: digest})
}
