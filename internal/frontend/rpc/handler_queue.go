package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// maxRemovalReasonBytes leaves room in an entry's reason for the name of whoever has removed it.
const maxRemovalReasonBytes = 500

// queueHandler lists and changes the merge queues.
type queueHandler struct {
	requests *loop.Requests
	queues   *queues
}

func (h *queueHandler) ListQueues(ctx context.Context, r *pb.ListQueuesRequest) (*pb.ListQueuesResponse, error) {
	if r.MaxEnded < 0 || r.MaxEnded > mergequeue.MaxEnded {
		return nil, invalid("max_ended must be from 1 to %d", mergequeue.MaxEnded)
	}
	views, err := h.queues.matching(ctx, r.Repo, r.Into)
	if err != nil {
		return nil, err
	}
	maxEnded := cmp.Or(int(r.MaxEnded), mergequeue.MaxEnded)
	response := &pb.ListQueuesResponse{}
	var ended []mergequeue.Entry
	for _, view := range views {
		response.Queues = append(response.Queues, queueMessage(view))
		response.Entries = append(response.Entries, waitingMessages(view)...)
		ended = append(ended, view.Ended[:min(len(view.Ended), maxEnded)]...)
	}
	slices.SortStableFunc(ended, func(a, b mergequeue.Entry) int { return b.Ended.Compare(a.Ended) })
	for _, e := range ended {
		response.Entries = append(response.Entries, entryMessage(e))
	}
	return response, nil
}

func (h *queueHandler) GetQueueEntry(ctx context.Context, r *pb.GetQueueEntryRequest) (*pb.GetQueueEntryResponse, error) {
	found, err := h.queues.find(ctx, r.Repo, r.Into, r.Ref)
	if err != nil {
		return nil, err
	}
	return &pb.GetQueueEntryResponse{Entry: found.message()}, nil
}

func (h *queueHandler) Land(ctx context.Context, r *pb.LandRequest) (*pb.LandResponse, error) {
	if r.Ref == "" {
		return nil, invalid("name a branch or a pull request to land")
	}
	if r.Commit != "" && !fullHash.MatchString(r.Commit) {
		return nil, invalid("the commit must be a full hash, in lower case")
	}
	name, err := h.queues.repoFor(ctx, r.Repo, r.Into)
	if err != nil {
		return nil, err
	}
	request := loop.LandRequest{Repo: name, Into: r.Into, Ref: r.Ref, Head: types.CommitID(r.Commit), By: access.CallerOf(ctx).Actor}
	if r.Urgent {
		request.Priority = mergequeue.Urgent
	}
	entry, err := h.requests.Land(ctx, request)
	if r.Commit != "" && errors.Is(err, loop.ErrNotFound) {
		// The caller has the commit, so the name is most likely right.
		return nil, notFound("%s has no branch %.200q; push it first", name, r.Ref)
	}
	if err != nil {
		return nil, err
	}
	// The change is queued, so the answer must be no error, even if its place cannot be told.
	if found, err := h.queues.find(ctx, "", "", string(entry.ID)); err == nil {
		return &pb.LandResponse{Entry: found.message(), Queue: queueMessage(*found.view)}, nil
	}
	return &pb.LandResponse{Entry: entryMessage(entry)}, nil
}

func (h *queueHandler) RemoveQueueEntry(ctx context.Context, r *pb.RemoveQueueEntryRequest) (*pb.RemoveQueueEntryResponse, error) {
	if err := checkText("the reason", r.Reason, maxRemovalReasonBytes); err != nil {
		return nil, err
	}
	found, err := h.queues.find(ctx, r.Repo, r.Into, r.Ref)
	if err != nil {
		return nil, err
	}
	by, reason := access.CallerOf(ctx).Actor, ""
	if r.Reason != "" {
		reason = fmt.Sprintf("it was taken out by %s: %s", by, r.Reason)
	}
	entry, err := h.requests.RemoveEntry(ctx, by, found.ID, reason)
	if err != nil {
		return nil, err
	}
	return &pb.RemoveQueueEntryResponse{Entry: entryMessage(entry)}, nil
}

func (h *queueHandler) PauseQueue(ctx context.Context, r *pb.PauseQueueRequest) (*pb.PauseQueueResponse, error) {
	if err := checkText("the reason", r.Reason, maxTextBytes); err != nil {
		return nil, err
	}
	queue, err := h.setPaused(ctx, r.Repo, r.Into, true, r.Reason)
	return &pb.PauseQueueResponse{Queue: queue}, err
}

func (h *queueHandler) ResumeQueue(ctx context.Context, r *pb.ResumeQueueRequest) (*pb.ResumeQueueResponse, error) {
	queue, err := h.setPaused(ctx, r.Repo, r.Into, false, "")
	return &pb.ResumeQueueResponse{Queue: queue}, err
}

func (h *queueHandler) setPaused(ctx context.Context, repoName, into string, paused bool, reason string) (*pb.Queue, error) {
	name, err := h.queues.repoFor(ctx, repoName, into)
	if err != nil {
		return nil, err
	}
	if err := h.requests.SetQueuePaused(ctx, access.CallerOf(ctx).Actor, name, into, paused, reason); err != nil {
		return nil, err
	}
	views, err := h.queues.matching(ctx, string(name), into)
	if len(views) == 0 {
		return nil, cmp.Or(err, notFound("a reload has just removed the queue"))
	}
	return queueMessage(views[0]), nil
}
