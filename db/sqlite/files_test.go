package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func setMark(ctx context.Context, store db.DB, name db.Mark) error {
	return store.Write(ctx, db.Batch{State: db.State{Marks: map[db.Mark]string{name: "set"}}})
}

func marksIn(t *testing.T, path string) []db.Mark {
	store := assert.Must(Open(t.Context(), path))
	defer store.Close()
	return slices.Sorted(maps.Keys(assert.Must(store.State(t.Context())).Marks))
}

func TestNoWriteIsAcknowledgedOnceAFileIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		lose func(path string) error
		// After a restart, the file with this suffix holds these marks.
		suffix string
		want   []db.Mark
	}{
		"deleted":       {lose: os.Remove},
		"moved":         {func(path string) error { return os.Rename(path, path+".moved") }, ".moved", []db.Mark{"before"}},
		"replaced":      {func(path string) error { return os.Rename(path+".backup", path) }, "", []db.Mark{"backup"}},
		"log deleted":   {func(path string) error { return os.Remove(path + "-wal") }, "", []db.Mark{"before"}},
		"index deleted": {func(path string) error { return os.Remove(path + "-shm") }, "", []db.Mark{"before"}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, path := t.Context(), filepath.Join(t.TempDir(), "store.db")
			backup := assert.Must(Open(ctx, path+".backup"))
			assert.Equal(t, "the backup", []error{setMark(ctx, backup, "backup"), backup.Close()}, []error{nil, nil})
			store := assert.Must(Open(ctx, path))
			assert.Equal(t, "the write before", setMark(ctx, store, "before"), nil)
			assert.Equal(t, "losing the file", c.lose(path), nil)

			assert.Error(t, "the write after", setMark(ctx, store, "after"), "deleted, moved or replaced")
			_, err := store.State(ctx)
			assert.Error(t, "a read that needs a new connection", err, "deleted, moved or replaced")
			assert.Error(t, "closing", store.Close(), "deleted, moved or replaced")
			assert.Equal(t, "after a restart", marksIn(t, path+c.suffix), c.want)
		})
	}
}

func TestAFileThatIsLostDuringAWriteFailsThatWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	s := assert.Must(Open(t.Context(), path)).(*store)
	defer s.Close()
	assert.Error(t, "the write", s.transact(t.Context(), func(*sql.Tx) error { return os.Remove(path) }), "store.db was deleted")
}

func TestAStoreWorksAgainOnceItsFileIsBack(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "store.db")
	store := assert.Must(Open(ctx, path))
	assert.Equal(t, "moving", []error{setMark(ctx, store, "before"), os.Rename(path, path+".moved")}, []error{nil, nil})
	assert.Error(t, "while it is away", setMark(ctx, store, "away"), "move it back")
	assert.Equal(t, "moving back", []error{os.Rename(path+".moved", path), setMark(ctx, store, "back"), store.Close()}, []error{nil, nil, nil})
	assert.Equal(t, "after a restart", marksIn(t, path), []db.Mark{"back", "before"})
}

func TestALinkAndConnectionsThatComeAndGoAreNoLoss(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "link.db")
	assert.Equal(t, "linking", os.Symlink(filepath.Join(t.TempDir(), "store.db"), path), nil)
	s := assert.Must(Open(ctx, path)).(*store)
	// This makes database/sql close the writer's connection, as it may after a canceled call.
	_ = assert.Must(s.writer.Conn(ctx)).Raw(func(any) error { return driver.ErrBadConn })
	assert.Equal(t, "what a second user of the file reads", marksIn(t, path), nil)
	assert.Equal(t, "writing and closing", []error{setMark(ctx, s, "after"), s.Close()}, []error{nil, nil})
}
