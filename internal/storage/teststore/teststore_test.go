package teststore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/types"
)

var epoch = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

func openSQLite(t testing.TB) db.CollectionStore {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "store.db")))
	t.Cleanup(func() { _ = store.Close() })
	return assert.Must(db.Collections(store))
}

func openFirestore(t testing.TB) db.CollectionStore {
	store := assert.Must(firestore.Open(t.Context(), firestore.Options{Project: "project", Instance: "instance", Endpoint: emulator.Firestore(t)}))
	t.Cleanup(func() { _ = store.Close() })
	return assert.Must(db.Collections(store))
}

func newAttempt(id types.TaskID, name types.TaskName, age time.Duration) *types.Task {
	t := &types.Task{ID: id, Created: epoch.Add(age)}
	t.Repo, t.Commit, t.Name = "repo", "commit", name
	return t
}

func passing(count int) Results {
	var results Results
	for i := range count {
		name := fmt.Sprintf("TestCase%06d", i)
		test := testresult.Test{Name: types.TestName("shop::" + name), Status: testresult.Passed, Selector: name, File: "shop_test.go"}
		results.Cases = append(results.Cases, testresult.Case{Test: test, Duration: time.Duration(i) * time.Millisecond})
	}
	return results
}

// save also gives the attempt its summary, as the loop would.
func save(t testing.TB, s *Store, attempt *types.Task, results Results) *testresult.Set {
	t.Helper()
	id, set, err := s.Save(t.Context(), attempt, results)
	if err != nil {
		t.Fatal(err)
	}
	attempt.Tests = &types.TestSummary{Results: id, Incomplete: results.Incomplete}
	return set
}

// watched counts the records that are written, and calls a hook before each write.
type watched struct {
	db.CollectionStore
	written map[db.Collection]int
	before  func([]db.Record) error
}

func watch(store db.CollectionStore) *watched {
	return &watched{CollectionStore: store, written: map[db.Collection]int{}, before: func([]db.Record) error { return nil }}
}

func (w *watched) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	if err := w.before(records); err != nil {
		return err
	}
	for _, r := range records {
		w.written[r.Collection]++
	}
	return w.CollectionStore.WriteRecords(ctx, batch, records)
}

func TestResultsComeBackFromEachKindOfStoreAndFromItsCopy(t *testing.T) {
	for name, open := range map[string]func(testing.TB) db.CollectionStore{"sqlite": openSQLite, "firestore": openFirestore} {
		t.Run(name, func(t *testing.T) {
			original, attempt, want := open(t), newAttempt("a", "test[shard=2]", 0), passing(20_000)
			want.Cases[7].Status, want.Cases[7].Message = testresult.Failed, "got 1, want 2\n\x1b[31m"
			want.Cases[900].Status, want.Cases[900].Message = testresult.Flaky, "timed out"
			want.Errors, want.Incomplete = []testresult.Error{{Name: "cart", Message: "does not build"}}, true
			save(t, New(original), attempt, want)
			copied := openSQLite(t)
			assert.Must(storecopy.Copy(t.Context(), original, name, copied))
			for _, store := range []db.DB{original, copied} {
				s := New(store)
				got := assert.Must(s.Load(t.Context(), attempt))
				assert.Equal(t, "the cases are equal", slices.Equal(got.Cases, want.Cases), true)
				assert.Equal(t, "errors", got.Errors, want.Errors)
				assert.Equal(t, "suites", assert.Must(s.Suites(t.Context(), "repo")), []types.TaskName{"test"})
				assert.Equal(t, "history", assert.Must(s.Attempts(t.Context(), Query{Repo: "repo", Suite: "test"})),
					[]Attempt{{ID: "a", TaskKey: attempt.TaskKey, Created: epoch, Results: attempt.Tests.Results, Incomplete: true}})
			}
		})
	}
}

func TestCostFollowsTheNews(t *testing.T) {
	store := watch(openSQLite(t))
	s, results := New(store), passing(5000)
	first := save(t, s, newAttempt("a", "test", 0), results)
	shared := func(id types.TaskID) [2]int {
		clear(store.written)
		save(t, s, newAttempt(id, "test", time.Minute), results)
		return [2]int{store.written[setsCollection], store.written[chunksCollection]}
	}
	results.Cases[10].Duration = time.Hour
	assert.Equal(t, "lists and chunks without news", shared("b"), [2]int{0, 0})
	assert.Equal(t, "lists and chunks of a repeated save", shared("b"), [2]int{0, 0})
	assert.Equal(t, "the set is shared", save(t, s, newAttempt("b", "test", time.Minute), results) == first, true)
	results.Cases[10].Status = testresult.Failed
	assert.Equal(t, "lists and chunks for a failure", shared("c"), [2]int{1, 1})
	assert.Equal(t, "attempts", len(assert.Must(s.Attempts(t.Context(), Query{Repo: "repo", Suite: "test"}))), 3)
}

