package dbtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// collections returns the store's optional interface, and skips the test if the store lacks it.
func (s *suite) collections() db.CollectionStore {
	s.Helper()
	store, err := db.Collections(s.store)
	if err != nil {
		s.Skip(err)
	}
	return store
}

func (s *suite) writeRecords(records ...db.Record) {
	s.Helper()
	s.must(s.collections().WriteRecords(s.Context(), db.Batch{}, records))
}

func (s *suite) getRecords(collection db.Collection, keys ...string) []db.Record {
	s.Helper()
	records, err := s.collections().GetRecords(s.Context(), collection, keys...)
	s.must(err)
	return records
}

func (s *suite) listRecords(query db.RecordQuery) []db.Record {
	s.Helper()
	records, err := s.collections().ListRecords(s.Context(), query)
	s.must(err)
	return records
}

func keysOf(records []db.Record) (keys []string) {
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys
}

// manyRecords returns records of the collection "c" in the order of their keys, all with the time epoch.
func manyRecords(count int) (records []db.Record) {
	for i := range count {
		records = append(records, db.Record{Collection: "c", Key: fmt.Sprintf("%05d", i), Value: fmt.Append(nil, i), Time: epoch})
	}
	return records
}

func (s *suite) noRecordsAtFirst() {
	s.writeRecords()
	s.writeRecords(db.Record{Collection: "c", Key: "absent", Delete: true})
	assert.Equal(s, "by key", s.getRecords("c", "absent"), nil)
	assert.Equal(s, "by range", s.listRecords(db.RecordQuery{Collection: "c"}), nil)
	deleted, err := s.collections().DeleteOldRecords(s.Context(), epoch, nil)
	s.must(err)
	assert.Equal(s, "deleted", deleted, 0)
	s.must(s.collections().ExportWithRecords(s.Context(), func(batch db.Batch, records []db.Record) error {
		assert.Equal(s, "the export is empty", batch.Empty() && len(records) == 0, true)
		return nil
	}))
}

func (s *suite) recordRoundTrip() {
	want := []db.Record{
		{Collection: "c", Key: "\x00", Value: []byte("\x00\xff not UTF-8 \xc3"), Time: epoch},
		{Collection: "c", Key: "..", Value: []byte{}, Time: time.Unix(0, 0).UTC()},
		{Collection: "c", Key: "__a/b__ '\"; --%_\xff"},
		{Collection: "c", Key: "late", Time: time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)},
	}
	written := slices.Clone(want)
	written[0].Time = epoch.Add(999 * time.Nanosecond).In(time.FixedZone("east", 3600))
	s.writeRecords(written...)
	s.reopen()
	got := s.listRecords(db.RecordQuery{Collection: "c"})
	assert.Equal(s, "by range", got, want)
	assert.Equal(s, "the zone", got[0].Time.Location().String(), "UTC")
	assert.Equal(s, "by key", s.getRecords("c", want[2].Key, "absent", "..", "\x00", ".."), want[:3])
	assert.Equal(s, "by no key", s.getRecords("c"), nil)
	assert.Equal(s, "in another collection", s.getRecords("d", ".."), nil)
}

func (s *suite) recordReplacement() {
	record := func(key, value string) db.Record {
		return db.Record{Collection: "token", Key: key, Value: []byte(value)}
	}
	deletion := func(key string) db.Record { return db.Record{Collection: "token", Key: key, Delete: true} }
	// A collection has nothing to do with the part of the state that has the same name.
	state := db.State{Tokens: map[string]*types.Token{"deleted": {Name: strings.Repeat("long", 100_000)}}}
	s.must(s.collections().WriteRecords(s.Context(), db.Batch{State: state}, []db.Record{
		{Collection: "token", Key: "replaced", Value: []byte("old"), Time: epoch}, record("deleted", "old"), record("kept", "old"),
	}))
	s.writeRecords(
		record("replaced", "first"), record("replaced", "new"), deletion("deleted"),
		record("brief", "new"), deletion("brief"), deletion("restored"), record("restored", "new"),
	)
	want := []db.Record{record("kept", "old"), record("replaced", "new"), record("restored", "new")}
	assert.Equal(s, "records", s.listRecords(db.RecordQuery{Collection: "token"}), want)
	assert.Equal(s, "state", assert.Must(s.store.State(s.Context())), state)
}

