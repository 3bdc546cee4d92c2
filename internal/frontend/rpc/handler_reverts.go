package rpc

import (
	"cmp"
	"context"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/reverter"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// revertHandler starts and lists reverts.
type revertHandler struct {
	reverter *reverter.Reverter
	repos    *repos
	// fetchFirst is that of triggerHandler.
	fetchFirst func(ctx context.Context, repo string) error
}

func (h *revertHandler) RevertCommit(ctx context.Context, r *pb.RevertCommitRequest) (*pb.RevertCommitResponse, error) {
	if r.Commit == "" {
		return nil, invalid("name the commit to revert")
	}
	mode, modeErr := parseEnum("mode", r.Mode, revert.Propose, revert.Land)
	if err := cmp.Or(modeErr, checkText("the reason", r.Reason, maxTextBytes), checkText("the branch", r.Branch, maxTextBytes)); err != nil {
		return nil, err
	}
	// A name such as "main" must not be taken for an older commit than the caller means.
	if err := h.fetchFirst(ctx, r.Repo); err != nil {
		return nil, err
	}
	w, commit, err := h.repos.findCommit(ctx, r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	status, err := h.reverter.Start(ctx, reverter.Request{
		Key: revert.Key{Repo: w.Name, Commit: commit}, Branch: mergequeue.ShortRef(types.Ref(r.Branch)), Mode: mode, Reason: r.Reason, By: access.CallerOf(ctx).Actor,
	})
	if err != nil {
		return nil, err
	}
	return &pb.RevertCommitResponse{Revert: revertMessage(status)}, nil
}

func (h *revertHandler) ListReverts(_ context.Context, r *pb.ListRevertsRequest) (*pb.ListRevertsResponse, error) {
	watchers, err := h.repos.matching(r.Repo)
	response := &pb.ListRevertsResponse{}
	for _, status := range h.reverter.List() {
		if slices.ContainsFunc(watchers, func(w *repowatch.Watcher) bool { return w.Name == status.Repo }) {
			response.Reverts = append(response.Reverts, revertMessage(status))
		}
	}
	return response, err
}

// revertOf returns nil if the commit has no revert.
func revertOf(all []reverter.Status, key revert.Key) *pb.Revert {
	if i := slices.IndexFunc(all, func(s reverter.Status) bool { return s.Key == key }); i >= 0 {
		return revertMessage(all[i])
	}
	return nil
}

func revertMessage(s reverter.Status) *pb.Revert {
	m := &pb.Revert{
		Repo: string(s.Repo), Commit: string(s.Commit), Branch: mergequeue.ShortRef(s.Branch), Mode: string(s.Mode), State: string(s.State),
		Summary: s.Summary(), Trouble: s.Trouble, RequestedBy: string(s.By), Created: timestamp(s.Created), Head: string(s.Head),
		JobIds: toStrings(s.Jobs), EntryId: string(s.Entry), Url: s.URL,
	}
	if s.State == revert.Proposed {
		m.Ref = string(s.ProposalRef())
	}
	return m
}
