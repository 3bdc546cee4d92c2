package rpc

import (
	"context"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

func countsMessage(c changepoint.Counts) *pb.RunCounts {
	return &pb.RunCounts{Passes: c.Passes, Failures: c.Failures}
}

// suspectMessages converts the suspects of one repository or, if the name is empty, all of them.
func suspectMessages(suspects []planner.Suspect, name types.Repo) (messages []*pb.Suspect) {
	for _, s := range suspects {
		if name == "" || s.Repo == name {
			messages = append(messages, &pb.Suspect{
				Repo: string(s.Repo), Task: string(s.Task), Tests: toStrings(s.Tests), Commit: string(s.Commit), Range: int32(s.Range),
				Confidence: s.Confidence, Before: countsMessage(s.Before), After: countsMessage(s.After), Stalled: s.Stalled,
			})
		}
	}
	return messages
}

// shifts returns one repository's shifts, each with the subject and author of its last commit.
func (h *statusHandler) shifts(ctx context.Context, name types.Repo, o *loop.Overview) (messages []*pb.Shift) {
	for _, s := range o.Shifts {
		if s.Repo == name {
			d := h.descriptions.describe(ctx, name, s.Last())[0]
			messages = append(messages, &pb.Shift{
				Repo: string(name), Task: string(s.Task), Tests: toStrings(s.Tests), Commits: toStrings(s.Commits),
				Confidence: s.Confidence, Before: countsMessage(s.Before), After: countsMessage(s.After), Subject: d.Subject, Author: d.Author,
			})
		}
	}
	return messages
}