func (s *suite) recordAtomicity() {
	// The second size is more than a store may be able to write in one step.
	for i, count := range []int{2, 700} {
		task := newTask(i, "r", "c", "t")
		task.Version = 7
		batch, records := db.Batch{Tasks: []*types.Task{task}}, manyRecords(count)
		records[0].Delete = i > 0
		before := s.listRecords(db.RecordQuery{Collection: "c"})
		if err := s.collections().WriteRecords(s.Context(), batch, records); !errors.Is(err, db.ErrConflict) {
			s.Fatalf("got %v, want ErrConflict", err)
		}
		assert.Equal(s, "records after a conflict", s.listRecords(db.RecordQuery{Collection: "c"}), before)

		task.Version = 0
		s.must(s.collections().WriteRecords(s.Context(), batch, records))
		assert.Equal(s, "records after a second try", s.listRecords(db.RecordQuery{Collection: "c"}), records[i:])
		assert.Equal(s, "by key", s.getRecords("c", keysOf(records)...), records[i:])
		assert.Equal(s, "the task, with its version raised", s.tasks(db.TaskQuery{ID: task.ID}), batch.Tasks)
	}
}

// recordRanges compares random queries with a plain filter over all keys. The keys are chosen so that sorting
// by UTF-16, by signed bytes or by a language's rules gives the wrong order.
func (s *suite) recordRanges() {
	long := strings.Repeat("k", db.MaxKeyBytes-1)
	keys := []string{
		"\x00", "\x00\x00", "\x01", "%", "10", "9", "B", "_", "a", "a\x00", "a\x00b", "a/", "a/1", "a/2", "a0", "a\xff", "a\xff\xff", "b",
		long, long + "a", long + "b", "\x7f", "\x80", "é", "\uff5e", "\U0001f600", "\xff", "\xff\x00", "\xff\xff",
	}
	slices.Sort(keys)
	var records []db.Record
	for _, collection := range []db.Collection{"b", "c", "c0", "c_", "d"} {
		for _, key := range keys {
			records = append(records, db.Record{Collection: collection, Key: key})
		}
	}
	s.writeRecords(records...)

	queries := []db.RecordQuery{{}, {Descending: true}}
	for _, key := range keys {
		queries = append(queries, db.RecordQuery{Prefix: key, Descending: len(queries)%2 == 0})
	}
	random := rand.New(rand.NewPCG(1, 2))
	bounds := append([]string{"a/15", "c"}, keys...)
	maybe := func(choices []string) string {
		if random.IntN(2) == 0 {
			return ""
		}
		return choices[random.IntN(len(choices))]
	}
	for range 100 {
		queries = append(queries, db.RecordQuery{
			Prefix: maybe([]string{"", "a", "\xff"}), Start: maybe(bounds), End: maybe(bounds), After: maybe(bounds),
			Descending: random.IntN(2) == 0, Limit: random.IntN(6) - 1,
		})
	}
	for _, q := range queries {
		q.Collection = "c"
		assert.Equal(s, fmt.Sprintf("%#v", q), keysOf(s.listRecords(q)), selectKeys(keys, q))
	}

	for _, descending := range []bool{false, true} {
		q := db.RecordQuery{Collection: "c", Descending: descending}
		all := selectKeys(keys, q)
		q.Limit = 4
		for want := range slices.Chunk(all, q.Limit) {
			assert.Equal(s, fmt.Sprintf("the page of %#v", q), keysOf(s.listRecords(q)), want)
			q.After = want[len(want)-1]
		}
		assert.Equal(s, "after the last page", s.listRecords(q), nil)
	}
}

// selectKeys returns the keys that a query should find. The given keys must be in ascending order.
func selectKeys(keys []string, q db.RecordQuery) (selected []string) {
	for _, key := range keys {
		inRange := strings.HasPrefix(key, q.Prefix) && key >= q.Start && (q.End == "" || key < q.End)
		follows := q.After == "" || q.Descending && key < q.After || !q.Descending && key > q.After
		if inRange && follows {
			selected = append(selected, key)
		}
	}
	if q.Descending {
		slices.Reverse(selected)
	}
	if q.Limit > 0 {
		selected = selected[:min(len(selected), q.Limit)]
	}
	return selected
}

