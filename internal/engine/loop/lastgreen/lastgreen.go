// Package lastgreen keeps a ref on a repository's remote at the newest commit of the main branch where every job has passed.
//
// The loop's goroutine decides where the ref belongs (this file), and a background goroutine reads and pushes it (move.go).
// A commit is stored before it is pushed. So even after a crash the service can tell its own value of the ref, which it
// may replace with any commit, from somebody else's, which it may only fast-forward.
package lastgreen

import (
	"log/slog"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/types"
)

const (
	// recheckInterval is how often a ref is read although nothing has changed, in case somebody has moved or deleted
	// it. It is also the longest wait after a failure.
	recheckInterval = 5 * time.Minute
	// maxTried is how many pushes are remembered. Each begins by reading the ref, which shows the fate of those before.
	maxTried = 20
)

// Config says which ref of a repository to keep.
type Config struct {
	Ref types.Ref
	// OnlyBranch is set if the configuration names a single branch to watch, which is then the one to follow.
	OnlyBranch string
	Remote     Remote
}

// Options holds the dependencies of Refs.
type Options struct {
	Planner *planner.Planner
	Events  *event.Queue
	Writer  *persist.Writer
	Repos   *repos.Repos
	Configs map[types.Repo]Config
	// Leads, if set, reports whether it is certain that no other instance has taken over.
	Leads func() bool
	Log   *slog.Logger
}

// Status is how a ref stands.
type Status struct {
	Ref types.Ref
	// At is empty unless the ref was last seen where the service had put it.
	At types.CommitID
	// Problem is why the last try failed, or "".
	Problem string
}

// Refs keeps the refs of all repositories. It is for the loop's goroutine only.
type Refs struct {
	options Options
	byRepo  map[types.Repo]*keptRef
}

type keptRef struct {
	record persist.GreenRef
	// last is the latest move. It waits for the next write if unstored is set, and has not ended if busy is set.
	last           move
	unstored, busy bool
	// failures counts the moves in a row that have failed, and problem is the error of the last.
	failures int
	problem  string
	// next is when the last move is repeated.
	next time.Time
}

// New continues from the stored records.
func New(options Options, stored []persist.GreenRef) *Refs {
	rs := &Refs{options: options, byRepo: map[types.Repo]*keptRef{}}
	for repo, config := range options.Configs {
		rs.byRepo[repo] = &keptRef{record: persist.GreenRef{Repo: repo, Ref: config.Ref}}
	}
	for _, record := range stored {
		if r := rs.byRepo[record.Repo]; r != nil && r.record.Ref == record.Ref {
			r.record = record
		}
	}
	return rs
}

// Status returns how a repository's ref stands, or nil if it has none.
func (rs *Refs) Status(repo types.Repo) *Status {
	r := rs.byRepo[repo]
	if r == nil {
		return nil
	}
	return &Status{Ref: r.record.Ref, At: r.record.At, Problem: r.problem}
}

// Review decides which refs to move. The moves start once they are Stored.
func (rs *Refs) Review() {
	for repo, snapshot := range rs.options.Repos.Snapshots() {
		r := rs.byRepo[repo]
		if r == nil || r.busy || len(snapshot.Branches) == 0 {
			continue
		}
		m := move{Config: rs.options.Configs[repo], main: snapshot.Branches[0], at: r.record.At, leads: rs.options.Leads}
		m.to = rs.options.Planner.LastGreen(repo, m.main.Head)
		m.own = slices.Concat(r.record.Tried, []types.CommitID{r.record.At})
		if m.to == "" {
			m.retracted = slices.DeleteFunc(slices.Clone(m.own), func(id types.CommitID) bool { return !rs.options.Planner.LacksPasses(repo, id) })
		}
		unchanged := m.to == r.last.to && (len(m.retracted) > 0) == (len(r.last.retracted) > 0)
		if unchanged && time.Now().Before(r.next) {
			continue
		}
		if m.to != "" && !slices.Contains(m.own, m.to) {
			r.record.Tried = append(slices.Clone(r.record.Tried[max(0, len(r.record.Tried)-maxTried+1):]), m.to)
			rs.options.Writer.SetGreenRef(r.record)
		}
		r.last, r.unstored, r.busy = m, true, true
	}
}

// Stored starts the moves that were waiting for a write.
func (rs *Refs) Stored() {
	events := rs.options.Events
	for repo, r := range rs.byRepo {
		if !r.unstored {
			continue
		}
		r.unstored = false
		m := r.last
		events.Go(func() {
			at, err := m.run(events.Context())
			events.Post(event.GreenRefMoved{Repo: repo, At: at, Err: err})
		})
	}
}

// Moved takes the outcome of a move.
func (rs *Refs) Moved(e event.GreenRefMoved) {
	r := rs.byRepo[e.Repo]
	r.busy = false
	log := rs.options.Log.With("repo", e.Repo, "ref", r.record.Ref)
	if e.At != r.record.At {
		r.record.At = e.At
		rs.options.Writer.SetGreenRef(r.record)
		log.Info("the last_green ref has moved", "commit", e.At.Short())
	}
	if e.Err == nil {
		r.failures, r.problem, r.next = 0, "", time.Now().Add(recheckInterval)
		return
	}
	if e.Err.Error() != r.problem {
		log.Error("cannot keep the last_green ref up to date; it will be tried again", "error", e.Err)
	}
	r.failures++
	r.problem = e.Err.Error()
	r.next = time.Now().Add(retry.Policy{First: time.Second, Max: recheckInterval}.Delay(r.failures))
}
