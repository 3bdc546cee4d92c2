// Package planner decides what runs next. It keeps blamelists, scores
// candidates, searches for culprits, derives job statuses and matches tasks to
// machines. docs/scheduling.md gives the rules.
//
// It has no I/O, clock or goroutine. Events and the time go in; Plan says what
// to start, and TakeChanges what to store first. Every decision follows from
// the history and the stored records, so a planner that is rebuilt from them
// decides as one that never stopped.
//
// Work is organised by series: one task name in one repository. An event marks
// the series that it can affect, and only those are ranked again. Each keeps
// just its best candidates in the queues.
//
// A Planner is not safe for concurrent use.
package planner

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// DefaultDecay is what a score is worth after its commit has aged 24 hours.
const DefaultDecay = 0.9

// Settings are fixed for a planner's life.
type Settings struct {
	// Decay is in (0, 1]; 1 turns it off.
	Decay float64
	// Search turns the culprit search on.
	Search bool
	// Backfill spends idle machines on commits that a later result already stands for.
	Backfill bool
	// FailFast is Skia's rule that a failed job needs none of its other tasks. It
	// lets one task's failure hide another's, so it is ignored while Search is on.
	FailFast bool
	// IgnoreBefore has Restore discard the tasks that were created earlier.
	IgnoreBefore time.Time
	// ForgiveBefore gives the tasks that the infrastructure failed earlier a new budget. It may have been mended since.
	ForgiveBefore time.Time
	// Pools, unless nil, are the only ones that exist.
	Pools []types.Pool
	// Memory says how each pool's tasks get more.
	Memory map[types.Pool]spec.MemoryRetry
	// NewID makes the ID of a task.
	NewID func() types.TaskID
}

// Records are what a planner keeps in a store.
type Records struct {
	Tasks   []*types.Task
	Jobs    []*types.Job
	Streaks types.Streaks
	Sizes   types.Sizes
}

// Planner holds the state of all repositories and pools.
type Planner struct {
	settings Settings
	// now is the latest round's time, at which try and forced candidates are scored.
	now time.Time

	repos    map[types.Repo]*repo
	requests map[requestKey]*request
	attempts map[types.TaskID]*attempt
	shapes   map[shapeKey]*shape
	pools    map[types.Pool]*pool
	rules    []*skipRule
	streaks  types.Streaks
	sizes    types.Sizes

	staleSeries   []*series
	staleRequests []*request
	changes       changes
	scratch       scratch
}

// New returns a planner that knows nothing yet.
func New(settings Settings) *Planner {
	settings.FailFast = settings.FailFast && !settings.Search
	return &Planner{
		settings: settings,
		repos:    map[types.Repo]*repo{},
		requests: map[requestKey]*request{},
		attempts: map[types.TaskID]*attempt{},
		shapes:   map[shapeKey]*shape{},
		pools:    map[types.Pool]*pool{},
		streaks:  types.Streaks{},
		sizes:    types.Sizes{},
	}
}

// Start is a task to trigger, once the changes that include it are stored.
type Start struct {
	Task *types.Task
	Spec *spec.Task
	// Parents are the successes of its dependencies.
	Parents []*types.Task
	// Failures are the earlier attempts that a machine may have spoiled.
	Failures []types.Failure
	// Scored is the blamelist at the time of the choice. A later choice of the same round may take from it.
	Scored []types.CommitID
	// Due is since when only a machine was missing for it, as far as this planner has seen.
	Due time.Time
}

// changes collects each changed record once.
type changes struct {
	Records
	tasks map[*types.Task]bool
	jobs  map[*types.Job]bool
}

func (c *changes) task(t *types.Task) {
	if c.tasks == nil {
		c.tasks = map[*types.Task]bool{}
	}
	if !c.tasks[t] {
		c.tasks[t] = true
		c.Tasks = append(c.Tasks, t)
	}
}

func (c *changes) job(j *types.Job) {
	if c.jobs == nil {
		c.jobs = map[*types.Job]bool{}
	}
	if !c.jobs[j] {
		c.jobs[j] = true
		c.Jobs = append(c.Jobs, j)
	}
}

func (c *changes) streak(kind types.MachineKind, count int) {
	if c.Streaks == nil {
		c.Streaks = types.Streaks{}
	}
	c.Streaks[kind] = count
}

// TakeChanges returns the records that changed since the last call. They must
// be stored together. They remain the planner's: the caller may set only their
// Version, and a shallow copy is safe to keep.
func (p *Planner) TakeChanges() Records {
	records := p.changes.Records
	p.changes = changes{}
	return records
}

// refresh brings the queues up to date with all events so far.
func (p *Planner) refresh() {
	// Finding a culprit makes other series stale, so the list may grow.
	for i := 0; i < len(p.staleSeries); i++ {
		p.examine(p.staleSeries[i])
	}
	for _, s := range p.staleSeries {
		s.stale = false
		p.rank(s)
	}
	for _, r := range p.staleRequests {
		r.stale = false
		p.rankRequest(r)
	}
	p.staleSeries, p.staleRequests = p.staleSeries[:0], p.staleRequests[:0]
}

func (p *Planner) markStale(s *series) {
	if s != nil && !s.stale {
		s.stale = true
		p.staleSeries = append(p.staleSeries, s)
	}
}

func (p *Planner) markRepoStale(r *repo) {
	for _, s := range r.series {
		p.markStale(s)
	}
}

func (p *Planner) markAllStale() {
	for _, r := range p.repos {
		p.markRepoStale(r)
	}
	for _, r := range p.requests {
		p.markRequestStale(r)
	}
}
