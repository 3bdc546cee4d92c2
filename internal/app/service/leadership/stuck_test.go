//go:build unix

package leadership

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/postgres"
	"github.com/scheduler/scheduler/internal/app/service/watchdog"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// memoryStore keeps a lease, and the names of all who have taken it.
type memoryStore struct {
	mutex   sync.Mutex
	holder  lease.Holder
	renewed time.Time
	takers  []string
}

func (m *memoryStore) TakeLease(_ context.Context, as lease.Holder, life time.Duration) (lease.Holder, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if time.Since(m.renewed) > life {
		m.holder, m.renewed, m.takers = as, time.Now(), append(m.takers, as.Name)
	}
	return m.holder, nil
}

func (m *memoryStore) RenewLease(_ context.Context, as lease.Holder) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.holder != as {
		return lease.ErrLost
	}
	m.renewed = time.Now()
	return nil
}

func (m *memoryStore) FreeLease(_ context.Context, as lease.Holder) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.holder == as {
		m.renewed = time.Time{}
	}
	return nil
}

func (m *memoryStore) history() []string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.takers
}

func newInstance(t *testing.T, store lease.Store, name string) *Leadership {
	l := New(store, func() lease.Holder { return lease.Holder{Name: name, URL: "http://127.0.0.1:1"} }, slog.New(slog.DiscardHandler))
	t.Cleanup(l.Close)
	return l
}

// probes returns the statuses of /healthz and /readyz, with a server that finds no fault of its own.
func probes(l *Leadership) (statuses [2]int) {
	s := &server.Server{ServeMux: http.NewServeMux()}
	s.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	for i, path := range []string{"/healthz", "/readyz"} {
		response := httptest.NewRecorder()
		l.Serve(s, response, httptest.NewRequest(http.MethodGet, path, nil))
		statuses[i] = response.Code
	}
	return statuses
}

// pair is a leader and a standby on the fake clock. Each has a folder that the test can silence.
type pair struct {
	t                       *testing.T
	store                   memoryStore
	first, second           *Leadership
	firstHangs, secondHangs atomic.Bool
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t}
	start := func(name string, hangs *atomic.Bool) *Leadership {
		l := newInstance(t, &p.store, name)
		folder := watchdog.SharedFolder("")
		folder.Probe = func() bool { return !hangs.Load() }
		l.Watchdog.Start(watchdog.Tick, folder)
		return l
	}
	p.first, p.second = start("first", &p.firstHangs), start("second", &p.secondHangs)
	assert.Equal(t, "taking the lease", p.first.Poll(t.Context()), true)
	p.first.FinishTakeover()
	p.pass(10)
	return p
}

// pass lets some seconds go by, in which the standby polls.
func (p *pair) pass(seconds int) {
	for range seconds {
		time.Sleep(time.Second)
		synctest.Wait()
		if !p.second.TookOver() && p.second.Poll(p.t.Context()) {
			p.second.FinishTakeover()
		}
		if p.first.Leads() && p.second.Leads() {
			p.t.Fatal("both lead")
		}
	}
}

func (p *pair) leaders() [2]bool { return [2]bool{p.first.Leads(), p.second.Leads()} }

func TestAStuckLeaderIsReplacedAndLearnsThatWhenItWakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		leading, stop := p.first.UntilLost(t.Context())
		defer stop()
		p.firstHangs.Store(true)
		p.pass(32)
		assert.Equal(t, "who leads before the lease has run out", p.leaders(), [2]bool{false, false})
		assert.Equal(t, "the probes", probes(p.first), [2]int{200, 503})
		p.pass(11)
		assert.Equal(t, "who leads then", p.leaders(), [2]bool{false, true})
		p.pass(120)
		assert.Equal(t, "the probes after minutes", probes(p.first), [2]int{503, 503})
		// Even a lease that is free again is lost, since the other leader may have changed anything.
		p.second.Close()
		p.firstHangs.Store(false)
		p.pass(5)
		assert.Equal(t, "the probes while it recovers", probes(p.first), [2]int{200, 503})
		p.pass(20)
		assert.Equal(t, "the lease is lost", errors.Is(context.Cause(leading), lease.ErrLost), true)
		assert.Equal(t, "who has led", p.store.history(), []string{"first", "second"})
	})
}

