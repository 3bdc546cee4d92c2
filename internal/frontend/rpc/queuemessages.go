package rpc

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

func pauseMessage(p *types.Pause) *pb.Pause {
	if p == nil {
		return nil
	}
	return &pb.Pause{PausedBy: string(p.By), Reason: p.Reason, Since: timestamp(p.Since)}
}

func queueMessage(view loop.QueueView) *pb.Queue {
	return &pb.Queue{Repo: string(view.Repo), Into: mergequeue.ShortRef(view.Branch), Length: int32(len(view.Waiting)), Pause: pauseMessage(view.Pause)}
}

// entryMessage converts what is stored of an entry, which lacks its place and what it waits for.
func entryMessage(e mergequeue.Entry) *pb.QueueEntry {
	message := &pb.QueueEntry{
		Id: string(e.ID), Repo: string(e.Repo), Into: mergequeue.ShortRef(e.Branch), Ref: cmp.Or(e.Name, mergequeue.ShortRef(e.Ref)),
		State: string(e.State), Reason: e.Reason, FullRef: string(e.Ref), Commit: string(e.Head), Title: e.Title, Url: e.URL,
		Method: string(e.Method), Urgent: e.Priority >= mergequeue.Urgent, Untrusted: e.Untrusted,
		QueuedBy: string(e.By), Queued: timestamp(e.Enqueued), Ended: timestamp(e.Ended), LandedAs: string(e.LandedAs), Conflicts: e.Conflicts,
	}
	if f := e.Failure; f != nil {
		message.Failure = &pb.QueueFailure{Task: string(f.Task), Tests: toStrings(f.Tests), TaskId: string(f.Attempt), Confidence: f.Confidence}
		for _, ref := range f.ClashesWith {
			message.Failure.ClashesWith = append(message.Failure.ClashesWith, mergequeue.ShortRef(ref))
		}
	}
	return message
}

// waitingMessages converts the waiting entries of a queue, in order.
func waitingMessages(view loop.QueueView) (messages []*pb.QueueEntry) {
	estimates := estimatesOf(view)
	for i, w := range view.Waiting {
		message := entryMessage(w.Entry)
		message.Place, message.TestedCommit = int32(w.Place), string(w.Commit)
		message.WaitsFor, message.Reason = string(w.Cause), w.WaitsFor
		if i < len(estimates) {
			message.EstimateSeconds = new(estimates[i].Seconds())
		}
		messages = append(messages, message)
	}
	return messages
}

// estimatesOf estimates the waits of the first entries, up to one that is held up. Recent landings say nothing about
// how long that takes, or about those behind it.
func estimatesOf(view loop.QueueView) []time.Duration {
	if view.Pause != nil || view.Trouble != "" {
		return nil
	}
	var moving []mergequeue.Entry
	for _, w := range view.Waiting {
		if !isMoving(w) {
			break
		}
		moving = append(moving, w.Entry)
	}
	return mergequeue.Estimate(time.Now(), moving, view.Ended)
}

// isMoving reports whether an entry is taking the usual way, from its merge through its tests to its push.
func isMoving(w loop.WaitingEntry) bool {
	return slices.Contains([]mergequeue.HoldKind{"", mergequeue.HoldMerging, mergequeue.HoldPushing}, w.Hold.Kind) &&
		slices.Contains([]mergequeue.WaitKind{"", mergequeue.WaitTesting, mergequeue.WaitPassed}, w.Wait.Kind)
}

func (e foundEntry) message() *pb.QueueEntry {
	if e.waiting == nil {
		return entryMessage(e.Entry)
	}
	return waitingMessages(*e.view)[e.waiting.Place-1]
}
