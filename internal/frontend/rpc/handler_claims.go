package rpc

import (
	"cmp"
	"context"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

const maxClaimedTests = 500

// claimHandler lists, adds and deletes claims.
type claimHandler struct {
	requests *loop.Requests
	repos    *repos
}

func claimMessage(c planner.Claim) *pb.Claim {
	return &pb.Claim{
		Id: c.ID, Repo: string(c.Repo), Branch: c.Branch, Task: string(c.Task), Tests: toStrings(c.Tests),
		Message: c.Message, AddedBy: string(c.By), Added: timestamp(c.Added),
	}
}

// claimMessages returns the claims on one branch of a repository, or on all of them if branch is empty.
func claimMessages(claims []planner.Claim, repo types.Repo, branch string) (messages []*pb.Claim) {
	for _, c := range claims {
		if c.Repo == repo && (branch == "" || c.Branch == branch) {
			messages = append(messages, claimMessage(c))
		}
	}
	return messages
}

func (h *claimHandler) ListClaims(ctx context.Context, r *pb.ListClaimsRequest) (*pb.ListClaimsResponse, error) {
	watchers, err := h.repos.matching(r.Repo)
	if err != nil {
		return nil, err
	}
	o, err := h.requests.Overview(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.ListClaimsResponse{}
	for _, w := range watchers {
		response.Claims = append(response.Claims, claimMessages(o.Claims, w.Name, "")...)
	}
	return response, nil
}

func (h *claimHandler) AddClaim(ctx context.Context, r *pb.AddClaimRequest) (*pb.AddClaimResponse, error) {
	if err := checkClaimRequest(r); err != nil {
		return nil, err
	}
	w, err := h.repos.one(r.Repo, "")
	if err != nil {
		return nil, err
	}
	claims, err := h.requests.AddClaims(ctx, loop.ClaimRequest{
		Repo: w.Name, Branch: r.Branch, Task: types.TaskName(r.Task), Tests: r.Tests, Message: r.Message, By: access.CallerOf(ctx).Actor,
	})
	if err != nil {
		return nil, err
	}
	return &pb.AddClaimResponse{Claims: claimMessages(claims, w.Name, "")}, nil
}

func checkClaimRequest(r *pb.AddClaimRequest) error {
	switch {
	case r.Task == "":
		return invalid("the name of a task is needed")
	case len(r.Tests) > maxClaimedTests:
		return invalid("a claim can name at most %d tests; name none to claim all that fail", maxClaimedTests)
	}
	for _, name := range r.Tests {
		if err := checkTestName(name); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("the task", r.Task, maxTextBytes), checkText("the branch", r.Branch, maxTextBytes), checkText("the message", r.Message, maxTextBytes))
}

func (h *claimHandler) DeleteClaim(ctx context.Context, r *pb.DeleteClaimRequest) (*pb.DeleteClaimResponse, error) {
	if err := checkID("claim", r.Id); err != nil {
		return nil, err
	}
	claim, err := h.requests.DeleteClaim(ctx, access.CallerOf(ctx).Actor, r.Id)
	if err != nil {
		return nil, err
	}
	return &pb.DeleteClaimResponse{Claim: claimMessage(claim)}, nil
}
