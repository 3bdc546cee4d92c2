// Package hostbridge connects a repository's git host to the loop. It runs outside the loop's goroutine, and reaches the
// loop through loop.Requests like any other caller.
//
// Inwards, it polls the host for requests to land (requests.go), remembers which it has handled (cursor.go), and
// decides whether a change may be queued and land (admission.go), and stay (watch.go). A webhook only brings the next
// poll forward, apart from the button that runs jobs again (rerun.go).
//
// Outwards, it shows each entry of a queue on its change (entries.go), comments on the change that brought a culprit
// (culprits.go), and finds the failed tests that go with a status (failures.go). The outbox drives these from stored
// notices, so they survive a restart and a host that is away.
package hostbridge

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

const (
	// minPollPause keeps a flood of webhooks from using up the host's rate limit.
	minPollPause = time.Second
	// maxWaitingHints is how many hints are kept. Polling makes up for a change that is dropped beyond it.
	maxWaitingHints = 100
)

// Loop is the part of loop.Requests that a bridge uses.
type Loop interface {
	Land(context.Context, loop.LandRequest) (mergequeue.Entry, error)
	RemoveEntry(ctx context.Context, by types.Actor, id mergequeue.EntryID, reason string) (mergequeue.Entry, error)
	Queues(context.Context) ([]loop.QueueView, error)
	Overview(context.Context) (*loop.Overview, error)
}

// Options describe one repository and its host.
type Options struct {
	Repo types.Repo
	Host githost.Host
	// Kind, such as "github", goes before the name of a user of the host in the audit log.
	Kind string
	// Context is the name of the status of a commit on a branch.
	Context string
	// Targets are the branches that have a merge queue, without "refs/heads/". Without any, the host is not polled.
	Targets      []string
	PollInterval time.Duration
	// BaseURL is the address of our pages.
	BaseURL string

	Loop Loop
	DB   db.DB
	// HasFile reports whether a commit has a file.
	HasFile func(ctx context.Context, commit types.CommitID, path string) bool
	// MergeOf returns the merge that brought a commit to the main branch, or "" if it did not come by a merge.
	MergeOf func(context.Context, types.CommitID) (types.CommitID, error)
	// RunAgain starts the jobs of a commit again: those of a try run if there is a ref, and otherwise those that failed.
	RunAgain func(ctx context.Context, by types.Actor, commit types.CommitID, ref types.Ref) error
	Log      *slog.Logger
}

// Bridge is safe for concurrent use.
type Bridge struct {
	options Options
	// changed holds the changes that webhooks have named, and reruns what they have asked to run again.
	changed chan githost.Number
	reruns  chan githost.Rerun
	// commenting is held while a comment is written, because two writers would each find none and create one.
	commenting sync.Mutex
}

// New returns a bridge, which takes no requests before Run.
func New(options Options) *Bridge {
	return &Bridge{options: options, changed: make(chan githost.Number, maxWaitingHints), reruns: make(chan githost.Rerun, maxWaitingHints)}
}

// Hint takes what a webhook has said. It does not block.
func (b *Bridge) Hint(hint githost.Hint) {
	if hint.Change != 0 {
		select {
		case b.changed <- hint.Change:
		default:
		}
	}
	if hint.Rerun != nil {
		select {
		case b.reruns <- *hint.Rerun:
		default:
			b.options.Log.Warn("a request to run jobs again is dropped, since too many wait", "limit", maxWaitingHints)
		}
	}
}

// Run works until ctx ends.
func (b *Bridge) Run(ctx context.Context) {
	var duties sync.WaitGroup
	duties.Go(func() { b.takeReruns(ctx) })
	if len(b.options.Targets) > 0 {
		duties.Go(func() { b.poll(ctx) })
	}
	duties.Wait()
}

func (b *Bridge) poll(ctx context.Context) {
	requests, watch := newRequestTaker(b), &entryWatch{bridge: b}
	backoff := retry.Policy{First: minPollPause, Max: max(b.options.PollInterval, time.Minute)}
	hinted := map[githost.Number]bool{}
	for failures := 0; ; {
		err := requests.take(ctx)
		if !githost.Is(err, githost.RateLimited) {
			// If both have failed, only the check can have met a rate limit, and githost.RetryAt reads the first error.
			err = errors.Join(watch.check(ctx, hinted), err)
		}
		pause, interval := min(minPollPause, b.options.PollInterval), b.options.PollInterval
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			failures++
			interval = max(backoff.Delay(failures), time.Until(githost.RetryAt(err)))
			pause = max(pause, time.Until(githost.RetryAt(err)))
			// The first failure is logged, and then ever fewer of them.
			if failures&(failures-1) == 0 {
				b.options.Log.Warn("cannot take requests to land from the git host; none is lost", "error", err, "failures", failures)
			}
		case failures > 0:
			failures = 0
			b.options.Log.Info("requests to land are taken from the git host again")
		}
		retry.Sleep(ctx, pause)
		hinted = b.awaitHints(ctx, interval-pause)
	}
}

// awaitHints returns the changes that webhooks have named, as soon as there is one or the time has passed.
func (b *Bridge) awaitHints(ctx context.Context, limit time.Duration) map[githost.Number]bool {
	hinted := map[githost.Number]bool{}
	select {
	case number := <-b.changed:
		hinted[number] = true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	for range len(b.changed) {
		hinted[<-b.changed] = true
	}
	return hinted
}

// views returns the repository's queues.
func (b *Bridge) views(ctx context.Context) (ours []loop.QueueView, _ error) {
	views, err := b.options.Loop.Queues(ctx)
	for _, view := range views {
		if view.Repo == b.options.Repo {
			ours = append(ours, view)
		}
	}
	return ours, err
}

func (b *Bridge) actor(user githost.User) types.Actor {
	return types.Actor(b.options.Kind + ":" + string(user))
}

func (b *Bridge) setComment(ctx context.Context, number githost.Number, comment githost.Comment) error {
	b.commenting.Lock()
	defer b.commenting.Unlock()
	return b.options.Host.SetComment(ctx, number, comment)
}

// isFinal reports whether the host has refused a call in a way that waiting will not change.
func isFinal(err error) bool {
	return githost.Is(err, githost.Denied) || githost.Is(err, githost.NotFound) || githost.Is(err, githost.Invalid)
}
