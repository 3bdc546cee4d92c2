package loop

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// This file adds a merge queue to the world of the survival test.

const (
	latePush       trouble = "a push that arrives late"
	unansweredPush trouble = "a push without an answer"
	crashInPush    trouble = "a crash during a push"
	lostRight      trouble = "a lost right to push"
	remoteAway     trouble = "a remote that is away for an hour"
	movedChange    trouble = "a change that moves"
	takeover       trouble = "a takeover"
)

// queueWorld is the part of the world that a merge queue needs.
type queueWorld struct {
	// changes holds each change by its head, which is also the name of its ref.
	changes map[types.CommitID]*fakeChange
	// The remote refuses every push until the first of these times, and does not answer until the second.
	refusesUntil, awayUntil time.Time
	// current is the life of the service that runs now.
	current *life

	// landings counts the changes that pushes have added to the branch.
	landings int
	// entries mirrors what the store holds.
	entries map[mergequeue.EntryID]mergequeue.Entry
}

type fakeChange struct {
	// breaks names the task that fails with the change, if there is one.
	breaks types.TaskName
	// isLarge is set if the remote refuses the change, and conflicts if it conflicts with every other such change.
	isLarge, conflicts bool
	// withdrawn is set once somebody has asked to remove it, and moved once its ref has moved.
	withdrawn, moved bool
	// unapproved is set if the host objects to it.
	unapproved bool
	// pushed is set once it has been on the branch.
	pushed bool
}

func newQueueWorld() *queueWorld {
	return &queueWorld{changes: map[types.CommitID]*fakeChange{}, entries: map[mergequeue.EntryID]mergequeue.Entry{}}
}

func (l *life) addQueue(config *Config) {
	if l.queue == nil {
		return
	}
	l.locked(func() { l.queue.current = l })
	config.DB = lifeRecords{assert.Must(db.Collections(l.store)), lifeDB{l.store, l}}
	target, git := mergequeue.Target{Repo: "repo", Branch: "refs/heads/main"}, lifeGit{l}
	config.Queues = []QueueSettings{{Target: target, Method: mergequeue.Squash, Git: git, Confirm: git.confirm}}
	config.Leads = func() (leads bool) {
		l.locked(func() { leads = !l.deposed || l.plant == "a deposed leader feels sure" })
		return leads
	}
}

// disturbQueue takes the mutex. It is to the queue what disturb is to the rest of the world.
func (w *world) disturbQueue(random *rand.Rand) func(context.Context, *Requests) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	q := w.queue
	w.troubles[latePush], w.troubles[unansweredPush], w.troubles[crashInPush] = 0.15, 0.15, 0.15
	switch choice := random.IntN(100); {
	case choice < 2 && q.refusesUntil.IsZero():
		// It happens only once. A right that is lost at two pushes of a change, and back between them, cannot be told
		// from a change that the remote refuses.
		q.refusesUntil = time.Now().Add(time.Duration(random.IntN(600)) * time.Second)
		w.struck[lostRight]++
	case choice == 2:
		q.awayUntil = time.Now().Add(time.Hour)
		w.struck[remoteAway]++
	case choice < 7 && q.current != nil:
		q.current.deposed = true
		time.AfterFunc(time.Duration(random.Int64N(int64(time.Minute))), q.current.crash)
		w.struck[takeover]++
	case choice < 10 && len(q.changes) > 0:
		q.changes[types.CommitID(fmt.Sprint("h", len(q.changes)-1))].moved = true
		w.struck[movedChange]++
	case choice < 60:
		head := types.CommitID(fmt.Sprint("h", len(q.changes)))
		change := &fakeChange{isLarge: random.IntN(15) == 0, conflicts: random.IntN(6) == 0, withdrawn: random.IntN(8) == 0}
		change.unapproved = random.IntN(12) == 0
		if random.IntN(6) == 0 {
			change.breaks = []types.TaskName{"build", "unit", "device"}[random.IntN(3)]
		}
		q.changes[head] = change
		request := LandRequest{Repo: "repo", Ref: string(head), Priority: mergequeue.Priority(random.IntN(6) / 5), By: "me"}
		withdraws, after := change.withdrawn, time.Duration(random.Int64N(int64(3*time.Minute)))
		return func(ctx context.Context, requests *Requests) { w.land(ctx, requests, request, withdraws, after) }
	}
	return nil
}

