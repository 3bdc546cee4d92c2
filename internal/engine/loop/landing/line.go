package landing

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/types"
)

// A line reaches the planner as a snapshot does. The stored attempts at its new commits are read in the background, and
// the planner gets both at once, so that it never starts what has run already.

// wantedLine returns the line that the planner should have, unless that is being rebuilt.
func (q *targetQueue) wantedLine() (mergequeue.Line, bool) {
	line, complete := q.queue.Line()
	snapshot := q.Repos.Snapshot(line.Repo)
	if snapshot != nil && len(snapshot.Branches) > 0 {
		line.IsMain = snapshot.Branches[0].Name == mergequeue.ShortRef(line.Branch)
	}
	if len(line.Steps) == 0 {
		// An idle queue thus costs nothing when its target moves.
		line = mergequeue.Line{Target: line.Target}
	}
	return line, complete && snapshot != nil
}

func (q *targetQueue) isGiven(line mergequeue.Line) bool {
	sameStep := func(a, b mergequeue.Step) bool {
		return a.Entry == b.Entry && a.Commit == b.Commit && a.Untrusted == b.Untrusted
	}
	return q.given != nil && q.given.Base == line.Base && q.given.BaseFile == line.BaseFile && q.given.IsMain == line.IsMain &&
		slices.EqualFunc(q.given.Steps, line.Steps, sameStep) && q.given.Suspect == line.Suspect && slices.Equal(q.given.Trials, line.Trials)
}

// loadLine begins to bring a new line to the planner.
func (q *targetQueue) loadLine() {
	line, ready := q.wantedLine()
	if !ready || q.isGiven(line) || !q.duties[event.LoadingLine].free() {
		return
	}
	commits, known := line.Commits(), q.given.Commits()
	read := q.Writer.BeginRead(line.Repo, slices.DeleteFunc(slices.Clone(commits), func(c types.CommitID) bool { return slices.Contains(known, c) }))
	address, git, log := q.address(), q.settings.Git, q.log
	q.start(event.LoadingLine, func(ctx context.Context) event.Event {
		if err := git.Keep(ctx, "queue "+string(line.Branch), commits); err != nil && ctx.Err() == nil {
			log.Warn("git may delete the commits of the merge queue, which are then made again", "error", err)
		}
		records, err := read.Fetch(ctx)
		return event.LineLoaded{OfQueue: address, Line: line, Read: read, Records: records, Err: err}
	})
}

func (q *targetQueue) lineLoaded(e event.LineLoaded) {
	q.finish(event.LoadingLine, nil)
	records := q.Writer.FinishRead(e.Read, e.Records)
	added := q.Planner.SetLine(q.Now(), e.Line)
	q.Planner.Restore(q.Now(), records.At(added))
	for _, task := range q.Planner.CancelLineRuns(e.Line.Target) {
		q.Tasks.Stop(task.ID)
	}
	if q.given == nil {
		q.Tasks.RecoverQueue(e.Line.Target)
	}
	q.given = &e.Line
	q.Testing(e.Line.Target, q.given.Commits())
	// Whatever went wrong with the last push, the new line waits for its results first.
	q.duties[event.Pushing].trouble = ""
	q.Writer.Hurry()
	q.Events.Emit(event.WorkChanged{})
}

// WaitsForLine reports whether an attempt from before the session is at a commit that the planner learns of only with
// a queue's first line.
func (qs *Queues) WaitsForLine(t *types.Task) bool {
	return t.Queue.Speculative && qs.of(mergequeue.Target{Repo: t.Repo, Branch: t.Queue.Branch}) != nil
}

// judge applies the planner's verdict, if that is about the line as it is now.
func (q *targetQueue) judge() {
	line, ready := q.wantedLine()
	if !ready || len(line.Steps) == 0 || !q.isGiven(line) {
		return
	}
	push, allowed := q.queue.Decide(q.Now(), q.Planner.Verdict(line.Target))
	if allowed && q.duties[event.Pushing].free() {
		q.confirm(push)
	}
}
