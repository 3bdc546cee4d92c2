package rpc

import (
	"context"
	"errors"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// testFailureHandler serves what failed in one attempt.
type testFailureHandler struct {
	records *records
	results *teststore.Store
}

func (h *testFailureHandler) ListTestFailures(ctx context.Context, r *pb.ListTestFailuresRequest) (*pb.ListTestFailuresResponse, error) {
	limit, err := testLimit(r.Limit)
	if err != nil {
		return nil, err
	}
	t, err := h.records.task(ctx, r.TaskId)
	if err != nil {
		return nil, err
	}
	response := &pb.ListTestFailuresResponse{Suite: string(spec.SuiteOf(t.Name))}
	if t.Tests == nil || t.Tests.Results == "" || t.Tests.Failed+t.Tests.Flaky+len(t.Tests.Errors) == 0 {
		return response, nil
	}
	set, messages, err := h.read(ctx, t)
	if errors.Is(err, teststore.ErrNotFound) {
		return nil, notFound("the test results of task %s are not stored any more", t.ID)
	}
	if err != nil {
		return nil, err
	}
	var unmuted, muted, flaky []*pb.TestFailure
	failure := func(test testresult.Test) *pb.TestFailure {
		return &pb.TestFailure{Name: string(test.Name), Message: messages.ByTest[test.Name], Muted: slices.Contains(t.Tests.Muted, test.Name)}
	}
	for _, test := range set.Failed() {
		if f := failure(test); f.Muted {
			muted = append(muted, f)
		} else {
			unmuted = append(unmuted, f)
		}
	}
	for _, test := range set.Flaky() {
		flaky = append(flaky, failure(test))
	}
	failed := slices.Concat(unmuted, muted)
	response.Failed, response.Flaky = failed[:min(len(failed), limit)], flaky[:min(len(flaky), limit)]
	response.Omitted = int32(len(failed) + len(flaky) - len(response.Failed) - len(response.Flaky))
	for _, e := range messages.Errors {
		response.Errors = append(response.Errors, &pb.TestFailure{Name: e.Name, Message: e.Message})
	}
	return response, nil
}

func (h *testFailureHandler) read(ctx context.Context, t *types.Task) (*testresult.Set, teststore.Messages, error) {
	set, err := h.results.Set(ctx, t.Tests.Results)
	if err != nil {
		return nil, teststore.Messages{}, err
	}
	messages, err := h.results.Messages(ctx, t.ID)
	return set, messages, err
}