// land queues a change. After a while it either withdraws the change, or asks for it again.
func (w *world) land(ctx context.Context, requests *Requests, request LandRequest, withdraws bool, after time.Duration) {
	e, err := requests.Land(ctx, request)
	if err != nil {
		return // a request that is refused promises nothing
	}
	w.checkEntryAcknowledged(e.ID)
	retry.Sleep(ctx, after)
	if withdraws {
		_, _ = requests.RemoveEntry(ctx, "me", e.ID, "") // the change may have landed by now
	} else if again, err := requests.Land(ctx, request); err == nil {
		w.checkEntryAcknowledged(again.ID)
	}
}

// calmQueue takes the mutex. It mends the branch, since changes wait for as long as that is broken.
func (w *world) calmQueue() {
	if w.queue == nil {
		return
	}
	w.locked(func() {
		w.commits["mended"] = fakeCommit{parent: w.head(), time: time.Now()}
		w.extend("mended")
	})
	time.Sleep(3 * time.Minute) // by then every request has been made
}

// lifeRecords is lifeDB with collections.
type lifeRecords struct {
	db.CollectionStore
	faulty lifeDB
}

func (r lifeRecords) Write(ctx context.Context, batch db.Batch) error {
	return r.faulty.Write(ctx, batch)
}

func (r lifeRecords) Tasks(ctx context.Context, q db.TaskQuery) ([]*types.Task, error) {
	return r.faulty.Tasks(ctx, q)
}

func (r lifeRecords) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	l := r.faulty.life
	return l.step("write", failedWrite, unsureWrite, func() error {
		if l.plant == "a write is dropped" && l.draw("plant") < 0.1 {
			return nil
		}
		if l.plant == "intents are not stored" {
			hideIntents(records)
		}
		err := r.CollectionStore.WriteRecords(context.WithoutCancel(ctx), batch, records)
		if err == nil {
			l.checkWrite(batch)
			l.checkRecords(records)
		}
		return err
	})
}

func (r lifeRecords) ListRecords(ctx context.Context, q db.RecordQuery) ([]db.Record, error) {
	records, err := r.CollectionStore.ListRecords(ctx, q)
	if r.faulty.plant == "intents are not read" {
		hideIntents(records)
	}
	return records, err
}

func hideIntents(records []db.Record) {
	for i := range records {
		records[i].Value = bytes.ReplaceAll(records[i].Value, []byte("pushed_as"), []byte("hidden"))
	}
}

// lifeGit is the mirror and the remote. It squashes, and unlike git it never notices by itself that a commit has a
// change already. So only the queue can keep a change from landing twice.
type lifeGit struct{ *life }

// call makes a call to the remote.
func (g lifeGit) call(subject string, effect func()) error {
	return g.step("git "+subject, lostCall, lostReply, func() error {
		if time.Now().Before(g.queue.awayUntil) {
			return errAway
		}
		effect()
		return nil
	})
}

func (g lifeGit) confirm(_ context.Context, e mergequeue.Entry) (objection string, _ error) {
	var unapproved bool
	err := g.call(fmt.Sprint("confirm ", e.Head), func() { unapproved = g.queue.changes[e.Head].unapproved })
	if err == nil && unapproved && g.plant != "the host is not heard" {
		objection = "it is not approved"
	}
	return objection, err
}

// Interval is off by nanoseconds for the same reason as the pools' intervals.
func (lifeGit) Interval() time.Duration { return 30*time.Second + 29 }

func (g lifeGit) Fetch(context.Context) error {
	return g.call("fetch", func() {
		if g.publish != nil {
			g.publish(g.snapshot())
		}
	})
}

func (g lifeGit) FetchTry(_ context.Context, name string) (types.RepoState, error) {
	return types.RepoState{Commit: types.CommitID(name), Patch: types.Patch{Ref: types.Ref(name)}}, g.call("fetch "+name, func() {})
}

func (g lifeGit) RemoteRefs(_ context.Context, refs []types.Ref) (map[types.Ref]types.CommitID, error) {
	found := map[types.Ref]types.CommitID{}
	return found, g.call(fmt.Sprint("list ", refs), func() {
		for _, ref := range refs {
			if !g.queue.changes[types.CommitID(ref)].moved {
				found[ref] = types.CommitID(ref)
			}
		}
	})
}

func (lifeGit) Between(_ context.Context, _, head types.CommitID, _ int) ([]types.CommitID, error) {
	return []types.CommitID{head}, nil
}

