package hostbridge

import (
	"context"
	"errors"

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
	change, err := o.Host.Change(ctx, number)
	if err != nil {
		return err
	}
	_, err = o.Loop.Land(ctx, loop.LandRequest{Repo: o.Repo, Into: change.Target, Ref: rerun.Token, Head: rerun.Commit, By: by})
	if isObjection(err) {
		return b.refuse(ctx, githost.Request{Change: number, Action: githost.Land, Author: rerun.By}, err)
	}
	return err
}
