// Package notify words and delivers notifications: signed webhooks (webhook.go), and commit statuses on a git host
// (status.go and githost.go).
//
// Events (event.go) also go to Slack (slack.go), and a route (route.go) says which of them a receiver gets.
//
// The loop stores each notification, as a db.Notice, in the same batch as its cause, and then hands it to the
// Outbox. The notice is deleted only once it has been delivered. So none is lost in a crash, but one that was being
// sent at that moment is sent twice.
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
	callTimeout   = 20 * time.Second
	deleteTimeout = 5 * time.Second
)

// Options say who is notified.
type Options struct {
	Webhooks []Webhook
	Slack    []Slack
	Hosts    map[types.Repo]Host
	// EntryFollowers holds whoever follows the merge queues of each repository.
	EntryFollowers map[types.Repo]EntryFollower
	// MovedTo holds the present URL of each repository whose identity is an earlier one.
	MovedTo map[types.Repo]string
	// BaseURL is the address of our pages, to which notifications link.
	BaseURL string
	// Describe returns a commit's subject and author. They are empty if git cannot provide them.
	Describe func(context.Context, types.Repo, types.CommitID) repo.Description
	// Message, if set, returns why the first of some tests failed in an attempt, or "".
	Message func(context.Context, types.TaskID, []types.TestName) string
	// Resolve returns the commit that a revision names, in git's notation.
	Resolve func(ctx context.Context, repo types.Repo, revision string) (types.CommitID, error)
	// DB is where delivered notices are deleted.
	DB  db.DB
	Log *slog.Logger
	// OnAbandoned, if set, is called for each notice that is given up or dropped. It must not block.
	OnAbandoned func()
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Outbox creates notices and delivers them. Each target, which is a webhook or a repository's commit statuses, has
// a queue and a goroutine of its own. So a target gets its notices in order, and one that is down delays no other.
type Outbox struct {
	Options
	client *http.Client
	// queues are by db.Notice.Target.
	queues map[string]*queue
	// subscriptions are the receivers of events.
	subscriptions []subscription
}

// unknownTarget is the key of the queue for the notices whose target is no longer configured.
const unknownTarget = ""

// New returns an outbox, which delivers nothing before Run.
func New(options Options) *Outbox {
	o := &Outbox{Options: options, client: newClient(options.Transport), queues: map[string]*queue{}}
	o.queues[unknownTarget] = &queue{log: o.Log, deliver: func(context.Context, string, *db.Notice) error {
		return retry.Permanent(errors.New("its target is no longer configured"))
	}}
	o.addWebhooks()
	o.addSlack()
	o.addHosts()
	o.addEntryFollowers()
	for _, q := range o.queues {
		q.arrived = make(chan struct{}, 1)
		q.onAbandoned = options.OnAbandoned
	}
	// Whoever has removed a target does not miss its notices.
	o.queues[unknownTarget].onAbandoned = nil
	return o
}

// Send queues notices that have been stored, given by their IDs. It does not block. It ignores a notice that it
// already has, so a loop that has recovered from a failed write can send all stored notices again.
func (o *Outbox) Send(notices map[string]*db.Notice) {
	for _, id := range slices.Sorted(maps.Keys(notices)) {
		notice := notices[id]
		cmp.Or(o.queues[notice.Target], o.queues[unknownTarget]).add(queuedNotice{id, notice})
	}
}

// Backlog returns the number of notices that wait to be delivered, and the age of the oldest.
func (o *Outbox) Backlog() (count int, longestWait time.Duration) {
	for _, q := range o.queues {
		waiting, wait := q.backlog()
		count += waiting
		longestWait = max(longestWait, wait)
	}
	return count, longestWait
}

// Run delivers until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	var senders sync.WaitGroup
	for _, q := range o.queues {
		senders.Go(func() { o.drain(ctx, q) })
	}
	senders.Wait()
	o.client.CloseIdleConnections()
}

func (o *Outbox) drain(ctx context.Context, q *queue) {
	for ctx.Err() == nil {
		if _, found := q.first(); found {
			q.finish(q.deliverFirst(ctx))
			o.deleteFinished(ctx, q)
			continue
		}
		select {
		case <-q.arrived:
		case <-ctx.Done():
		}
	}
}

// deleteFinished deletes the notices that a queue is done with from the store. If that fails, they are deleted along
// with the next one. Should the service restart before then, they are delivered again.
func (o *Outbox) deleteFinished(ctx context.Context, q *queue) {
	ids := q.finishedIDs()
	if len(ids) == 0 {
		return
	}
	deletions := map[string]*db.Notice{}
	for _, id := range ids {
		deletions[id] = nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
	defer cancel()
	if err := o.DB.Write(ctx, db.Batch{State: db.State{Notices: deletions}}); err != nil {
		q.log.Warn("cannot note that a notification is done with; it may come twice", "error", err)
		return
	}
	q.forgetFinished(len(ids))
}