func (lifeGit) Describe(context.Context, []types.CommitID) (map[types.CommitID]repo.Description, error) {
	return nil, nil
}

func (g lifeGit) Contains(_ context.Context, head, commit types.CommitID) (contains bool, _ error) {
	err := g.step(fmt.Sprint("git contains ", commit), failedRead, "", func() error {
		contains = slices.Contains(g.ancestry(head), commit)
		return nil
	})
	return contains, err
}

// ancestry returns a commit and its ancestors, oldest first.
func (w *world) ancestry(head types.CommitID) (commits []types.CommitID) {
	for id := head; id != ""; id = w.commits[id].parent {
		commits = append(commits, id)
	}
	slices.Reverse(commits)
	return commits
}

// brings reports whether any of some commits was made of a change that matches.
func (w *world) brings(commits []types.CommitID, matches func(*fakeChange) bool) bool {
	return slices.ContainsFunc(commits, func(id types.CommitID) bool {
		change := w.queue.changes[w.commits[id].change]
		return change != nil && matches(change)
	})
}

func (g lifeGit) TasksFileAt(context.Context, types.CommitID) (*repowatch.TasksFile, error) {
	return &repowatch.TasksFile{File: g.file}, nil
}

func (g lifeGit) Untouched(context.Context, types.CommitID, types.CommitID) (spec.TaskSet, error) {
	return nil, nil
}

func (g lifeGit) Apply(_ context.Context, c repo.Change) (result repo.Result, _ error) {
	err := g.step(fmt.Sprint("git apply ", c.Head, " on ", c.Onto), failedRead, "", func() error {
		change := g.queue.changes[c.Head]
		switch {
		case slices.Contains(c.Applied, c.Head):
			result.Outcome = repo.AlreadyMerged
		case change.conflicts && g.brings(g.ancestry(c.Onto), func(other *fakeChange) bool { return other.conflicts }):
			result = repo.Result{Outcome: repo.Conflict, Conflicts: []string{"shared"}}
		default:
			hash := fnv.New32a()
			hash.Write(fmt.Append(nil, c.Onto, c.Time.UnixNano()))
			result = repo.Result{Outcome: repo.Made, Commit: types.CommitID(fmt.Sprintf("%s-%x", c.Head, hash.Sum32())), Paths: []string{"shared"}}
			commit := fakeCommit{parent: c.Onto, time: c.Time, change: c.Head, broken: g.commits[c.Onto].broken}
			if change.breaks != "" {
				commit.broken = append(slices.Clip(commit.broken), change.breaks)
			}
			g.commits[result.Commit] = commit
		}
		return nil
	})
	return result, err
}

func (lifeGit) Revert(context.Context, repo.Revert) (repo.Result, error) {
	return repo.Result{}, errAway
}

func (lifeGit) Keep(context.Context, string, []types.CommitID) error { return nil }

func (g lifeGit) Push(_ context.Context, update repo.Update) (result repo.PushResult, _ error) {
	g.locked(g.checkLeads)
	subject := fmt.Sprint("push ", update.To)
	err := g.call(subject, func() {
		g.checkIntent(update)
		if g.strikes(latePush, subject) {
			time.AfterFunc(time.Duration(g.draw("late")*float64(time.Minute)), func() { g.locked(func() { g.receive(update) }) })
		} else if answer := g.receive(update); !g.strikes(unansweredPush, subject) {
			result = answer
		}
		if g.strikes(crashInPush, subject) {
			g.dead = true
			g.crash()
		}
	})
	if err != nil || result.Outcome == "" {
		return repo.PushResult{Outcome: repo.PushUnknown}, nil
	}
	return result, nil
}

// receive is the remote's side of a push.
func (w *world) receive(update repo.Update) repo.PushResult {
	if w.head() != update.From {
		return repo.PushResult{Outcome: repo.RefMoved}
	}
	added := w.ancestry(update.To)[len(w.line):]
	switch {
	case time.Now().Before(w.queue.refusesUntil):
		return repo.PushResult{Outcome: repo.PushRefused, Message: "no right"}
	case w.brings(added, func(change *fakeChange) bool { return change.isLarge }):
		return repo.PushResult{Outcome: repo.PushRefused, Message: "too large"}
	}
	w.checkLanding(added)
	w.tell("the branch moves to", string(update.To))
	w.extend(added...)
	return repo.PushResult{Outcome: repo.Pushed}
}
