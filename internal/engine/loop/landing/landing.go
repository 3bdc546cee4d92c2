// Package landing runs the merge queues. For each target branch it drives a mergequeue.Queue, which makes the decisions:
// it has git make the speculative commits (merging.go), gives them to the planner (line.go), pushes those that have
// passed (pushing.go), and follows the target and the changes' refs on the remote (remote.go).
//
// Only the entries and the pauses are stored. A new session makes the same commits from them again, and finds the
// results at those commits in the store.
package landing

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/controls"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/notifications"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/engine/loop/running"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Git is a repository as a queue needs it. A *repowatch.Watcher is one, and describes the methods. All but Interval
// may be slow.
type Git interface {
	Interval() time.Duration
	Fetch(context.Context) error
	FetchTry(ctx context.Context, name string) (types.RepoState, error)
	RemoteRefs(context.Context, []types.Ref) (map[types.Ref]types.CommitID, error)
	Between(ctx context.Context, good, bad types.CommitID, limit int) ([]types.CommitID, error)
	Describe(context.Context, []types.CommitID) (map[types.CommitID]repo.Description, error)
	Contains(ctx context.Context, head, commit types.CommitID) (bool, error)
	TasksFileAt(context.Context, types.CommitID) (*repowatch.TasksFile, error)
	Untouched(ctx context.Context, from, to types.CommitID) (spec.TaskSet, error)
	Apply(context.Context, repo.Change) (repo.Result, error)
	Revert(context.Context, repo.Revert) (repo.Result, error)
	Keep(ctx context.Context, purpose string, commits []types.CommitID) error
	Push(context.Context, repo.Update) (repo.PushResult, error)
}

// Settings describes the queue of one target.
type Settings struct {
	mergequeue.Target
	Method mergequeue.Method
	// Jobs is as in mergequeue.Line.
	Jobs []types.JobName
	Git  Git
	// Admit, if set, is asked about each change before it is queued, on the caller's goroutine. Its error refuses the
	// request. The admission is nil if there is nothing to add.
	Admit func(context.Context, mergequeue.Entry) (*Admission, error)
	// Confirm, if set, is asked about each change just before it is pushed, in a background goroutine. A change with
	// an objection, such as "it has been closed", is removed for that reason. After an error nothing is pushed, and the
	// question is repeated later.
	Confirm func(context.Context, mergequeue.Entry) (objection string, err error)
}

// Options holds the dependencies of Queues.
type Options struct {
	Planner       *planner.Planner
	Events        *event.Queue
	Writer        *persist.Writer
	Repos         *repos.Repos
	Tasks         *running.Tasks
	Audit         *controls.AuditLog
	Notifications *notifications.Notifications
	Metrics       *telemetry.Metrics
	// Leads, if set, is asked just before each push whether it is certain that no other instance has taken over.
	Leads func() bool
	// Changed is called when something changes that people can see.
	Changed func()
	// Testing is called with the commits of each line that the planner is given.
	Testing func(mergequeue.Target, []types.CommitID)
	Now     func() time.Time
	Log     *slog.Logger
}

// Queues holds the queue of each target. It is for the loop's goroutine only.
type Queues struct {
	options Options
	// all is in the order of the configuration.
	all []*targetQueue
	// storable is false for a store without collections.
	storable bool
	// unstored holds the entries that have ended, and are logged after the next write.
	unstored []mergequeue.Entry
}

// targetQueue is one queue, together with the background work that is under way for it.
type targetQueue struct {
	*Options
	settings Settings
	queue    *mergequeue.Queue
	log      *slog.Logger
	metrics  *telemetry.MergeQueue
	duties   map[event.QueueDuty]*duty

	// fetched is set once the remote has been read for a queue that needs the target's head. The snapshots of that
	// moment are in barrier.
	fetched bool
	barrier repos.Barrier
	// checked is the snapshot that the planner had when the changes' refs were last read.
	checked *repowatch.Snapshot
	// given is the line that the planner has, or nil before the first.
	given *mergequeue.Line
	// unsent is the push whose intent waits for the next write, or nil.
	unsent *mergequeue.Push
	// refusal holds the words with which the last push failed, so that they are logged only once.
	refusal string
	// measured is set while the metrics show the entries and the pause as they are.
	measured bool
}

// duty is the state of one kind of background work, of which a queue does one piece at a time.
type duty struct {
	// busy is set while work is under way, and resting during a wait before the next.
	busy, resting bool
	// failures counts the errors in a row, and trouble has the words of the last.
	failures int
	trouble  string
}

func (d *duty) free() bool { return !d.busy && !d.resting }

