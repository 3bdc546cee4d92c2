// Package notify tells the world what has happened: by signed webhooks, and by
// commit statuses on GitHub.
//
// The loop stores each notice along with its cause, and then hands it over. It is
// deleted once delivered, so one that was under way in a crash comes twice.
package notify

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	callTimeout = 20 * time.Second
	// longestDelay is how long a notice is tried for, and maxWaiting how many a target may fall behind.
	longestDelay = 24 * time.Hour
	maxWaiting   = 10_000
	// maxRefusals is how often an answer that blames the request is put up with. It holds up those behind it.
	maxRefusals = 5
)

var backoff = retry.Policy{First: time.Second, Max: 10 * time.Minute}

// Options say whom to tell.
type Options struct {
	Webhooks []Webhook
	GitHub   map[types.Repo]GitHub
	// BaseURL is that of our pages.
	BaseURL string
	// Describe returns what it can.
	Describe func(context.Context, types.Repo, types.CommitID) repo.Description
	DB       db.DB
	Log      *slog.Logger
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Outbox writes notices and delivers them: to each target in order, and to none at the cost of another.
type Outbox struct {
	Options
	client *http.Client
	lanes  map[string]*lane
}

// lane is one target's queue.
type lane struct {
	log *slog.Logger
	// pace, if set, waits until a call may be made.
	pace    func(context.Context)
	deliver func(ctx context.Context, id string, notice *db.Notice) error

	mutex sync.Mutex
	// waiting is in order. dropped have yet to be deleted from the store.
	waiting []letter
	dropped []string
	arrived chan struct{}
}

type letter struct {
	id string
	*db.Notice
}

// nowhere is the lane of the notices whose target is no longer configured.
const nowhere = ""

// New returns an outbox that delivers once it runs.
func New(options Options) *Outbox {
	o := &Outbox{Options: options, lanes: map[string]*lane{}}
	// A redirect would take a signed body, or a token, to somebody else.
	o.client = &http.Client{
		Transport: options.Transport, Timeout: callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	o.lanes[nowhere] = &lane{log: o.Log, deliver: func(context.Context, string, *db.Notice) error {
		return retry.Permanent(errors.New("its target is no longer configured"))
	}}
	o.addWebhooks()
	o.addGitHub()
	for _, l := range o.lanes {
		l.arrived = make(chan struct{}, 1)
	}
	return o
}

// Send takes stored notices, by their IDs. It does not block, and ignores those that it has.
func (o *Outbox) Send(notices map[string]*db.Notice) {
	for _, id := range slices.Sorted(maps.Keys(notices)) {
		cmp.Or(o.lanes[notices[id].Target], o.lanes[nowhere]).add(letter{id, notices[id]})
	}
}

func (l *lane) add(next letter) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	at, known := slices.BinarySearchFunc(l.waiting, next.id, func(other letter, id string) int { return cmp.Compare(other.id, id) })
	if known || slices.Contains(l.dropped, next.id) {
		return
	}
	l.waiting = slices.Insert(l.waiting, at, next)
	if i := slices.IndexFunc(l.waiting, func(other letter) bool { return other.Subject == next.Subject && other.id != next.id }); i >= 0 && next.Subject != "" {
		l.drop(min(i, at))
	} else if len(l.waiting) > maxWaiting {
		l.log.Error("a notification is dropped, since too many wait", "id", l.waiting[0].id, "limit", maxWaiting)
		l.drop(0)
	}
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

func (l *lane) drop(i int) {
	l.dropped = append(l.dropped, l.waiting[i].id)
	l.waiting = slices.Delete(l.waiting, i, i+1)
}

func (l *lane) first() (letter, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.waiting) == 0 {
		return letter{}, false
	}
	return l.waiting[0], true
}

// Run delivers until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	for _, l := range o.lanes {
		lanes.Go(func() {
			for ctx.Err() == nil {
				if _, waits := l.first(); waits {
					o.forget(ctx, l, l.deliverFirst(ctx))
					continue
				}
				select {
				case <-l.arrived:
				case <-ctx.Done():
				}
			}
		})
	}
	lanes.Wait()
	o.client.CloseIdleConnections()
}

// deliverFirst returns the ID of a notice that is delivered or given up, or "" if ctx ends first.
func (l *lane) deliverFirst(ctx context.Context) string {
	for failures, refusals := 1, 0; ; failures++ {
		if l.pace != nil {
			l.pace(ctx)
		}
		// A newer one may have taken the place of the last.
		next, _ := l.first()
		err := l.deliver(ctx, next.id, next.Notice)
		if err == nil {
			return next.id
		} else if ctx.Err() != nil {
			return ""
		}
		answer, _ := errors.AsType[answerError](err)
		if answer.refuses {
			refusals++
		}
		if retry.IsPermanent(err) || refusals == maxRefusals || time.Since(next.Created) > longestDelay {
			l.log.Error("a notification is given up", "id", next.id, "error", err)
			return next.id
		}
		wait := max(backoff.Delay(failures), answer.wait)
		if l.log.Warn("cannot deliver a notification", "id", next.id, "error", err, "retry_in", wait.Round(time.Millisecond)); !retry.Sleep(ctx, wait) {
			return ""
		}
	}
}

// forget deletes a notice, and those that were dropped. If that fails, they go with the next; a start before then delivers them again.
func (o *Outbox) forget(ctx context.Context, l *lane, id string) {
	l.mutex.Lock()
	if i := slices.IndexFunc(l.waiting, func(other letter) bool { return other.id == id }); i >= 0 {
		l.drop(i)
	}
	gone := map[string]*db.Notice{}
	for _, id := range l.dropped {
		gone[id] = nil
	}
	l.mutex.Unlock()
	if len(gone) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := o.DB.Write(ctx, db.Batch{State: db.State{Notices: gone}}); err != nil {
		l.log.Warn("cannot note that a notification is done with; it may come twice", "error", err)
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.dropped = slices.Delete(l.dropped, 0, len(gone))
}
