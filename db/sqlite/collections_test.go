package sqlite

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/sqlread"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func mustOpen(t testing.TB, path string) *store {
	s := assert.Must(Open(t.Context(), path))
	t.Cleanup(func() { assert.Equal(t, "closing", s.Close(), nil) })
	return s.(*store)
}

func TestTheFormatRisesWithTheFirstStoredRecordOnly(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "store.db")
	s, other := mustOpen(t, path), mustOpen(t, path)
	records := []db.Record{{Collection: "c", Key: "k"}}

	err := s.WriteRecords(ctx, db.Batch{Tasks: []*types.Task{{ID: "task"}}}, []db.Record{{Collection: "c", Key: "k", Delete: true}})
	assert.Equal(t, "writing a task and a deletion", err, nil)
	err = s.WriteRecords(ctx, db.Batch{Tasks: []*types.Task{{ID: "task"}}}, records)
	assert.Equal(t, "the second write conflicts", errors.Is(err, db.ErrConflict), true)
	assert.Equal(t, "the format without records", assert.Must(readFormat(ctx, s.Pool)), 1)
	assert.Equal(t, "records", assert.Must(other.GetRecords(ctx, "c", "k")), nil)

	assert.Equal(t, "writing a record", s.WriteRecords(ctx, db.Batch{}, records), nil)
	assert.Equal(t, "the format with a record", assert.Must(readFormat(ctx, s.Pool)), 2)
	assert.Equal(t, "records, for one that opened the file earlier", assert.Must(other.GetRecords(ctx, "c", "k")), records)
	assert.Equal(t, "its own write", other.WriteRecords(ctx, db.Batch{}, records), nil)
	assert.Equal(t, "tasks", len(assert.Must(other.Tasks(ctx, db.TaskQuery{}))), 1)

	assert.Must(s.writer.Exec("PRAGMA user_version = 99"))
	assert.Equal(t, "a newer format is refused", errors.Is(other.WriteRecords(ctx, db.Batch{}, records), db.ErrNewerFormat), true)
}

func TestQueriesOfRecordsUseIndexesAndDoNotSort(t *testing.T) {
	s := mustOpen(t, filepath.Join(t.TempDir(), "store.db"))
	assert.Equal(t, "writing", s.WriteRecords(t.Context(), db.Batch{}, []db.Record{{Collection: "c", Key: "k"}}), nil)
	check := func(want, query string, args ...any) {
		rows := assert.Must(s.writer.Query("EXPLAIN QUERY PLAN "+query, args...))
		defer rows.Close()
		for rows.Next() {
			var id, parent, unused int
			var step string
			if err := rows.Scan(&id, &parent, &unused, &step); err != nil || !strings.Contains(step, want) {
				t.Errorf("want only a search by %s, got %q, %v", want, step, err)
			}
		}
		assert.Equal(t, "reading the plan", rows.Err(), nil)
	}
	for _, descending := range []bool{false, true} {
		query := dialect.RangeQuery(db.RecordQuery{Collection: "c", Descending: descending, Limit: 1}, contract.KeyRange{Start: "a", End: "b"})
		check("(collection=? AND key>? AND key<?)", query.SQL, query.Args...)
	}
	check("records_by_time (time>? AND time<?)", selectOldRecords, 2, 1, 1, sqlread.PageSize)
}

func BenchmarkWriteRecords(b *testing.B) {
	s := mustOpen(b, filepath.Join(b.TempDir(), "store.db"))
	records := make([]db.Record, 100_000)
	for i := range records {
		records[i] = db.Record{Collection: "tests", Key: fmt.Sprintf("repository/task/Test%06d", i), Value: make([]byte, 100), Time: time.Now()}
	}
	for b.Loop() {
		assert.Equal(b, "writing", s.WriteRecords(b.Context(), db.Batch{}, records), nil)
	}
}
