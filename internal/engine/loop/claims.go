package loop

import (
	"context"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/claims"
	"github.com/scheduler/scheduler/types"
)

// ClaimRequest asks for claims on the failures that it selects.
type ClaimRequest = claims.Request

// AddClaims notes that somebody is working on some failures, and returns a claim for each of their suites.
func (r *Requests) AddClaims(ctx context.Context, request ClaimRequest) ([]planner.Claim, error) {
	return change(ctx, r, addClaims{request}, prerequisites{})
}

type addClaims struct{ request ClaimRequest }

func (op addClaims) run(s *session) ([]planner.Claim, error) { return s.claims.Add(op.request) }

// DeleteClaim withdraws a claim, and returns it.
func (r *Requests) DeleteClaim(ctx context.Context, by types.Actor, id string) (planner.Claim, error) {
	return change(ctx, r, deleteClaim{by, id}, prerequisites{})
}

type deleteClaim struct {
	by types.Actor
	id string
}

func (op deleteClaim) run(s *session) (planner.Claim, error) { return s.claims.Delete(op.by, op.id) }
