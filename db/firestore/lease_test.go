package firestore

import (
	"errors"
	"fmt"
	"testing"
	"time"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var first, second = lease.Holder{ID: "1", Name: "first", URL: "http://first:8080"}, lease.Holder{ID: "2", Name: "second"}

func testLease(t *testing.T, options Options) {
	ctx, a, b := t.Context(), mustOpen(t, options), mustOpen(t, options)
	for range 2 {
		assert.Equal(t, "the holder", assert.Must(a.TakeLease(ctx, first, time.Hour)), first)
	}
	before := assert.Must(a.readLease(ctx)).renewed
	assert.Equal(t, "renewing", a.RenewLease(ctx, first), nil)
	assert.Equal(t, "it is younger", assert.Must(a.readLease(ctx)).renewed.After(before), true)
	assert.Equal(t, "freeing another's", b.FreeLease(ctx, second), nil)
	assert.Equal(t, "the holder", assert.Must(b.TakeLease(ctx, second, time.Hour)), first)
	assert.Equal(t, "a write of one that never led, as of a token", b.Write(ctx, db.Batch{Tasks: newTasks(1)}), nil)
	assert.Equal(t, "the leader's next", a.Write(ctx, db.Batch{Tasks: newTasks(maxChanges + 1)}), nil)
	assert.Equal(t, "freeing", a.FreeLease(ctx, first), nil)
	assert.Equal(t, "the holder", assert.Must(b.TakeLease(ctx, second, time.Hour)), second)
	for _, err := range []error{a.RenewLease(ctx, first), a.Write(ctx, db.Batch{Tasks: newTasks(1)})} {
		assert.Equal(t, "it is lost", errors.Is(err, lease.ErrLost), true)
	}
}

func testFence(t *testing.T, options Options) {
	for _, size := range []int{1, maxChanges + 1} {
		options.Instance += "x"
		ctx, next, pause := t.Context(), mustOpen(t, options), func() {}
		old := mustOpen(t, options, onCommit(func(request *pb.CommitRequest, send func(bool) error) error {
			if request.GetTransaction() != nil {
				pause()
			}
			return send(true)
		}))
		assert.Must(old.TakeLease(ctx, first, 0))
		// The old leader has checked the lease, and is about to commit. It holds no lock that the takeover would wait for.
		pause = func() { assert.Equal(t, "the holder", assert.Must(next.TakeLease(ctx, second, 0)), second) }
		assert.Equal(t, "it is lost", errors.Is(old.Write(ctx, db.Batch{Tasks: newTasks(size)}), lease.ErrLost), true)
		assert.Equal(t, "tasks", len(assert.Must(next.Tasks(ctx, db.TaskQuery{}))), 0)
	}
}

func testLateRenewal(t *testing.T, options Options) {
	ctx, old, tries := t.Context(), mustOpen(t, options), 0
	assert.Must(old.TakeLease(ctx, first, 0))
	next := mustOpen(t, options, onCommit(func(_ *pb.CommitRequest, send func(bool) error) error {
		tries++
		if tries > 1 {
			return errors.Join(send(false), errors.New("enough"))
		}
		assert.Equal(t, "renewing", old.RenewLease(ctx, first), nil)
		return send(true)
	}))
	if holder, _ := next.TakeLease(ctx, second, 0); holder == second {
		t.Error("it was taken in spite of a renewal since the look")
	}
	assert.Equal(t, "the leader's write", old.Write(ctx, db.Batch{Tasks: newTasks(1)}), nil)
}

func testLostAnswer(t *testing.T, options Options) {
	commits := 0
	s := mustOpen(t, options, onCommit(func(_ *pb.CommitRequest, send func(bool) error) error {
		err := send(true)
		commits++
		if err == nil && commits%2 == 1 {
			return status.Error(codes.Unavailable, "the answer is lost")
		}
		return err
	}))
	task := newTasks(1)
	for range 2 {
		commits = 0
		if err := s.Write(t.Context(), db.Batch{Tasks: task}); errors.Is(err, db.ErrConflict) {
			t.Errorf("a batch that is stored is said not to be: %v", err)
		}
		task = assert.Must(s.Tasks(t.Context(), db.TaskQuery{}))
	}
	assert.Equal(t, "the version", task[0].Version, 2)
}

func testBusyLeader(t *testing.T, options Options) {
	ctx, leader := t.Context(), mustOpen(t, options)
	assert.Must(leader.TakeLease(ctx, first, time.Hour))
	commits := 0
	other := mustOpen(t, options, onCommit(func(_ *pb.CommitRequest, send func(bool) error) error {
		commits++
		if commits < 5 {
			assert.Equal(t, "the leader's write", leader.Write(ctx, db.Batch{State: db.State{Told: map[string]bool{"a": true}}}), nil)
		}
		return send(true)
	}))
	commits = 0
	assert.Equal(t, "the other's", other.Write(ctx, db.Batch{State: db.State{Tokens: map[string]*types.Token{"t": {Name: "t"}}}}), nil)
	assert.Equal(t, "commits and tokens", []int{commits, len(assert.Must(leader.State(ctx)).Tokens)}, []int{1, 1})
}

func testJournalDecidedOnce(t *testing.T, options Options) {
	ctx, reader, lose := t.Context(), mustOpen(t, options), false
	s := mustOpen(t, options, onCommit(func(request *pb.CommitRequest, send func(bool) error) error {
		if err := send(true); err != nil || !lose || request.GetTransaction() == nil {
			return err
		}
		lose = false
		assert.Must(reader.State(ctx))
		return status.Error(codes.Unavailable, "the answer is lost")
	}))
	told := map[string]bool{}
	for i := range maxChanges + 1 {
		told[fmt.Sprint(i)] = true
	}
	lose = true
	_ = s.Write(ctx, db.Batch{State: db.State{Told: told}}) // it may report that the outcome is unknown
	assert.Equal(t, "what is stored", assert.Must(reader.State(ctx)).Told, told)
}
