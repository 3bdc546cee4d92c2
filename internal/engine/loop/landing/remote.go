package landing

import (
	"context"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// followTarget gives the queue the target's head from the snapshot that the planner has, so that both agree on it.
// After a push, that snapshot must come from a poll that began later.
func (q *targetQueue) followTarget() {
	snapshot := q.Repos.Snapshot(q.settings.Repo)
	if q.queue.NeedsHead() {
		if !q.fetched && q.duties[event.FetchingTarget].free() {
			address, git := q.address(), q.settings.Git
			q.start(event.FetchingTarget, func(ctx context.Context) event.Event {
				return event.TargetFetched{OfQueue: address, Err: git.Fetch(ctx)}
			})
		}
		if !q.fetched || !q.Repos.Passed(q.barrier, []types.Repo{q.settings.Repo}) {
			return
		}
	}
	if snapshot != nil {
		q.fetched = false
		head, file := headIn(snapshot, q.settings.Branch)
		q.queue.SetHead(q.Now(), head, file)
	}
}

func (q *targetQueue) targetFetched(e event.TargetFetched) {
	q.finish(event.FetchingTarget, e.Err)
	q.fetched, q.barrier = e.Err == nil, q.Repos.Barrier()
}

// headIn returns "" if the snapshot lacks the branch.
func headIn(snapshot *repowatch.Snapshot, branch types.Ref) (types.CommitID, *spec.File) {
	i := slices.IndexFunc(snapshot.Branches, func(b repowatch.Branch) bool { return b.Name == mergequeue.ShortRef(branch) })
	if i < 0 {
		return "", nil
	}
	head := snapshot.Branches[i].Head
	if file := snapshot.Files[head]; file != nil {
		return head, file.File
	}
	return head, nil
}

// checkRefs finds the changes whose refs have moved or are gone. It looks after each new snapshot, and otherwise as
// often as the repository is polled, because a change may have a ref that no snapshot shows.
func (q *targetQueue) checkRefs() {
	d, snapshot := q.duties[event.CheckingRefs], q.Repos.Snapshot(q.settings.Repo)
	if d.busy || d.resting && snapshot == q.checked {
		return
	}
	if q.queue.Empty() {
		d.trouble = ""
		return
	}
	q.checked = snapshot
	address, git, entries := q.address(), q.settings.Git, q.queue.Waiting()
	q.start(event.CheckingRefs, func(ctx context.Context) event.Event {
		objections, err := movedRefs(ctx, git, entries)
		return event.RefsChecked{OfQueue: address, Objections: objections, Err: err}
	})
}

func (q *targetQueue) refsChecked(e event.RefsChecked) {
	q.rest(event.CheckingRefs, q.settings.Git.Interval())
	q.finish(event.CheckingRefs, e.Err)
	q.removeAll(e.Objections)
}

func (q *targetQueue) removeAll(objections []event.Objection) {
	for _, objection := range objections {
		q.queue.Remove(q.Now(), objection.Entry, objection.Reason)
	}
}

// movedRefs asks the remote whether the refs of some entries are still at the commits that were queued.
func movedRefs(ctx context.Context, git Git, entries []mergequeue.Entry) (objections []event.Objection, _ error) {
	// The remote does not have the ref of a revert.
	entries = slices.DeleteFunc(slices.Clone(entries), func(e mergequeue.Entry) bool { return e.Revert != nil })
	var refs []types.Ref
	for _, e := range entries {
		refs = append(refs, e.Ref)
	}
	found, err := git.RemoteRefs(ctx, refs)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the remote: %w", err)
	}
	for _, e := range entries {
		if found[e.Ref] != e.Head {
			objections = append(objections, event.Objection{Entry: e.ID, Reason: mergequeue.MovedReason(e.Ref, found[e.Ref])})
		}
	}
	return objections, nil
}
