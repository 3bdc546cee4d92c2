package hostbridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// objection says why a change may not be queued, or may not land.
type objection string

func (o objection) Error() string { return string(o) }

// Is makes the API answer as it does to any request that the present state rules out.
func (objection) Is(target error) bool { return target == loop.ErrNotNow }

func isObjection(err error) bool { return errors.As(err, new(objection)) }

// Admit is asked about each change that is to be queued, whether the request came from the host or from our API.
func (b *Bridge) Admit(ctx context.Context, e mergequeue.Entry) (*loop.Admission, error) {
	change, err := b.examine(ctx, e)
	switch {
	case isObjection(err):
		return nil, err
	case isFinal(err):
		return nil, objection("the git host does not let the service check the change: " + err.Error())
	case err != nil:
		return nil, requesterror.Errorf(requesterror.ErrUnavailable, "cannot ask the git host about the change: %w", err)
	case change == nil:
		return nil, nil
	}
	return &loop.Admission{Title: change.Title, URL: change.URL, Untrusted: change.Stranger}, nil
}

// Confirm is asked about each change just before it is pushed.
func (b *Bridge) Confirm(ctx context.Context, e mergequeue.Entry) (reason string, _ error) {
	change, err := b.examine(ctx, e)
	if err == nil && change != nil {
		err = b.findCancellation(ctx, change.Number, e)
	}
	if isObjection(err) {
		return err.Error(), nil
	}
	return "", err
}

// findCancellation returns an objection if somebody has asked to cancel an entry, and polling has not got to that yet.
// After an outage, the push would otherwise race with the first poll.
func (b *Bridge) findCancellation(ctx context.Context, change githost.Number, e mergequeue.Entry) error {
	store, err := db.Collections(b.options.DB)
	if err != nil {
		return err
	}
	stored, err := loadCursor(ctx, store, b.options.Repo)
	if err != nil {
		return err
	}
	requests, err := b.options.Host.Requests(ctx, later(stored.Since, time.Now().Add(-maxRequestAge)))
	if err != nil {
		return err
	}
	own := slices.IndexFunc(requests, func(r githost.Request) bool { return string(r.ID) == e.HostRequest })
	by, err := b.canceledBy(ctx, change, slices.DeleteFunc(requests[own+1:], stored.isDone))
	if by != "" {
		return objection("it was taken out by " + string(b.actor(by)))
	}
	return err
}

// examine returns an objection unless the host's rules let an entry land. The change is nil if the entry is not one of
// the host's changes.
func (b *Bridge) examine(ctx context.Context, e mergequeue.Entry) (*githost.Change, error) {
	number, isChange := b.options.Host.ChangeAt(e.Ref)
	switch {
	case e.Revert != nil:
		// It only restores code that the target has had.
		return nil, nil
	case !isChange:
		return nil, b.examineBranch(ctx, e)
	}
	change, err := b.readUnchanged(ctx, number, e)
	if err != nil {
		return nil, err
	}
	approval, err := b.options.Host.Approval(ctx, change)
	if err == nil && !approval.Holds {
		err = objection("it is not approved: " + approval.Missing)
	}
	return &change, err
}

// examineBranch keeps a branch, which has no reviews, from going round the rules for them.
func (b *Bridge) examineBranch(ctx context.Context, e mergequeue.Entry) error {
	name, target := mergequeue.ShortRef(e.Ref), mergequeue.ShortRef(e.Branch)
	rules, known := b.options.Host.(githost.BranchRules)
	if !known {
		return objection(fmt.Sprintf("%s is not a change at the git host, and only a change can show that it is approved for %s", name, target))
	}
	required, err := rules.RequiresApproval(ctx, target)
	if err == nil && required {
		return objection(fmt.Sprintf("%s requires approvals, which the branch %s cannot have; land its pull request", target, name))
	}
	return err
}

// readUnchanged returns an objection unless a change is still open and ready, with the entry's head and target.
func (b *Bridge) readUnchanged(ctx context.Context, number githost.Number, e mergequeue.Entry) (githost.Change, error) {
	change, err := b.options.Host.Change(ctx, number)
	switch {
	case githost.Is(err, githost.NotFound):
		// A repository that the token can no longer see gives the same answer, and must not empty the queue.
		if read := b.options.Host.CheckRights(ctx, githost.Needs{})[0]; read.Err != nil {
			return change, read.Err
		}
		return change, objection("the git host does not have it")
	case err != nil:
		return change, err
	case change.State == githost.Merged:
		return change, objection("it has been merged at the git host")
	case change.State != githost.Open:
		return change, objection("it has been closed")
	case change.Head != e.Head:
		return change, objection(mergequeue.MovedReason(e.Ref, change.Head))
	case change.Target != mergequeue.ShortRef(e.Branch):
		return change, objection(fmt.Sprintf("it is for the branch %s, and not for %s", change.Target, mergequeue.ShortRef(e.Branch)))
	case change.Draft:
		return change, objection("it is a draft")
	}
	return change, nil
}

// remove is content if the entry has ended meanwhile, or leaves as soon as its push has failed.
func (b *Bridge) remove(ctx context.Context, by types.Actor, e mergequeue.Entry, reason string) error {
	_, err := b.options.Loop.RemoveEntry(ctx, by, e.ID, reason)
	if errors.Is(err, loop.ErrNotNow) || errors.Is(err, loop.ErrNotFound) {
		return nil
	}
	return err
}