func TestMemoryIsSharedWhileInUseAndThenFreed(t *testing.T) {
	store, a, b, results := openSQLite(t), newAttempt("a", "test", 0), newAttempt("b", "test", 0), passing(5000)
	save(t, New(store), a, results)
	results.Cases[0].Status = testresult.Failed
	save(t, New(store), b, results)
	s := New(store)
	held := func() int {
		s.chunks.mu.Lock()
		defer s.chunks.mu.Unlock()
		return len(s.chunks.byHash)
	}
	first := assert.Must(s.Set(t.Context(), a.Tests.Results))
	chunks := held()
	second := assert.Must(s.Set(t.Context(), b.Tests.Results))
	assert.Equal(t, "chunks of both sets", held(), chunks+1)
	runtime.KeepAlive(first)
	runtime.KeepAlive(second)
	for deadline := time.Now().Add(time.Minute); held() > 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("%d chunks are still held", held())
		}
	}
}

func TestFindGivesATestAndItsIndex(t *testing.T) {
	store, attempt, results := openSQLite(t), newAttempt("a", "test", 0), passing(1500)
	save(t, New(store), attempt, results)
	s := New(store)
	for i, c := range results.Cases {
		test, index, err := s.Find(t.Context(), attempt.Tests.Results, c.Name)
		if err != nil || test != c.Test || index != i {
			t.Fatalf("test %d: got %v at %d, %v", i, test, index, err)
		}
	}
	for _, name := range []types.TestName{"a", "shop::TestCase000700x", "z"} {
		test, index, err := s.Find(t.Context(), attempt.Tests.Results, name)
		if err != nil || test.Status != testresult.Absent || index != -1 {
			t.Errorf("%s: got %v at %d, %v", name, test, index, err)
		}
	}
}

func TestHistoryIsPagedNewestFirstAcrossShards(t *testing.T) {
	s := New(openSQLite(t))
	try, reused, elsewhere := newAttempt("try", "test", 9), newAttempt("reused", "test", 9), newAttempt("elsewhere", "other", 9)
	try.Patch.Ref, reused.ReusedFrom, elsewhere.Repo = "refs/try/1", "a", "repo2"
	for _, attempt := range []*types.Task{
		newAttempt("d", "test", 0), newAttempt("a", "test[shard=1]", time.Hour), newAttempt("b", "test[shard=2]", time.Hour), newAttempt("c", "test[shard=1]", 2*time.Hour),
		newAttempt("e", "test[os=Mac,shard=1]", 0), newAttempt("f", "tests", 0), try, reused, elsewhere,
	} {
		save(t, s, attempt, passing(2))
	}
	var got []types.TaskID
	for query := (Query{Repo: "repo", Suite: "test", Limit: 2}); ; {
		page := assert.Must(s.Attempts(t.Context(), query))
		if len(page) == 0 {
			break
		}
		for _, attempt := range page {
			got = append(got, attempt.ID)
			query.Before = attempt.Position()
		}
	}
	assert.Equal(t, "attempts", got, []types.TaskID{"c", "b", "a", "d"})
	assert.Equal(t, "suites", assert.Must(s.Suites(t.Context(), "repo")), []types.TaskName{"test", "test[os=Mac]", "tests"})
	assert.Equal(t, "a try job's tests", len(assert.Must(s.Load(t.Context(), try)).Cases), 2)
}

func TestMessagesAreCappedAndSpanRecords(t *testing.T) {
	store, attempt, results := watch(openSQLite(t)), newAttempt("a", "test", 0), passing(1500)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range results.Cases {
		var noise strings.Builder
		for range 1000 {
			noise.WriteRune(rune(0x4e00 + random.IntN(0x5000)))
		}
		results.Cases[i].Status, results.Cases[i].Message = testresult.Failed, noise.String()
	}
	results.Cases[0].Status, results.Cases[1].Message = testresult.Flaky, "short"
	s := New(store)
	save(t, s, attempt, results)
	assert.Equal(t, "records of durations and messages", store.written[detailsCollection], 3)
	messages := assert.Must(s.Messages(t.Context(), "a"))
	total := 0
	for _, message := range messages.ByTest {
		total += len(message)
		assert.Equal(t, "a shortened message is UTF-8", utf8.ValidString(message), true)
	}
	if total > MaxMessageBytes || total < MaxMessageBytes*9/10 {
		t.Errorf("the messages have %d bytes", total)
	}
	assert.Equal(t, "kept and omitted", [2]int{len(messages.ByTest), messages.Omitted}, [2]int{MaxMessages, 500})
	assert.Equal(t, "the flaky test's message", messages.ByTest[results.Cases[0].Name], "")
	assert.Equal(t, "a short message", messages.ByTest[results.Cases[1].Name], "short")

	save(t, s, attempt, passing(1500))
	assert.Equal(t, "messages after a smaller save", len(assert.Must(s.Messages(t.Context(), "a")).ByTest), 0)
}

