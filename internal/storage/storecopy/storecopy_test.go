package storecopy

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func newStore(t *testing.T) db.DB {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { assert.Equal(t, "closing", store.Close(), nil) })
	return store
}

func filled(t *testing.T) db.DB {
	store, batch := newStore(t), db.Batch{
		Jobs: []*types.Job{{ID: "job"}},
		State: db.State{
			SkipRules: map[string]*types.SkipRule{"rule": {Name: "rule"}}, Streaks: types.Streaks{"kind": 3}, Histories: map[types.Repo][]types.CommitID{"r": {"c"}},
		},
	}
	for i := range 600 {
		batch.Tasks = append(batch.Tasks, &types.Task{ID: types.TaskID(fmt.Sprint(i)), Created: time.Unix(int64(i), 0).UTC(), Discarded: i%2 == 0})
	}
	assert.Equal(t, "writing", store.Write(t.Context(), batch), nil)
	return store
}

// contents leaves out the versions, which are each store's own.
func contents(t *testing.T, store db.DB) db.Batch {
	all := db.Batch{
		Tasks: assert.Must(store.Tasks(t.Context(), db.TaskQuery{WithDiscarded: true})),
		Jobs:  assert.Must(store.Jobs(t.Context(), db.JobQuery{})), State: assert.Must(store.State(t.Context())),
	}
	for _, task := range all.Tasks {
		task.Version = 0
	}
	for _, job := range all.Jobs {
		job.Version = 0
	}
	return all
}

type failing struct {
	db.DB
	writesLeft int
}

func (f *failing) Write(ctx context.Context, batch db.Batch) error {
	if f.writesLeft--; f.writesLeft < 0 {
		return errors.New("cut off")
	}
	return f.DB.Write(ctx, batch)
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestACopyThatIsCutOffIsRefusedUntilItIsFinished(t *testing.T) {
	// The mark, the state, two batches of tasks, the job, and the end of the mark.
	for writes := 1; writes < 6; writes++ {
		from, to := filled(t), newStore(t)
		_, err := Copy(t.Context(), from, "source", &failing{to, writes})
		expectError(t, err, "cut off")
		expectError(t, CheckWhole(t.Context(), to), "unfinished copy of source")
		_, err = Copy(t.Context(), to, "half", newStore(t))
		expectError(t, err, "unfinished copy of source")
		_, err = Copy(t.Context(), from, "other", to)
		expectError(t, err, "another store")

		changed := assert.Must(from.Tasks(t.Context(), db.TaskQuery{}))[:1]
		changed[0].Detail = "changed since"
		assert.Equal(t, "writing", from.Write(t.Context(), db.Batch{Tasks: changed, State: db.State{Streaks: types.Streaks{"kind": 0}}}), nil)
		assert.Equal(t, "counts", assert.Must(Copy(t.Context(), from, "source", to)), Counts{Tasks: 600, Jobs: 1, SkipRules: 1})
		assert.Equal(t, "the copy", contents(t, to), contents(t, from))
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	from, to := filled(t), newStore(t)
	assert.Equal(t, "writing", to.Write(t.Context(), db.Batch{Jobs: []*types.Job{{ID: "own"}}}), nil)
	for _, to := range []db.DB{to, from} {
		before := contents(t, to)
		_, err := Copy(t.Context(), from, "source", to)
		expectError(t, err, "not empty")
		assert.Equal(t, "the destination", contents(t, to), before)
	}
}
