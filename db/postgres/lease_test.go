package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

var first, second = lease.Holder{ID: "1", Name: "first", URL: "http://first:8080"}, lease.Holder{ID: "2", Name: "second"}

func testLease(t *testing.T, options Options) {
	ctx, a, b := t.Context(), mustOpen(t, options), mustOpen(t, options)
	for range 2 {
		assert.Equal(t, "the holder", assert.Must(a.TakeLease(ctx, first, time.Hour)), first)
	}
	age := "UPDATE " + a.schema + ".lease SET renewed = renewed - interval '2 hours'"
	assert.Must(a.readers.Exec(ctx, age))
	assert.Equal(t, "renewing", a.RenewLease(ctx, first), nil)
	assert.Equal(t, "freeing another's", b.FreeLease(ctx, second), nil)
	assert.Equal(t, "the holder after that", assert.Must(b.TakeLease(ctx, second, time.Hour)), first)
	assert.Equal(t, "a write of one that never led, as of a token", b.Write(ctx, oneTask("a")), nil)

	assert.Must(a.readers.Exec(ctx, age))
	assert.Equal(t, "a write under a lease that has run out", a.Write(ctx, oneTask("b")), nil)
	assert.Equal(t, "the holder of that lease", assert.Must(b.TakeLease(ctx, second, time.Hour)), second)
	old := []db.Record{{Collection: "c", Key: "k", Time: time.Unix(1, 0)}}
	assert.Equal(t, "the new leader's write", b.WriteRecords(ctx, db.Batch{}, old), nil)
	_, sweepErr := a.DeleteOldRecords(ctx, time.Now(), nil)
	for _, err := range []error{a.RenewLease(ctx, first), a.Write(ctx, oneTask("c")), sweepErr} {
		assert.Equal(t, "it is lost", errors.Is(err, lease.ErrLost), true)
	}

	assert.Equal(t, "freeing", b.FreeLease(ctx, second), nil)
	assert.Equal(t, "the holder of a freed lease", assert.Must(a.TakeLease(ctx, first, time.Hour)), first)
	assert.Equal(t, "its write", a.Write(ctx, oneTask("d")), nil)
}

func testRacingStandbys(t *testing.T, options Options) {
	var stores []*store
	for range 5 {
		stores = append(stores, mustOpen(t, options))
	}
	for range 10 {
		holders := make([]lease.Holder, len(stores))
		var all sync.WaitGroup
		for i, s := range stores {
			all.Go(func() { holders[i] = assert.Must(s.TakeLease(t.Context(), lease.Holder{ID: fmt.Sprint(i)}, time.Hour)) })
		}
		all.Wait()
		for _, holder := range holders {
			assert.Equal(t, "the holder that each has seen", holder, holders[0])
		}
		assert.Equal(t, "freeing", stores[0].FreeLease(t.Context(), holders[0]), nil)
	}
}

