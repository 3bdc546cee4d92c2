package firestore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"github.com/google/uuid"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/dbtest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/types"
)

// TestOnTheEmulator starts one emulator for all its subtests. Each subtest has an instance of its own.
func TestOnTheEmulator(t *testing.T) {
	t.Setenv("FIRESTORE_EMULATOR_HOST", "")
	endpoint := emulator.Firestore(t)
	for name, test := range map[string]func(*testing.T, Options){
		"the contract, within the limits and the indexes": testContract,
		"a retried transaction leaks nothing":             testRetries,
		"a large batch is whole wherever it is cut off":   testCutOffJournals,
		"nothing is left behind":                          testNothingLeftBehind,
		"rising IDs are scattered":                        testScattering,
		"a foreign or newer store is refused":             testFormats,
		"a busy leader keeps no token out":                testBusyLeader,
		"a journal is decided once":                       testJournalDecidedOnce,
		"one has the lease":                               testLease,
		"a leader that was paused writes nothing":         testFence,
		"a late renewal beats a takeover":                 testLateRenewal,
		"a lost answer is no conflict":                    testLostAnswer,
		"the first record raises the format":              testFormatOfRecords,
		"records are whole wherever a batch is cut off":   testCutOffRecords,
		"a leader that was paused changes no record":      testFenceOfRecords,
		"a record that is renewed during a sweep stays":   testRecordRenewedDuringASweep,
	} {
		t.Run(name, func(t *testing.T) { test(t, Options{Project: "project", Instance: rand.Text(), Endpoint: endpoint}) })
	}
}

// onCommit intercepts each commit of a client. In around, send(true) sends the commit, and send(false) rolls its
// transaction back.
func onCommit(around func(request *pb.CommitRequest, send func(keep bool) error) error) option.ClientOption {
	return option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			commit, isCommit := request.(*pb.CommitRequest)
			if !isCommit {
				return invoke(ctx, method, request, reply, conn, options...)
			}
			return around(commit, func(keep bool) (err error) {
				if keep {
					return invoke(ctx, method, request, reply, conn, options...)
				}
				if commit.GetTransaction() != nil {
					_, err = pb.NewFirestoreClient(conn).Rollback(ctx, &pb.RollbackRequest{Database: commit.GetDatabase(), Transaction: commit.GetTransaction()})
				}
				return err
			})
		}))
}

func mustOpen(t *testing.T, options Options, more ...option.ClientOption) *store {
	s := assert.Must(open(t.Context(), options, more...))
	t.Cleanup(func() { assert.Equal(t, "closing", s.Close(), nil) })
	return s.(*store)
}

// openDying opens a store whose commits fail after the first few, as if its process had been killed.
func openDying(t *testing.T, options Options, commits int32) *store {
	var made atomic.Int32
	return mustOpen(t, options, onCommit(func(_ *pb.CommitRequest, send func(bool) error) error {
		if made.Add(1) <= commits {
			return send(true)
		}
		return errors.Join(send(false), errors.New("the process is gone"))
	}))
}

func newTasks(count int) (all []*types.Task) {
	for i := range count {
		all = append(all, &types.Task{
			ID: types.TaskID(uuid.Must(uuid.NewV7()).String()), Created: time.Unix(1e9, int64(i)*1000).UTC(), TaskResult: types.TaskResult{Status: types.TaskPending},
		})
	}
	return all
}

func (s *store) names(t *testing.T, in collectionID) (names []string) {
	for _, snapshot := range assert.Must(s.collection(in).Select().Documents(t.Context()).GetAll()) {
		names = append(names, snapshot.Ref.ID)
	}
	return names
}

func testContract(t *testing.T, options Options) {
	slow.Test(t)
	queries := &queryLog{}
	withinLimits := onCommit(func(request *pb.CommitRequest, send func(bool) error) error {
		if size := proto.Size(request); size > 5<<20 {
			t.Errorf("a commit of %d bytes leaves too little of its 10 MiB for index entries", size)
		}
		return send(true)
	})
	dbtest.Run(t, func(t *testing.T) func() (db.DB, error) {
		options.Instance = rand.Text()
		return func() (db.DB, error) { return open(t.Context(), options, withinLimits, queries.option()) }
	})
	checkIndexes(t, queries.all)
}

func testRetries(t *testing.T, options Options) {
	var commits atomic.Int32
	meanwhile := func() {}
	s, other := mustOpen(t, options, onCommit(func(request *pb.CommitRequest, send func(bool) error) error {
		if request.GetTransaction() == nil || commits.Add(1)%2 == 0 {
			return send(true)
		}
		assert.Equal(t, "rolling back", send(false), nil)
		meanwhile()
		return status.Error(codes.Aborted, "contention")
	})), mustOpen(t, options)
	few, many := newTasks(2), newTasks(maxChanges+1)
	for _, batch := range [][]*types.Task{few, few, many} {
		assert.Equal(t, "writing", s.Write(t.Context(), db.Batch{Tasks: batch}), nil)
	}
	assert.Equal(t, "versions", []int64{few[0].Version, many[0].Version}, []int64{2, 1})
	assert.Equal(t, "tasks", len(assert.Must(other.Tasks(t.Context(), db.TaskQuery{}))), 2+len(many))

	// Another process writes between the two tries of a commit, so the second try must find a conflict.
	theirs := *few[0]
	theirs.ReuseKey, few[0].ReuseKey = "theirs", "ours"
	meanwhile = func() {
		assert.Equal(t, "their write", other.Write(t.Context(), db.Batch{Tasks: []*types.Task{&theirs}}), nil)
	}
	if err := s.Write(t.Context(), db.Batch{Tasks: few}); !errors.Is(err, db.ErrConflict) || few[1].Version != 2 {
		t.Errorf("got %v, and the version %d", err, few[1].Version)
	}
	assert.Equal(t, "what stands", assert.Must(other.Tasks(t.Context(), db.TaskQuery{ReuseKey: "theirs"})), []*types.Task{&theirs})
}

