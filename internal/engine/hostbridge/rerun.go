package hostbridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// takeReruns tries each request once. Polling cannot find one, so whoever sees nothing happen presses the button again.
func (b *Bridge) takeReruns(ctx context.Context) {
	for {
		select {
		case rerun := <-b.reruns:
			if err := b.runAgain(ctx, rerun); err != nil {
				b.options.Log.Warn("cannot run jobs again for the git host", "commit", rerun.Commit.Short(), "by", rerun.By, "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// runAgain takes the ref of a status from its token. For the status of the queue, it queues the change again.
func (b *Bridge) runAgain(ctx context.Context, rerun githost.Rerun) error {
	o, by, ref := b.options, b.actor(rerun.By), types.Ref(rerun.Token)
	writes, err := o.Host.CanWrite(ctx, rerun.By)
	switch {
	case err != nil:
		return err
	case !writes:
		return errors.New("they may not write to the repository")
	case rerun.Context != b.queueContext():
		return o.RunAgain(ctx, by, rerun.Commit, ref)
	}
	number, isChange := o.Host.ChangeAt(ref)
	if !isChange {
		return errors.New("only a change of the host's can be queued from there; use scheduler land")
	}
	err = b.queueAgain(ctx, by, number, rerun.Commit)
	if isObjection(err) {
		return b.refuse(ctx, githost.Request{Change: number, Action: githost.Land, Author: rerun.By}, err)
	}
	return err
}

// queueAgain repeats the latest entry of a commit. It refuses if the change's author has chosen another target since.
func (b *Bridge) queueAgain(ctx context.Context, by types.Actor, number githost.Number, head types.CommitID) error {
	entries, err := b.entriesOf(ctx, number)
	if err != nil {
		return err
	}
	change, err := b.options.Host.Change(ctx, number)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e mergequeue.Entry) bool { return e.Head != head })
	if len(entries) == 0 {
		return objection("its last time in the queue is too long ago to be repeated; write /land")
	}
	last := slices.MaxFunc(entries, func(a, b mergequeue.Entry) int { return a.Enqueued.Compare(b.Enqueued) })
	if into := mergequeue.ShortRef(last.Branch); into != change.Target {
		return objection(fmt.Sprintf("it was queued for %s, and its target has been changed to %s; write /land if it is to land there", into, change.Target))
	}
	_, err = b.options.Loop.Land(ctx, loop.LandRequest{Repo: b.options.Repo, Into: change.Target, Ref: string(last.Ref), Head: head, By: by})
	return err
}
