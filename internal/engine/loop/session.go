package loop

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	storeTimeout = time.Minute
	// slowStore is when a call to the store is worth a warning, and storeGrace how long one may outlast a stop.
	slowStore        = 10 * time.Second
	storeGrace       = 10 * time.Second
	findingsInterval = time.Second
	// maxEvents bounds a batch, so that a flood of events cannot put off the write.
	maxEvents = 1024
	// linger is how long a write that starts no task waits for one that does. A result is mostly followed by a start.
	linger = 2 * time.Millisecond
)

// session is the life of one planner. Its fields belong to the goroutine in run, unless they say otherwise.
type session struct {
	*Loop
	// ctx ends with the session, and tasks counts the goroutines that then have to return.
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	events chan func()

	planner  *planner.Planner
	pools    map[types.Pool]*pool
	flights  map[types.TaskID]*flight
	refusals map[*spec.Task]*refusal
	applied  map[types.Repo]*repowatch.Snapshot
	// histories and requests are stored records that wait for their repository's first snapshot.
	histories map[types.Repo][]types.CommitID
	requests  []*types.Job
	// reuse is safe for any goroutine.
	reuse reuseLocks

	// These are the store's. changes holds only the keys, oldest first.
	rules   map[string]*types.SkipRule
	pauses  map[types.Pool]*types.Pause
	clocks  map[string]*db.Clock
	changes []string
	news
	nextPeriodic time.Time
	waits        map[waitKey][]time.Duration
	// unanswered is the desk's call at hand, and broken the store's error in one.
	unanswered *call
	broken     error

	// ended (jobs that the planner never had), unsaved, saving and afterSave wait for the next write.
	ended     []*types.Job
	unsaved   db.State
	saving    saving
	afterSave []func()
	// urgent is set if that write must not wait, and overdue while it does.
	urgent  bool
	overdue <-chan time.Time
	// hasNews is set if the findings may have changed, and storedResult once a task's end was stored.
	hasNews, storedResult bool
	// uncounted is set if the backlog may have changed. It is not counted before nextCount.
	uncounted bool
	nextCount time.Time
}

func newSession(ctx context.Context, l *Loop) *session {
	s := &session{
		Loop: l, events: make(chan func(), maxEvents), planner: planner.New(l.Planner),
		pools: map[types.Pool]*pool{}, flights: map[types.TaskID]*flight{}, applied: map[types.Repo]*repowatch.Snapshot{},
		histories: map[types.Repo][]types.CommitID{}, refusals: map[*spec.Task]*refusal{}, waits: map[waitKey][]time.Duration{},
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	for _, config := range l.Pools {
		s.pools[config.Name] = &pool{
			Pool: config, metrics: l.metrics[config.Name], unseen: map[types.TaskID]*flight{},
			calls: executorcall.New(config.Executor, executorcall.Options{Kind: config.ExecutorKind, Pool: config.Name, Timeout: config.CallTimeout}),
		}
		l.metrics[config.Name].Unfinished.Set(0)
	}
	return s
}

// post has the session's goroutine run an event, unless the session is over.
func (s *session) post(event func()) {
	select {
	case s.events <- event:
	case <-s.ctx.Done():
	}
}

func (s *session) warn(log *slog.Logger, message string, err error, wait time.Duration) {
	if s.ctx.Err() == nil {
		log.Warn(message, "error", err, "retry_in", wait.Round(time.Millisecond))
	}
}

// storeContext outlives the session a little, so that a stop seldom leaves a write in doubt.
func (s *session) storeContext() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), storeTimeout)
	stopped := context.AfterFunc(s.ctx, func() {
		retry.Sleep(ctx, storeGrace)
		cancel()
	})
	slow := time.AfterFunc(slowStore, func() {
		s.storeWorks.Store(false)
		s.Log.Warn("the store is slow or away; nothing starts until it answers", "waited", slowStore)
	})
	return ctx, func() {
		stopped()
		slow.Stop()
		cancel()
	}
}

// run returns nil when the work or the context ends, and an error if the store fails.
func (s *session) run() error {
	defer s.tasks.Wait()
	defer s.cancel()
	if err := s.restore(); err != nil {
		return err
	}
	s.watchExecutors()
	findings := time.NewTicker(findingsInterval)
	defer findings.Stop()
	for {
		if err := s.step(); err != nil || s.UntilIdle && s.idle() {
			return err
		}
		if err := s.await(findings.C); err != nil || s.ctx.Err() != nil {
			return err
		}
	}
}

