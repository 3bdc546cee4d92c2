package rpc

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// explainChange tries the target as a change in a merge queue. If it is none, it returns errNoName, which says why the
// target is no task or job either.
func (h *explainHandler) explainChange(ctx context.Context, r *pb.ExplainRequest, errNoName error) (*pb.ExplainResponse, error) {
	found, err := h.queues.find(ctx, r.Repo, "", r.Target)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil, errNoName
	}
	if err != nil {
		return nil, err
	}
	return &pb.ExplainResponse{Repo: string(found.Repo), Commit: string(found.Head), Entry: found.message()}, nil
}
