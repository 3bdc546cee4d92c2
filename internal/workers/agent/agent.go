// Package agent is a remote worker: package worker, behind the protocol of package fleet.
//
// It keeps each task's log and end on disk until the service has taken them, so
// neither side's restart, nor a bad network, loses or repeats work.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// Options say which service a worker joins, and as what.
type Options struct {
	client.Options
	// Name is by default the host's, with a part of the worker's key.
	Name       types.MachineID
	Pools      []types.Pool
	Dimensions types.Dimensions
	// Slots of zero has tasks share the cores.
	Slots int
	Data  string
	// CacheBytes bounds the files that are kept between tasks. With less than MinFreeBytes on its disk, it takes no tasks.
	CacheBytes, MinFreeBytes int64

	// Memory is how tasks are kept to theirs.
	Memory process.Memory
	// NamedCacheBytes bounds the named caches together.
	NamedCacheBytes int64
	// Guest is set if the token is one task's credential. The worker then runs that task, and leaves.
	Guest bool

	// Program, if set, can be updated. Check runs another's handshake, and returns what keeps it from joining.
	Program *executable.Self
	Check   func(ctx context.Context, path string) error
	// Retry is by default the protocol's.
	Retry retry.Policy
	Grace time.Duration
	Log   *slog.Logger
}

// Agent is a worker that can be run once.
type Agent struct {
	Options
	*link
	id      *pb.WorkerId
	session string
	dir     *datadir.Dir
	store   *cas.Store
	worker  *worker.Worker

	// These are for the goroutine in Run.
	welcome  *pb.HandshakeResponse
	sequence int64

	mutex sync.Mutex
	tasks map[types.TaskID]*task
	// draining is set once it takes no more tasks.
	draining              bool
	trouble, failedUpdate string
	// endPoll has the poll that is held made anew.
	endPoll context.CancelFunc
	// checkouts has a turn for each repository.
	checkouts map[types.Repo]chan struct{}

	carrying sync.WaitGroup
	// untrimmed tells the housekeeping that the cache may have grown.
	untrimmed chan struct{}
}

// Open takes the data folder, and ends what an earlier worker left running there.
func Open(ctx context.Context, options Options) (_ *Agent, err error) {
	a := &Agent{
		Options: options, session: rand.Text(), tasks: map[types.TaskID]*task{}, checkouts: map[types.Repo]chan struct{}{},
		endPoll: func() {}, untrimmed: make(chan struct{}, 1),
	}
	if a.link, err = newLink(options); err != nil {
		return nil, err
	}
	if a.dir, err = datadir.Open(ctx, options.Data); err != nil {
		return nil, err
	}
	if err := a.open(); err != nil {
		return nil, errors.Join(err, a.dir.Close())
	}
	return a, nil
}

func (a *Agent) path(name ...string) string {
	return filepath.Join(a.dir.RemoteWorker(), filepath.Join(name...))
}

func (a *Agent) open() (err error) {
	if err := os.MkdirAll(a.path("tasks"), 0o700); err != nil {
		return err
	}
	key, err := os.ReadFile(a.path("key"))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text())
		err = os.WriteFile(a.path("key"), key, 0o600)
	}
	if err != nil {
		return fmt.Errorf("keep the worker's key: %w", err)
	}
	a.id = &pb.WorkerId{Name: cmp.Or(string(a.Name), defaultName(key)), Key: fmt.Sprintf("%x", key)}
	if a.Guest {
		// Not the stored key: a container that is started again must not pass for the first.
		a.id.Key = a.Token + "." + rand.Text()
	}
	a.store = cas.New(a.path("blobs"))
	if err := a.store.ClearScratch(); err != nil {
		return err
	}
	a.store.IsCache = true
	a.worker, err = worker.Open(worker.Options{
		Dir: a.path("work"), Store: a.store, Fetch: a.fetch, Checkout: a.checkout, Grace: cmp.Or(a.Grace, worker.DefaultGrace), Memory: a.Memory,
	})
	if err == nil && a.worker.Strays > 0 {
		a.Log.Warn("ended processes that an earlier worker left running", "count", a.worker.Strays)
	}
	return err
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// defaultName differs between two workers on one host, and from the embedded one's.
func defaultName(key []byte) string {
	host := strings.Trim(unfitForName.ReplaceAllString(string(worker.ThisMachine(1, nil).ID), "-"), ".-")
	return fmt.Sprintf("%.100s-%.2x", cmp.Or(host, "worker"), sha256.Sum256(key))
}

// Close lets go of the data folder. Run must have returned.
func (a *Agent) Close() error {
	a.worker.Close()
	a.server.Close()
	return a.dir.Close()
}

// Drain has the worker finish its tasks, take no more, and leave.
func (a *Agent) Drain() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.draining = true
	a.endPoll()
}