func TestTheLeaseStaysWhenAMountHangsForEverybody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		for seconds := 1; seconds < 200; seconds += 3 {
			p.firstHangs.Store(true)
			p.secondHangs.Store(true)
			p.pass(seconds)
			if seconds > 32 {
				assert.Equal(t, "readiness", [2]int{probes(p.first)[1], probes(p.second)[1]}, [2]int{503, 503})
			}
			p.secondHangs.Store(false)
			p.pass(seconds % 2)
			p.firstHangs.Store(false)
			p.pass(40)
			assert.Equal(t, "who leads", p.leaders(), [2]bool{true, false})
			assert.Equal(t, "the standby's probes", probes(p.second), [2]int{200, 200})
		}
		assert.Equal(t, "who has led", p.store.history(), []string{"first"})
	})
}

func TestASlowFolderKeepsTheLeaseButDoesNotTakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		for range 10 {
			p.firstHangs.Store(true)
			p.pass(25)
			assert.Equal(t, "who leads", p.leaders(), [2]bool{true, false})
			p.firstHangs.Store(false)
			p.pass(3)
		}
		p.secondHangs.Store(true)
		p.pass(8)
		p.first.Close()
		p.pass(10)
		assert.Equal(t, "who leads after a stop", p.leaders(), [2]bool{false, false})
		p.secondHangs.Store(false)
		p.pass(4)
		assert.Equal(t, "who leads once the folder answers", p.leaders(), [2]bool{false, true})
	})
}

func TestALoopIsStuckOnlyAfterItHasStartedAndStoodStillForMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var progress atomic.Int64
		l := newInstance(t, nil, "only")
		l.FinishTakeover()
		l.Watchdog.Start(watchdog.Tick, watchdog.Loop(progress.Load))
		time.Sleep(time.Hour)
		for range 5 {
			assert.Equal(t, "the probes", probes(l), [2]int{200, 200})
			progress.Add(1)
			time.Sleep(4 * time.Minute)
		}
		time.Sleep(65 * time.Second)
		assert.Equal(t, "the probes when it is stuck", probes(l), [2]int{200, 503})
		assert.Equal(t, "what is stuck", [2]bool{l.Watchdog.IsStuck("loop"), l.Watchdog.IsStuck("data_folder")}, [2]bool{true, false})
		assert.Equal(t, "an instance without a lease still leads", l.Leads(), true)
	})
}

// impatientStore takes a lease as soon as it has missed one renewal, so that the test need not wait for lease.Life.
type impatientStore struct{ lease.Store }

func (s impatientStore) TakeLease(ctx context.Context, as lease.Holder, _ time.Duration) (lease.Holder, error) {
	return s.Store.TakeLease(ctx, as, 2500*time.Millisecond)
}

// To open a FIFO for writing blocks in the kernel until there is a reader, as a call on a hung mount does.
func TestALeaderThatIsBlockedInItsFolderLosesItsLeaseInPostgres(t *testing.T) {
	database := postgrestest.Start(t)
	open := func() db.DB {
		store := assert.Must(postgres.Open(t.Context(), postgres.Options{URL: database.URL}))
		t.Cleanup(func() { assert.Equal(t, "closing", store.Close(), nil) })
		return store
	}
	firstStore := open()
	first, second := newInstance(t, firstStore.(lease.Store), "first"), newInstance(t, impatientStore{open().(lease.Store)}, "second")
	proctest.Eventually(t, "the first has the lease", func() bool { return first.Poll(t.Context()) })
	first.FinishTakeover()
	leading, stop := first.UntilLost(t.Context())
	defer stop()

	folder := t.TempDir()
	fifo := filepath.Join(folder, watchdog.ProbeFile)
	assert.Equal(t, "making the FIFO", syscall.Mkfifo(fifo, 0o600), nil)
	first.Watchdog.Start(5*time.Millisecond, watchdog.DataFolder(folder))
	proctest.Eventually(t, "the first asks for a restart", func() bool { return probes(first) == [2]int{503, 503} })
	assert.Equal(t, "the first is in doubt", errors.Is(first.Check(), ErrInDoubt), true)
	proctest.Eventually(t, "the second has the lease", func() bool { return second.Poll(t.Context()) })

	reader := assert.Must(os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	defer reader.Close()
	assert.Equal(t, "removing the FIFO", os.Remove(fifo), nil)
	err := firstStore.Write(t.Context(), db.Batch{Tasks: []*types.Task{{ID: "late", Created: time.Now()}}})
	assert.Equal(t, "a late write is refused", errors.Is(err, lease.ErrLost), true)
	proctest.Eventually(t, "the first knows of its loss", func() bool { return errors.Is(context.Cause(leading), lease.ErrLost) })
	first.Close()
}