// New goes on with the stored entries and pauses.
func New(options Options, settings []Settings, stored persist.StoredQueues) *Queues {
	qs := &Queues{options: options, storable: stored.Supported}
	for _, s := range settings {
		q := &targetQueue{
			Options: &qs.options, settings: s, queue: mergequeue.New(s.Target, s.Jobs, stored.Entries[s.Target]),
			log: options.Log.With("repo", s.Repo, "into", mergequeue.ShortRef(s.Branch)), duties: map[event.QueueDuty]*duty{},
		}
		for _, name := range event.QueueDuties() {
			q.duties[name] = &duty{}
		}
		q.queue.SetPause(stored.Pauses[s.Target])
		qs.all = append(qs.all, q)
	}
	qs.startMetrics()
	return qs
}

// RemoveOrphans ends the stored entries whose target has no queue in the configuration.
func (qs *Queues) RemoveOrphans(stored persist.StoredQueues) {
	for target, entries := range stored.Entries {
		if qs.of(target) != nil {
			continue
		}
		for _, e := range entries {
			e.State, e.Ended, e.Reason = mergequeue.Removed, qs.options.Now(), "the configuration has no queue for its branch any more"
			if len(e.PushedAs) > 0 {
				e.Reason += "; it was being pushed, so look whether it has landed"
			}
			qs.store(e)
		}
	}
}

func (qs *Queues) of(target mergequeue.Target) *targetQueue {
	if i := slices.IndexFunc(qs.all, func(q *targetQueue) bool { return q.settings.Target == target }); i >= 0 {
		return qs.all[i]
	}
	return nil
}

// Advance lets each queue do whatever has become possible. Call it after every batch of events.
func (qs *Queues) Advance() {
	for _, q := range qs.all {
		q.followTarget()
		q.checkRefs()
		q.judge()
		q.merge()
		q.loadLine()
	}
}

// Handle takes the outcome of a queue's background work. An error is the store's. All changes must have been written
// just before an event.LineLoaded.
func (qs *Queues) Handle(e event.QueueEvent) error {
	q := qs.of(e.Queue())
	switch e := e.(type) {
	case event.QueueRestEnded:
		q.duties[e.Duty].resting = false
		if e.Duty == event.RetryingMerges {
			q.queue.RetryMerges()
		}
		return nil
	case event.RefsChecked:
		q.refsChecked(e)
		return nil
	case event.TargetFetched:
		q.targetFetched(e)
	case event.CommitsLookedUp:
		q.lookedUp(e)
	case event.ChangeMerged:
		q.merged(e)
	case event.LineLoaded:
		if e.Err != nil {
			return e.Err
		}
		q.lineLoaded(e)
	case event.PushConfirmed:
		q.confirmed(e)
	case event.PushEnded:
		q.pushEnded(e)
	}
	qs.options.Changed()
	return nil
}

// AddChanges gives the writer the entries that have changed, with their notifications. Call it once before each write.
func (qs *Queues) AddChanges() {
	for _, q := range qs.all {
		for _, e := range q.queue.TakeChanges() {
			q.measured = false
			qs.store(e)
		}
	}
}

func (qs *Queues) store(e mergequeue.Entry) {
	qs.options.Writer.SetQueueEntry(e)
	qs.options.Notifications.EntryChanged(e)
	qs.options.Changed()
	if e.State != mergequeue.Waiting {
		qs.unstored = append(qs.unstored, e)
	}
}

// Stored sends the pushes whose intents the last write has stored.
func (qs *Queues) Stored() {
	for _, e := range qs.unstored {
		qs.options.Log.Info("a change has left the merge queue", "repo", e.Repo, "into", mergequeue.ShortRef(e.Branch), "ref", e.Ref,
			"state", e.State, "reason", e.Reason, "landed_as", e.LandedAs.Short())
	}
	qs.measure(qs.unstored)
	qs.unstored = nil
	for _, q := range qs.all {
		q.sendPush()
	}
}

// start runs a piece of a duty in the background. The work must not touch the queue, and returns the event that ends it.
func (q *targetQueue) start(name event.QueueDuty, work func(context.Context) event.Event) {
	q.duties[name].busy = true
	events := q.Events
	events.Go(func() { events.Post(work(events.Context())) })
}

// finish ends a piece of a duty. After an error the duty rests, for longer each time.
func (q *targetQueue) finish(name event.QueueDuty, err error) {
	d := q.duties[name]
	d.busy = false
	before := d.trouble
	if err == nil {
		d.failures, d.trouble = 0, ""
	} else {
		d.failures, d.trouble = d.failures+1, err.Error()
		q.rest(name, retry.Policy{First: time.Second, Max: 30 * time.Second}.Delay(d.failures))
	}
	if d.trouble == before {
		return
	}
	q.Changed()
	if err != nil {
		q.log.Warn("the merge queue is held up, and keeps trying", "error", err)
	}
}

func (q *targetQueue) rest(name event.QueueDuty, wait time.Duration) {
	if d := q.duties[name]; !d.resting && wait > 0 {
		d.resting = true
		q.Events.PostAfter(wait, event.QueueRestEnded{OfQueue: q.address(), Duty: name})
	}
}

func (q *targetQueue) address() event.OfQueue { return event.OfQueue(q.settings.Target) }
