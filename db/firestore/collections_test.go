package firestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

var longAgo = time.Unix(1e9, 0).UTC()

func newRecords(count int) (all []db.Record) {
	for i := range count {
		all = append(all, db.Record{Collection: "c", Key: fmt.Sprintf("\xff%04d", i), Value: []byte{0xff}, Time: longAgo})
	}
	return all
}

func (s *store) allRecords(t *testing.T) []db.Record {
	return assert.Must(s.ListRecords(t.Context(), db.RecordQuery{Collection: "c"}))
}

func testFormatOfRecords(t *testing.T, options Options) {
	ctx, queries := t.Context(), &queryLog{}
	s := mustOpen(t, options, queries.option())
	assert.Equal(t, "writing", s.WriteRecords(ctx, db.Batch{Tasks: newTasks(1)}, []db.Record{{Collection: "c", Key: "k", Delete: true}}), nil)
	assert.Equal(t, "the format without records", assert.Must(s.readRoot(ctx)).Format, 1)
	assert.Must(s.DeleteOldRecords(ctx, time.Now(), nil))
	assert.Equal(t, "queries, which could need an index that is not there", len(queries.all), 0)

	assert.Equal(t, "writing", s.WriteRecords(ctx, db.Batch{}, newRecords(1)), nil)
	assert.Equal(t, "the format with a record", assert.Must(s.readRoot(ctx)).Format, 2)

	other := mustOpen(t, options)
	assert.Must(other.TakeLease(ctx, first, time.Hour))
	assert.Equal(t, "writing", other.Write(ctx, db.Batch{Tasks: newTasks(maxChanges + 1)}), nil)
	assert.Equal(t, "the format after other commits", assert.Must(s.readRoot(ctx)).Format, 2)
}

func testCutOffRecords(t *testing.T, options Options) {
	// Two commits write the pages, the third names the journal, and two more apply it.
	const deciding, commits = 3, 5
	for survive := range int32(commits) {
		options.Instance = rand.Text()
		records := newRecords(maxChanges)
		err := openDying(t, options, survive).WriteRecords(t.Context(), db.Batch{Tasks: newTasks(1)}, records)
		assert.Error(t, "writing", err, "the process is gone")

		next := mustOpen(t, options)
		wantFormat, wantTasks := 2, 1
		if survive < deciding {
			wantFormat, wantTasks, records = 0, 0, nil
		}
		what := fmt.Sprintf("after %d commits: ", survive)
		assert.Equal(t, what+"the format, before anybody applies the journal", assert.Must(next.readRoot(t.Context())).Format, wantFormat)
		assert.Equal(t, what+"records", next.allRecords(t), records)
		assert.Equal(t, what+"tasks", len(assert.Must(next.Tasks(t.Context(), db.TaskQuery{}))), wantTasks)
	}
}

// beforeNextCommit returns a store, and a place for a function that is then called once, just before its next transaction commits.
func beforeNextCommit(t *testing.T, options Options) (*store, *atomic.Pointer[func()]) {
	var pause atomic.Pointer[func()]
	return mustOpen(t, options, onCommit(func(request *pb.CommitRequest, send func(bool) error) error {
		if request.GetTransaction() == nil {
			return send(true)
		}
		if during := pause.Swap(nil); during != nil {
			(*during)()
		}
		return send(true)
	})), &pause
}

func testFenceOfRecords(t *testing.T, options Options) {
	ctx := t.Context()
	for what, change := range map[string]func(*store) error{
		"a small write": func(s *store) error { return s.WriteRecords(ctx, db.Batch{}, newRecords(2)) },
		"a large write": func(s *store) error { return s.WriteRecords(ctx, db.Batch{}, newRecords(maxChanges+1)) },
		"a sweep": func(s *store) error {
			_, err := s.DeleteOldRecords(ctx, time.Now(), nil)
			return err
		},
	} {
		options.Instance = rand.Text()
		next := mustOpen(t, options)
		old, pause := beforeNextCommit(t, options)
		assert.Must(old.TakeLease(ctx, first, 0))
		assert.Equal(t, "writing", old.WriteRecords(ctx, db.Batch{}, newRecords(1)), nil)
		pause.Store(new(func() { assert.Must(next.TakeLease(ctx, second, 0)) }))
		assert.Equal(t, what+" finds the lease lost", errors.Is(change(old), lease.ErrLost), true)
		assert.Equal(t, "records after "+what, next.allRecords(t), newRecords(1))
	}
}

func testRecordRenewedDuringASweep(t *testing.T, options Options) {
	ctx, other := t.Context(), mustOpen(t, options)
	s, pause := beforeNextCommit(t, options)
	records := newRecords(2)
	assert.Equal(t, "writing", s.WriteRecords(ctx, db.Batch{}, records), nil)
	records[0].Time = longAgo.Add(time.Hour)
	pause.Store(new(func() { assert.Equal(t, "renewing", other.WriteRecords(ctx, db.Batch{}, records[:1]), nil) }))
	assert.Equal(t, "deleted", assert.Must(s.DeleteOldRecords(ctx, longAgo.Add(time.Minute), nil)), 1)
	assert.Equal(t, "records", s.allRecords(t), records[:1])
}
