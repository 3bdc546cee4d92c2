package landing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/source/repo"
)

// A push takes three steps: its changes are confirmed, its intent is stored, and it is sent.

// stopGrace is how long a push may go on after the session has ended. A git that is killed may leave the lock of the
// target behind in a repository on disk.
const stopGrace = 10 * time.Second

// confirm asks whether the changes of a push are still wanted, at the commits that were queued.
func (q *targetQueue) confirm(push mergequeue.Push) {
	var entries []mergequeue.Entry
	for _, step := range push.Steps {
		e, _ := q.queue.Entry(step.Entry)
		entries = append(entries, e)
	}
	address, settings := q.address(), q.settings
	q.start(event.Pushing, func(ctx context.Context) event.Event {
		objections, err := objectionsTo(ctx, settings, entries)
		return event.PushConfirmed{OfQueue: address, Push: push, Objections: objections, Err: err}
	})
}

func objectionsTo(ctx context.Context, settings Settings, entries []mergequeue.Entry) (objections []event.Objection, _ error) {
	if settings.Confirm != nil {
		for _, e := range entries {
			reason, err := settings.Confirm(ctx, e)
			if err != nil {
				return objections, fmt.Errorf("cannot ask the host whether %s may land: %w", mergequeue.ShortRef(e.Ref), err)
			}
			if reason != "" {
				objections = append(objections, event.Objection{Entry: e.ID, Reason: reason})
			}
		}
	}
	moved, err := movedRefs(ctx, settings.Git, entries)
	return append(objections, moved...), err
}

func (q *targetQueue) confirmed(e event.PushConfirmed) {
	q.removeAll(e.Objections)
	if e.Err != nil || !q.queue.BeginPush(e.Push) {
		q.finish(event.Pushing, e.Err)
		return
	}
	q.unsent = &e.Push
	q.Writer.Hurry()
}

// sendPush sends the push whose intent has just been stored, if there is one.
func (q *targetQueue) sendPush() {
	if q.unsent == nil {
		return
	}
	address, git, leads, push := q.address(), q.settings.Git, q.Leads, *q.unsent
	update := repo.Update{Ref: q.settings.Branch, From: q.unsent.From, To: q.unsent.To()}
	q.unsent = nil
	q.start(event.Pushing, func(ctx context.Context) event.Event {
		if ctx.Err() != nil || leads != nil && !leads() {
			return event.PushEnded{OfQueue: address, Err: errors.New("nothing is pushed, since another instance may have taken over")}
		}
		pushCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() {
			retry.Sleep(pushCtx, stopGrace)
			cancel()
		})()
		endSpans := tracePush(push)
		result, err := git.Push(pushCtx, update)
		ended := pushEvent(address, result, err)
		endSpans(ended)
		return ended
	})
}

func pushEvent(address event.OfQueue, result repo.PushResult, err error) event.PushEnded {
	ended := event.PushEnded{OfQueue: address, Outcome: mergequeue.PushUnsure, Words: result.Message, Err: err}
	switch result.Outcome {
	case repo.Pushed:
		ended.Outcome = mergequeue.PushDone
	case repo.PushRefused:
		if result.TakesNone {
			ended.Err = errors.New("the host takes no push from us: " + result.Message)
		} else {
			ended.Outcome = mergequeue.PushRefused
		}
	case repo.RefMoved:
		ended.Err = errors.New("the branch had moved when it was pushed to")
	case repo.PushUnknown:
		ended.Err = errors.New("a push had no answer: " + result.Message)
	}
	return ended
}

func (q *targetQueue) pushEnded(e event.PushEnded) {
	q.finish(event.Pushing, e.Err)
	q.rest(event.Pushing, q.queue.EndPush(q.Now(), e.Outcome, e.Words))
	q.Writer.Hurry()
	if e.Outcome == mergequeue.PushRefused && e.Words != q.refusal {
		q.log.Warn("the host has refused a push of the merge queue", "words", e.Words)
	}
	q.refusal = e.Words
}