// testFence has a write arrive while a takeover is under way, as if it had been sent just before.
func testFence(t *testing.T, options Options) {
	ctx, old, conn := t.Context(), mustOpen(t, options), connect(t, options)
	assert.Must(old.TakeLease(ctx, first, 0))
	takeover := assert.Must(conn.Begin(ctx))
	assert.Must(takeover.Exec(ctx, fmt.Sprintf(takeLease, old.schema), second.ID, describe(second), 0, len(migrations)))
	written := make(chan error)
	go func() { written <- old.Write(ctx, oneTask("late")) }()
	proctest.Eventually(t, "the write waits", func() bool {
		var waiting bool
		return old.readers.QueryRow(ctx, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted").Scan(&waiting) == nil && waiting
	})
	assert.Equal(t, "committing the takeover", takeover.Commit(ctx), nil)
	assert.Equal(t, "it is lost", errors.Is(<-written, lease.ErrLost), true)
	assert.Equal(t, "tasks", taskIDs(t, old), nil)
}

func testLateWrite(t *testing.T, options Options) {
	p := startProxy(t, &options)
	ctx, s := t.Context(), mustOpen(t, options)
	assert.Must(s.TakeLease(ctx, first, 0))
	assert.Equal(t, "a write that prepares the statement", s.Write(ctx, oneTask("first")), nil)
	deliver := p.cutNextWrite()
	assert.Error(t, "writing", s.Write(ctx, oneTask(marker)), "write to the store")
	assert.Equal(t, "tasks, as the caller finds them", taskIDs(t, s), []types.TaskID{"first"})
	deliver()
	assert.Equal(t, "tasks once the write has arrived", taskIDs(t, s), []types.TaskID{"first"})
	assert.Equal(t, "writing again", s.Write(ctx, oneTask(marker)), nil)
}

func testLostAnswer(t *testing.T, options Options) {
	p := startProxy(t, &options)
	ctx, s := t.Context(), mustOpen(t, options)
	assert.Must(s.TakeLease(ctx, first, 0))
	deliver, batch := p.cutNextWrite(), oneTask(marker)
	err := s.Write(ctx, batch)
	assert.Equal(t, "the outcome is said to be unknown", err != nil && !errors.Is(err, db.ErrConflict), true)
	deliver()
	stored := assert.Must(s.Tasks(ctx, db.TaskQuery{}))
	assert.Equal(t, "versions, as stored and in the batch", []int64{stored[0].Version, batch.Tasks[0].Version}, []int64{1, 0})
	assert.Equal(t, "writing on", s.Write(ctx, db.Batch{Tasks: stored}), nil)
}

// awaitAnswers waits until the store has dropped all its connections to a server that has since been restarted.
func awaitAnswers(t *testing.T, s *store) {
	ctx := t.Context()
	proctest.Eventually(t, "every connection works", func() bool {
		var err error
		for _, conn := range slices.Concat(s.readers.AcquireAllIdle(ctx), s.writers.AcquireAllIdle(ctx), s.leases.AcquireAllIdle(ctx)) {
			err = errors.Join(err, conn.Ping(ctx))
			conn.Release()
		}
		return err == nil
	})
}

// marker is the ID of the task whose write a proxy cuts off.
const marker = "the-marked-task"

// cancelRequestCode follows the length in a request to cancel a statement.
const cancelRequestCode = 80877102

// proxy stands between a store and the server.
type proxy struct {
	// cut, if set, gets the function that delivers the next marked write.
	cut atomic.Pointer[chan func()]
}

// startProxy also points the options at the proxy.
func startProxy(t *testing.T, options *Options) *proxy {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { assert.Equal(t, "closing the proxy", listener.Close(), nil) })
	address := assert.Must(url.Parse(options.URL))
	server := address.Host
	address.Host = listener.Addr().String()
	options.URL = address.String()
	p := &proxy{}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, assert.Must(net.Dial("tcp", server)).(*net.TCPConn))
		}
	}()
	return p
}

// cutNextWrite closes the store's connection when it next sends a marked write, and holds that write back. The function
// that it returns delivers the write, and waits until the server has dealt with it.
func (p *proxy) cutNextWrite() (deliver func()) {
	held := make(chan func(), 1)
	p.cut.Store(&held)
	return func() { (<-held)() }
}

func (p *proxy) relay(client net.Conn, server *net.TCPConn) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		// Once the client is gone, the answers are thrown away.
		_, _ = io.Copy(client, server)
		_, _ = io.Copy(io.Discard, server)
		_, _ = client.Close(), server.Close()
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		// The driver asks for a statement to be canceled when its connection breaks. That request is lost too.
		if err != nil || n >= 8 && binary.BigEndian.Uint32(buffer[4:]) == cancelRequestCode {
			_ = server.Close()
			return
		}
		if bytes.Contains(buffer[:n], []byte(marker)) {
			if held := p.cut.Swap(nil); held != nil {
				*held <- func() {
					assert.Must(server.Write(buffer[:n]))
					_ = server.CloseWrite()
					<-answered
				}
				_ = client.Close()
				return
			}
		}
		_, _ = server.Write(buffer[:n]) // after a failure the other goroutine closes the client
	}
}
