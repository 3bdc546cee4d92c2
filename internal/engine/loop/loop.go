// Package loop connects the planner to the world. It feeds it commits and
// results, stores what it decides, and only then acts on it.
//
// One goroutine owns the planner and does all writing. Everything that can be
// slow, such as a call to an executor, runs in a goroutine of its own and comes
// back as an event, so that one pool never holds up another. Events that arrive
// during a write are stored together by the next.
//
// The planner is never ahead of the store for long: when a write fails, it is
// thrown away and rebuilt, exactly as after a crash.
package loop

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// backoff paces every call that the loop repeats.
var backoff = retry.Policy{First: 500 * time.Millisecond, Max: 30 * time.Second}

// storeAttempts is how often in a row the store may fail before a loop with a goal gives up.
const storeAttempts = 5

// Source is a repository as the loop needs it. A *repowatch.Watcher is one.
type Source interface {
	Repo() types.Repo
	Watch(ctx context.Context, publish func(*repowatch.Snapshot))
	TasksAt(ctx context.Context, commit types.CommitID) (*spec.File, error)
	IsAncestor(ctx context.Context, ancestor, descendant types.CommitID) bool
	Inputs(ctx context.Context, state types.RepoState, inputs spec.Inputs) (types.Digest, error)
	ForgetInputs()
}

// Pool is a pool's executor and settings.
type Pool struct {
	Name     types.Pool
	Executor types.TaskExecutor
	// ExecutorName is for logs, and ExecutorKind for the names of spans.
	ExecutorName, ExecutorKind string
	// Files is the executor's own content store, if it has one. Its pools share it.
	Files *cas.Remote
	// CallTimeout is the deadline of each call to the executor.
	CallTimeout time.Duration
	// PollInterval is how often the executor is asked what no hint has told.
	PollInterval time.Duration
	// ListInterval is the least time between two listings of machines and pending tasks.
	ListInterval time.Duration
	Limits       spec.Limits
	// Quota, if set, paces its triggers.
	Quota *quota.Backoff
	// OwnRunner is set if its tasks are run by our worker's code, which looks for the keys of Limits.Memory itself.
	OwnRunner bool
	// OneMachine is set for a cluster that is listed as one, though its tasks name their nodes.
	OneMachine bool
	// AllowTry lets it run the code of strangers.
	AllowTry bool
	// Secrets are those that its tasks may ask for, by name.
	Secrets map[string]string
}

// Config is all that a loop works with.
type Config struct {
	DB      db.DB
	Store   *cas.Store
	Sources []Source
	Pools   []Pool
	Planner planner.Settings
	// UntilIdle ends Run once nothing runs and nothing is left that can.
	UntilIdle bool
	// Leads, if set, is asked before each trigger whether no other instance can have taken over.
	Leads func() bool
	// JudgeHeads has each head's tasks checked as if they were to start, and those logged that could not.
	JudgeHeads bool
	// StopWorkers, if set, ends the tasks that cannot outlive the service. Their ends are then stored.
	StopWorkers func()
	// Now is the time of day, which may jump. It is by default the system's.
	Now      func() time.Time
	Observer Observer
	// Requests, if set, is answered, and Outbox, if set, is given notices.
	Requests *Requests
	Outbox   *notify.Outbox
	Metrics  *telemetry.Metrics
	Log      *slog.Logger
}

// Observer is told what happens, from the loop's goroutine, once it is stored. It must not block.
type Observer interface {
	// Repository is called with each new snapshot.
	Repository(types.Repo, *repowatch.Snapshot)
	// Task is called when a task was created or its status changed.
	Task(types.Task)
	// Findings is called, at most about once a second, with all that stand.
	Findings([]planner.Culprit, []planner.Obstacle)
}

// Summary is how things stood when Run ended.
type Summary struct {
	Snapshots map[types.Repo]*repowatch.Snapshot
	HeadJobs  []types.Job
	Culprits  []planner.Culprit
	Flakes    []planner.Flake
	Obstacles []planner.Obstacle
}

// Loop is a scheduler.
type Loop struct {
	Config
	sources map[types.Repo]Source
	metrics map[types.Pool]*telemetry.Pool
	// storeWorks and reposRead are for any goroutine.
	storeWorks, reposRead atomic.Bool

	mutex     sync.Mutex
	snapshots map[types.Repo]*repowatch.Snapshot
	// published wakes the session when snapshots has changed.
	published chan struct{}
}

// New returns a loop that can be run once.
func New(config Config) *Loop {
	l := &Loop{Config: config, sources: map[types.Repo]Source{}, snapshots: map[types.Repo]*repowatch.Snapshot{}, published: make(chan struct{}, 1)}
	if l.Requests == nil {
		l.Requests = NewRequests()
	}
	if l.Now == nil {
		l.Now = time.Now
	}
	for _, source := range config.Sources {
		l.sources[source.Repo()] = source
	}
	l.Planner.Pools, l.Planner.Memory = []types.Pool{}, map[types.Pool]spec.MemoryRetry{}
	for _, pool := range config.Pools {
		l.Planner.Pools, l.Planner.Memory[pool.Name] = append(l.Planner.Pools, pool.Name), pool.Limits.Memory
	}
	l.metrics = l.Metrics.SetPools(l.Planner.Pools)
	return l
}

// Ready says why the loop cannot schedule, if that is so. Only withRepos does an unread repository count.
func (l *Loop) Ready(withRepos bool) error {
	switch {
	case !l.storeWorks.Load():
		return errors.New("the store fails, or has not answered yet")
	case withRepos && !l.reposRead.Load():
		return errors.New("a repository has not been read yet")
	}
	return nil
}

// Run schedules until ctx ends or, with UntilIdle, the work does. An error is the store's.
func (l *Loop) Run(ctx context.Context) (*Summary, error) {
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	if l.Outbox != nil {
		watchers.Go(func() { l.Outbox.Run(watching) })
	}
	for _, source := range l.Sources {
		watchers.Go(func() { source.Watch(watching, func(s *repowatch.Snapshot) { l.publish(source.Repo(), s) }) })
	}
	for failures := 0; ; {
		s := newSession(ctx, l)
		err := s.run()
		l.storeWorks.Store(false)
		if err == nil {
			err = s.windUp()
			s.dismiss()
			return s.summary(), err
		}
		s.dismiss()
		if s.storedResult {
			failures = 0
		}
		if failures++; l.UntilIdle && failures == storeAttempts || ctx.Err() != nil {
			return nil, err
		}
		wait := backoff.Delay(failures)
		l.Log.Error("the store failed; scheduling starts again from what it holds", "error", err, "retry_in", wait.Round(time.Millisecond))
		if !retry.Sleep(ctx, wait) {
			return nil, err
		}
	}
}

func (l *Loop) publish(repo types.Repo, snapshot *repowatch.Snapshot) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.snapshots[repo] = snapshot
	select {
	case l.published <- struct{}{}:
	default:
	}
}

func (l *Loop) snapshot(repo types.Repo) *repowatch.Snapshot {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.snapshots[repo]
}

// now is as precise as every store can keep.
func (l *Loop) now() time.Time { return l.Now().UTC().Truncate(time.Microsecond) }