func TestADamagedRecordIsAClearError(t *testing.T) {
	var c compressor
	damages := map[string]func([]byte) []byte{
		"cut off":  func(value []byte) []byte { return value[:len(value)/2] },
		"replaced": func([]byte) []byte { return c.compress([]byte{format, 0xff}) },
		"later":    func([]byte) []byte { return c.compress([]byte{format + 1}) },
	}
	for _, collection := range []db.Collection{chunksCollection, setsCollection, detailsCollection, historyCollection} {
		for name, damage := range damages {
			store, attempt := openSQLite(t), newAttempt("a", "test", 0)
			save(t, New(store), attempt, passing(10))
			records := assert.Must(store.ListRecords(t.Context(), db.RecordQuery{Collection: collection}))
			for i := range records {
				records[i].Value = damage(records[i].Value)
			}
			assert.Equal(t, "write", store.WriteRecords(t.Context(), db.Batch{}, records), nil)
			read := func() error {
				_, loadErr := New(store).Load(t.Context(), attempt)
				_, listErr := New(store).Suites(t.Context(), "repo")
				return errors.Join(loadErr, listErr)
			}
			err := read()
			assert.Error(t, name, err, string(collection))
			assert.Equal(t, "damaged", errors.Is(err, ErrDamaged), true)
			save(t, New(store), newAttempt("a", "test", 0), passing(10))
			save(t, New(store), newAttempt("b", "test", sharedTimeStep), passing(10))
			assert.Equal(t, "the error after later saves", read(), nil)
		}
	}
}

func TestWhatWasNeverStoredIsNotFound(t *testing.T) {
	store := openSQLite(t)
	_, setErr := New(store).Set(t.Context(), types.Fingerprint(hash{}.String()))
	_, idErr := New(store).Set(t.Context(), "")
	_, durationsErr := New(store).Durations(t.Context(), "a")
	for _, err := range []error{setErr, idErr, durationsErr} {
		assert.Equal(t, "not found", errors.Is(err, ErrNotFound), true)
	}
	_, _, err := New(struct{ db.DB }{store}).Save(t.Context(), newAttempt("a", "test", 0), passing(1))
	assert.Equal(t, "a store without collections", errors.Is(err, db.ErrNoCollections), true)
}

func TestASaveCanBeRepeatedAfterAnyFailedWrite(t *testing.T) {
	results := passing(20_000)
	for failAt := range 3 {
		store, attempt, writes := watch(openSQLite(t)), newAttempt("a", "test", 0), 0
		store.before = func([]db.Record) error {
			writes++
			if writes == failAt+1 {
				return errors.New("away")
			}
			return nil
		}
		s := New(store)
		_, _, err := s.Save(t.Context(), attempt, results)
		assert.Error(t, "the first save", err, "away")
		assert.Equal(t, "permanent", IsPermanent(err), false)
		save(t, s, attempt, results)
		assert.Equal(t, "cases", len(assert.Must(New(store).Load(t.Context(), attempt)).Cases), len(results.Cases))
	}
}

// The sweep runs before each of the save's writes in turn, and the save runs at each of the sweep's questions in turn.
func TestASweepThatOverlapsASaveSparesItsChunks(t *testing.T) {
	const later = 24 * time.Hour
	results := passing(600)
	for moment := range 8 {
		for _, sweepIsInner := range []bool{true, false} {
			store := watch(openSQLite(t))
			s, attempt, calls := New(store), newAttempt("new", "test", later), 0
			save(t, s, newAttempt("old", "test", 0), results)
			sweep := func(asked func()) {
				assert.Must(store.DeleteOldRecords(t.Context(), attempt.Created, func(db.Collection, string) bool { asked(); return false }))
			}
			atMoment := func(do func()) {
				if calls == moment {
					do()
				}
				calls++
			}
			if sweepIsInner {
				store.before = func([]db.Record) error { atMoment(func() { sweep(func() {}) }); return nil }
			} else {
				sweep(func() { atMoment(func() { save(t, s, attempt, results) }) })
			}
			if attempt.Tests == nil {
				save(t, s, attempt, results)
			}
			sweep(func() {})
			assert.Equal(t, "cases", len(assert.Must(New(store).Load(t.Context(), attempt)).Cases), len(results.Cases))
		}
	}
}