// await waits for something to happen, and then takes up all that has. The order is fixed, so that a simulation replays.
func (s *session) await(ticks <-chan time.Time) error {
	var c *call
	ticked := false
	select {
	case event := <-s.events:
		event()
	case <-s.overdue:
		s.urgent = true
	case <-s.published:
	case c = <-s.Requests.calls:
	case <-ticks:
		ticked = true
	case <-s.ctx.Done():
		return nil
	}
	for range len(s.events) {
		(<-s.events)()
	}
	if _, also := take(ticks); ticked || also {
		if err := s.tick(); err != nil {
			s.unanswered = c
			return err
		}
	}
	if c == nil {
		c, _ = take(s.Requests.calls)
	}
	if c != nil {
		return s.answer(c)
	}
	return nil
}

// take does not wait.
func take[T any](from <-chan T) (value T, found bool) {
	select {
	case value = <-from:
		return value, true
	default:
		return value, false
	}
}

// catchUp comes before others are told of the planner's state. What follows it is stored without delay.
func (s *session) catchUp() error {
	err := s.save()
	s.urgent = true
	return err
}

func (s *session) tick() error {
	if err := s.catchUp(); err != nil {
		return err
	}
	s.expireSkipRules()
	s.startPeriodic()
	s.announceFindings()
	s.tellOfFindings()
	s.countBacklog()
	return nil
}

func (s *session) applySnapshots() error {
	for _, source := range s.Sources {
		if snapshot := s.snapshot(source.Repo()); snapshot != s.applied[source.Repo()] {
			if err := s.apply(source, snapshot); err != nil {
				return err
			}
			s.urgent = true
		}
	}
	return nil
}

// step acts on all that the events so far have changed.
func (s *session) step() error {
	if err := s.applySnapshots(); err != nil {
		return err
	}
	for _, config := range s.Pools {
		s.schedule(s.pools[config.Name])
	}
	if !s.urgent {
		if s.overdue == nil {
			s.overdue = time.After(linger)
		}
		return nil
	} else if err := s.save(); err != nil {
		return err
	}
	s.storeWorks.Store(true)
	s.reposRead.Store(len(s.applied) == len(s.Sources))
	return nil
}

// save stores the planner's changes, and then does what had to wait for that.
func (s *session) save() error {
	s.urgent, s.overdue = false, nil
	changes := s.planner.TakeChanges()
	jobs := slices.Concat(changes.Jobs, s.ended)
	var err error
	if s.Outbox != nil {
		err = s.tellOfJobs(jobs)
	}
	batch := db.Batch{Tasks: changes.Tasks, Jobs: jobs, State: s.unsaved}
	if batch.State.Streaks, batch.State.Sizes = changes.Streaks, changes.Sizes; err == nil && !batch.Empty() {
		ctx, cancel := s.storeContext()
		defer cancel()
		err = s.DB.Write(trace.ContextWithSpan(ctx, s.saving.parent()), batch)
		s.hasNews = true
		s.Requests.version.Add(1)
	}
	if s.saving.end(err); err != nil {
		return err
	}
	if s.Outbox != nil {
		s.Outbox.Send(batch.State.Notices)
	}
	waiting := s.afterSave
	s.ended, s.unsaved, s.saving, s.afterSave = nil, db.State{}, saving{}, nil
	for _, action := range waiting {
		action()
	}
	return nil
}

func (s *session) idle() bool {
	return len(s.applied) == len(s.Sources) && len(s.flights) == 0 && !slices.ContainsFunc(s.Planner.Pools, s.planner.HasWork)
}

func (s *session) obstacles() (all []planner.Obstacle) {
	for _, source := range s.Sources {
		all = append(all, s.planner.Obstacles(source.Repo())...)
	}
	return all
}

func (s *session) announceFindings() {
	if s.hasNews {
		s.hasNews = false
		s.Observer.Findings(s.planner.Culprits(), s.obstacles())
		s.uncounted, s.untold = !s.UntilIdle, true
	}
}

// countBacklog looks at the whole window, and so keeps to a hundredth of the time.
func (s *session) countBacklog() {
	began := time.Now()
	if !s.uncounted || began.Before(s.nextCount) {
		return
	}
	backlogs := s.planner.Backlogs()
	for name, p := range s.pools {
		p.metrics.Backlog.Set(float64(backlogs[name].Tasks))
		p.metrics.Refused.Set(float64(backlogs[name].Refused))
		p.metrics.Stranded.Set(float64(backlogs[name].Stranded))
	}
	s.uncounted, s.nextCount = false, began.Add(100*time.Since(began))
}

func (s *session) summary() *Summary {
	summary := &Summary{Snapshots: maps.Clone(s.applied), Culprits: s.planner.Culprits(), Flakes: s.planner.Flakes(), Obstacles: s.obstacles()}
	for _, source := range s.Sources {
		if snapshot := s.applied[source.Repo()]; snapshot != nil {
			for _, c := range snapshot.Commits {
				if c.Head {
					summary.HeadJobs = append(summary.HeadJobs, s.planner.JobsAt(source.Repo(), c.ID)...)
				}
			}
		}
	}
	return summary
}