func (s *suite) recordLimits() {
	store, tooLong := s.collections(), strings.Repeat("k", db.MaxKeyBytes+1)
	wantRefusal := func(what string, err error) {
		s.Helper()
		if !errors.Is(err, db.ErrInvalidRecord) {
			s.Errorf("%s: got %v, want ErrInvalidRecord", what, err)
		}
	}
	for what, bad := range map[string]db.Record{
		"no name":               {Key: "k"},
		"a long name":           {Collection: db.Collection(tooLong[:db.MaxCollectionBytes+1]), Key: "k"},
		"a name with a capital": {Collection: "C", Key: "k"},
		"a name with a slash":   {Collection: "a/b", Key: "k"},
		"no key":                {Collection: "c"},
		"a long key":            {Collection: "c", Key: tooLong},
		"a long key to delete":  {Collection: "c", Key: tooLong, Delete: true},
		"a long value":          {Collection: "c", Key: "k", Value: make([]byte, db.MaxValueBytes+1)},
		"an early time":         {Collection: "c", Key: "k", Time: time.Unix(-1, 0)},
		"a late time":           {Collection: "c", Key: "k", Time: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		wantRefusal(what, store.WriteRecords(s.Context(), db.Batch{Tasks: manyTasks(1)}, append(manyRecords(1), bad)))
	}
	assert.Equal(s, "tasks", s.tasks(db.TaskQuery{}), nil)
	assert.Equal(s, "records", s.listRecords(db.RecordQuery{Collection: "c"}), nil)

	_, err := store.GetRecords(s.Context(), "c", tooLong)
	wantRefusal("getting a long key", err)
	_, err = store.GetRecords(s.Context(), "", "k")
	wantRefusal("getting without a name", err)
	_, err = store.ListRecords(s.Context(), db.RecordQuery{Collection: "c", Prefix: tooLong})
	wantRefusal("listing by a long prefix", err)
	_, err = store.ListRecords(s.Context(), db.RecordQuery{})
	wantRefusal("listing without a name", err)
}

func (s *suite) largestRecords() {
	if testing.Short() {
		s.Skip("it writes many megabytes")
	}
	name := db.Collection(strings.Repeat("n", db.MaxCollectionBytes))
	var want []db.Record
	for i := range byte(24) {
		key := strings.Repeat("\xff", db.MaxKeyBytes-1) + string([]byte{i})
		want = append(want, db.Record{Collection: name, Key: key, Value: bytes.Repeat([]byte{i}, db.MaxValueBytes), Time: epoch})
	}
	s.writeRecords(want...)
	same := func(a, b db.Record) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) }
	assert.Equal(s, "they are whole by key", slices.EqualFunc(s.getRecords(name, keysOf(want)...), want, same), true)
	slices.Reverse(want)
	got := s.listRecords(db.RecordQuery{Collection: name, Descending: true, Limit: 20})
	assert.Equal(s, "they are whole by range", slices.EqualFunc(got, want[:20], same), true)
}

func (s *suite) oldRecords() {
	cutoff := epoch.Add(time.Hour)
	old := manyRecords(700)
	s.writeRecords(append([]db.Record{
		{Collection: "d", Key: "at the cutoff", Time: cutoff},
		{Collection: "d", Key: "just before", Time: cutoff.Add(-time.Microsecond)},
		{Collection: "d", Key: "loses its time", Time: epoch},
		{Collection: "d", Key: "no time"},
		{Collection: "d", Key: "renewed", Time: epoch},
	}, old...)...)

	// More records are kept than fit on a page, and all have the same time.
	deleted, err := s.collections().DeleteOldRecords(s.Context(), cutoff, func(collection db.Collection, key string) bool {
		switch key {
		case "renewed":
			s.writeRecords(db.Record{Collection: collection, Key: key, Time: cutoff})
		case "loses its time":
			s.writeRecords(db.Record{Collection: collection, Key: key})
		}
		return collection == "c" && key < old[600].Key
	})
	s.must(err)
	assert.Equal(s, "deleted", deleted, 101)
	assert.Equal(s, "those that were kept", s.listRecords(db.RecordQuery{Collection: "c"}), old[:600])

	deleted, err = s.collections().DeleteOldRecords(s.Context(), cutoff, nil)
	s.must(err)
	assert.Equal(s, "deleted when none is kept", deleted, 600)
	assert.Equal(s, "those that are not old", keysOf(s.listRecords(db.RecordQuery{Collection: "d"})), []string{"at the cutoff", "loses its time", "no time", "renewed"})
}

func (s *suite) recordExport() {
	store := s.collections()
	wantTasks, wantRecords := manyTasks(1), append(manyRecords(700), db.Record{Collection: "d", Key: "no time"})
	s.must(store.WriteRecords(s.Context(), db.Batch{Tasks: wantTasks}, wantRecords))
	var gotTasks []*types.Task
	var gotRecords []db.Record
	visits := 0
	s.must(store.ExportWithRecords(s.Context(), func(batch db.Batch, records []db.Record) error {
		gotTasks = append(gotTasks, batch.Tasks...)
		gotRecords = append(gotRecords, records...)
		// None of these changes may show in the export.
		visits++
		changes := []db.Record{{Collection: "later", Key: fmt.Sprint(visits)}}
		for _, r := range wantRecords[680:] {
			changes = append(changes, db.Record{Collection: r.Collection, Key: r.Key, Delete: true})
		}
		return store.WriteRecords(s.Context(), db.Batch{Tasks: []*types.Task{newTask(-visits, "r", "c", "later")}}, changes)
	}))
	slices.SortFunc(gotRecords, func(a, b db.Record) int { return strings.Compare(a.Key, b.Key) })
	assert.Equal(s, "tasks", gotTasks, wantTasks)
	assert.Equal(s, "records", gotRecords, wantRecords)

	stop := errors.New("stop")
	if err := store.ExportWithRecords(s.Context(), func(db.Batch, []db.Record) error { return stop }); !errors.Is(err, stop) {
		s.Errorf("got %v, want the visitor's error", err)
	}
}
