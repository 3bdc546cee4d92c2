package landing

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// mergeRetryWait is how long the line goes on without a change that git has failed to merge.
const mergeRetryWait = 20 * time.Second

// merge starts the next piece of work that the queue has for git.
func (q *targetQueue) merge() {
	if !q.duties[event.Merging].free() {
		return
	}
	address, git := q.address(), q.settings.Git
	if lookup, wanted := q.queue.NextLookup(); wanted {
		q.start(event.Merging, func(ctx context.Context) event.Event {
			contained, err := lookUp(ctx, git, lookup)
			return event.CommitsLookedUp{OfQueue: address, Lookup: lookup, Contained: contained, Err: err}
		})
	} else if order, wanted := q.queue.NextOrder(); wanted {
		q.start(event.Merging, func(ctx context.Context) event.Event {
			endSpan := traceMerge(order)
			outcome, err := carryOut(ctx, git, order)
			endSpan(outcome, err)
			if err != nil {
				outcome = mergequeue.Outcome{Kind: mergequeue.GitFailed, Problem: err.Error()}
			}
			return event.ChangeMerged{OfQueue: address, Order: order, Outcome: outcome}
		})
	}
}

func (q *targetQueue) lookedUp(e event.CommitsLookedUp) {
	q.finish(event.Merging, e.Err)
	if e.Err == nil {
		q.queue.Found(q.Now(), e.Lookup, e.Contained)
	}
}

func (q *targetQueue) merged(e event.ChangeMerged) {
	q.finish(event.Merging, nil)
	q.queue.Built(q.Now(), e.Order, e.Outcome)
	if e.Outcome.Kind == mergequeue.GitFailed {
		q.rest(event.RetryingMerges, mergeRetryWait)
	}
}

func lookUp(ctx context.Context, git Git, lookup mergequeue.Lookup) (contained []types.CommitID, _ error) {
	for _, commit := range lookup.Commits {
		has, err := git.Contains(ctx, lookup.Base, commit)
		if err != nil {
			return nil, fmt.Errorf("cannot tell whether the branch has %s: %w", commit.Short(), err)
		}
		if has {
			contained = append(contained, commit)
		}
	}
	return contained, nil
}

// carryOut puts a change on top of its parent. If that gives no commit, it tries the target alone, to learn whether the
// cause lies with the changes ahead, which may never land.
func carryOut(ctx context.Context, git Git, order mergequeue.Order) (mergequeue.Outcome, error) {
	e := order.Entry
	if e.Revert != nil {
		remade, err := git.Revert(ctx, repo.Revert(*e.Revert))
		if err != nil {
			return mergequeue.Outcome{}, err
		}
		if remade.Commit != e.Head {
			return mergequeue.Outcome{Kind: mergequeue.Unmergeable, Problem: "git does not make the same revert again; ask for a new one"}, nil
		}
		// Only the revert itself may land, even if a force push has removed the commits that it was built on.
		order.InParent, order.InBase = append(slices.Clip(order.InParent), e.Revert.Onto), append(slices.Clip(order.InBase), e.Revert.Onto)
	}
	change := repo.Change{Onto: order.Parent, Applied: order.InParent, Head: e.Head, Method: e.Method, Ref: e.Ref, Title: e.Title, URL: e.URL, Time: e.Enqueued}
	onParent, err := git.Apply(ctx, change)
	if err != nil {
		return mergequeue.Outcome{}, err
	}
	removed, err := removedCommit(ctx, git, order)
	if err != nil {
		return mergequeue.Outcome{}, err
	}
	if removed != "" {
		problem := fmt.Sprintf("it contains %s, which a force push has removed from %s; rebase it, and queue it again", removed.Short(), mergequeue.ShortRef(e.Branch))
		return mergequeue.Outcome{Kind: mergequeue.Unmergeable, Problem: problem}, nil
	}
	if onParent.Outcome == repo.Made {
		return madeOutcome(ctx, git, order.Parent, onParent)
	}
	onBase := onParent
	if order.Parent != order.Base {
		change.Onto, change.Applied = order.Base, order.InBase
		onBase, err = git.Apply(ctx, change)
	}
	return failedOutcome(e, onParent, onBase), err
}

// removedCommit returns a commit of a change that its target had when the change was queued, and has lost since. To land
// the change would bring that commit back, though nobody has asked for it. The result is empty if there is none.
// The mirror must have the change.
func removedCommit(ctx context.Context, git Git, order mergequeue.Order) (types.CommitID, error) {
	e := order.Entry
	if order.ForTrial || e.Revert != nil || len(e.Commits) == mergequeue.MaxCommits {
		return "", nil
	}
	commits, err := git.Between(ctx, order.Base, e.Head, mergequeue.MaxCommits)
	i := slices.IndexFunc(commits, func(commit types.CommitID) bool { return !slices.Contains(e.Commits, commit) })
	if err != nil || i < 0 {
		return "", err
	}
	// During a push the queue does not follow its target, so the base may merely be older than the change.
	found, err := git.RemoteRefs(ctx, []types.Ref{e.Branch})
	if err == nil && found[e.Branch] != order.Base {
		return "", fmt.Errorf("%s has moved", mergequeue.ShortRef(e.Branch))
	}
	return commits[i], err
}

func madeOutcome(ctx context.Context, git Git, parent types.CommitID, made repo.Result) (mergequeue.Outcome, error) {
	outcome := mergequeue.Outcome{Kind: mergequeue.Merged, Commit: made.Commit, Paths: made.Paths}
	file, err := git.TasksFileAt(ctx, made.Commit)
	if err != nil {
		return outcome, err
	}
	outcome.File, err = file.Usable()
	if err != nil {
		outcome.Problem = fmt.Sprintf("%.2000s", err)
		return outcome, nil
	}
	outcome.Untouched, err = git.Untouched(ctx, parent, made.Commit)
	return outcome, err
}

// failedOutcome says what it means that a change has no commit on top of its parent.
func failedOutcome(e mergequeue.Entry, onParent, onBase repo.Result) mergequeue.Outcome {
	addsNothing := func(r repo.Result) bool {
		return slices.Contains([]repo.Outcome{repo.AlreadyMerged, repo.Empty}, r.Outcome)
	}
	problem := "it " + onBase.Reason(mergequeue.ShortRef(e.Branch))
	switch {
	case addsNothing(onBase):
		return mergequeue.Outcome{Kind: mergequeue.InTarget, Problem: problem}
	case addsNothing(onParent):
		return mergequeue.Outcome{Kind: mergequeue.InLine}
	case onBase.Outcome == repo.Made:
		return mergequeue.Outcome{Kind: mergequeue.ConflictsWithLine, Conflicts: onParent.Conflicts}
	}
	return mergequeue.Outcome{Kind: mergequeue.Unmergeable, Conflicts: onBase.Conflicts, Problem: problem}
}