func testCutOffJournals(t *testing.T, options Options) {
	// Two commits write the pages, the third names the journal, and two more apply it.
	const decision, commits = 3, 5
	for survive := range int32(commits) {
		for _, nextIsWrite := range []bool{false, true} {
			options.Instance = rand.Text()
			dying := openDying(t, options, survive)
			batch := db.Batch{Tasks: newTasks(maxChanges + 1), State: db.State{Streaks: types.Streaks{"k": 1}}}
			if err := dying.Write(t.Context(), batch); err == nil || errors.Is(err, db.ErrConflict) {
				t.Fatalf("after %d commits: got %v", survive, err)
			}
			next, want := mustOpen(t, options), []int{0, 0}
			if survive >= decision {
				want = []int{len(batch.Tasks), 1}
			}
			if nextIsWrite {
				// The batch's last page must not land on top of this.
				assert.Equal(t, "writing", next.Write(t.Context(), db.Batch{State: db.State{Streaks: types.Streaks{"k": 2}}}), nil)
				want[1] = 2
			}
			got := []int{len(assert.Must(next.Tasks(t.Context(), db.TaskQuery{}))), assert.Must(next.State(t.Context())).Streaks["k"]}
			assert.Equal(t, fmt.Sprintf("tasks and the streak, after %d commits", survive), got, want)
		}
	}
}

func testNothingLeftBehind(t *testing.T, options Options) {
	s, task := mustOpen(t, options), newTasks(1)
	for size, want := range []int{0, 3, 5, 0} {
		task[0].Detail = strings.Repeat("x", []int{0, 1 << 20, 2 << 20, 0}[size])
		assert.Equal(t, "writing", s.Write(t.Context(), db.Batch{Tasks: task}), nil)
		assert.Equal(t, "parts", len(s.names(t, partsCollection)), want)
	}
	for _, text := range []string{strings.Repeat("<", 1<<20), strings.Repeat(`"`, maxInlineBytes/2-2), ""} {
		assert.Equal(t, "writing", s.Write(t.Context(), db.Batch{Tasks: newTasks(maxChanges), State: db.State{Marks: map[db.Mark]string{"m": text}}}), nil)
	}
	assert.Equal(t, "parts, pages and entries", slices.Concat(s.names(t, partsCollection), s.names(t, journalCollection), s.names(t, stateCollection)), nil)

	stale := newTasks(maxChanges + 1)
	stale[0].Version = 7
	if !errors.Is(s.Write(t.Context(), db.Batch{Tasks: stale}), db.ErrConflict) {
		t.Error("no conflict")
	}
	for _, c := range []struct {
		age  time.Duration
		want int
	}{{orphanPageAge, 2}, {0, 0}} {
		assert.Equal(t, "deleting", s.deleteOrphanPages(t.Context(), c.age), nil)
		assert.Equal(t, "orphans", len(s.names(t, journalCollection)), c.want)
	}
}

func testScattering(t *testing.T, options Options) {
	s := mustOpen(t, options)
	assert.Equal(t, "writing", s.Write(t.Context(), db.Batch{Tasks: newTasks(400)}), nil)
	starts := map[byte]bool{}
	for _, name := range s.names(t, tasksCollection) {
		starts[name[0]] = true
	}
	assert.Equal(t, "first characters of the documents' names", len(starts), 16)
}

func testFormats(t *testing.T, options Options) {
	s := mustOpen(t, options)
	if _, err := s.rootRef().Get(t.Context()); status.Code(err) != codes.NotFound {
		t.Errorf("opening alone made the store: %v", err)
	}
	assert.Equal(t, "writing", s.Write(t.Context(), db.Batch{Tasks: newTasks(1)}), nil)
	assert.Equal(t, "the format", assert.Must(s.readRoot(t.Context())).Format, 1)

	assert.Must(s.rootRef().Set(t.Context(), map[string]any{"format": newestFormat + 1, "journal": "of another type"}))
	_, openErr := Open(t.Context(), options)
	_, readErr := s.State(t.Context())
	for _, err := range []error{openErr, readErr, s.Write(t.Context(), db.Batch{Tasks: newTasks(1)})} {
		if !errors.Is(err, db.ErrNewerFormat) {
			t.Errorf("got %v", err)
		}
	}
	assert.Equal(t, "tasks", len(s.names(t, tasksCollection)), 1)

	assert.Must(s.rootRef().Set(t.Context(), map[string]any{"owner": "another program"}))
	if _, err := Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), "not made by scheduler") {
		t.Errorf("got %v", err)
	}
}
