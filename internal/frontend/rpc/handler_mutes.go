package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// A person's mute always expires, because a test that is muted and forgotten hides every later break.
const (
	defaultMuteLifetime = 7 * 24 * time.Hour
	maxMuteLifetime     = 90 * 24 * time.Hour
)

// muteHandler lists, adds and deletes mutes.
type muteHandler struct {
	requests  *loop.Requests
	repos     *repos
	histories *histories
}

func muteMessage(m testresult.Mute) *pb.Mute {
	return &pb.Mute{
		Repo: string(m.Repo), Task: string(m.Task), Test: m.Test, Reason: m.Reason,
		AddedBy: string(m.AddedBy), Added: timestamp(m.Added), Expires: timestamp(m.Expires),
	}
}

func muteMessages(mutes testresult.Mutes) (converted []*pb.Mute) {
	for _, m := range mutes {
		converted = append(converted, muteMessage(m))
	}
	return converted
}

// mutesOf returns the mutes of the repositories that the field "repo" of a request selects.
func mutesOf(ctx context.Context, requests *loop.Requests, repos *repos, repoName string) (testresult.Mutes, error) {
	watchers, err := repos.matching(repoName)
	if err != nil {
		return nil, err
	}
	mutes, err := requests.Mutes(ctx)
	return slices.DeleteFunc(slices.Clone(mutes), func(m testresult.Mute) bool {
		return !slices.ContainsFunc(watchers, func(w *repowatch.Watcher) bool { return w.Name == m.Repo })
	}), err
}

func (h *muteHandler) ListMutes(ctx context.Context, r *pb.ListMutesRequest) (*pb.ListMutesResponse, error) {
	mutes, err := mutesOf(ctx, h.requests, h.repos, r.Repo)
	if err != nil {
		return nil, err
	}
	return &pb.ListMutesResponse{Mutes: muteMessages(mutes)}, nil
}

func (h *muteHandler) AddMute(ctx context.Context, r *pb.AddMuteRequest) (*pb.AddMuteResponse, error) {
	if err := checkMuteRequest(r); err != nil {
		return nil, err
	}
	w, err := h.repos.one(r.Repo, "")
	if err != nil {
		return nil, err
	}
	// The history is read first, so that an error means that nothing was muted. A damaged one must not prevent a mute.
	matched, err := h.histories.find(ctx, string(w.Name), r.Task, r.Test)
	if err != nil && !teststore.IsPermanent(err) {
		return nil, err
	}
	// A test can move to another shard, so a mute is for the whole suite.
	mute := testresult.Mute{Repo: w.Name, Task: spec.SuiteOf(types.TaskName(r.Task)), Test: r.Test, Reason: r.Reason, AddedBy: access.CallerOf(ctx).Actor}
	lifetime := cmp.Or(time.Duration(r.LifetimeSeconds*float64(time.Second)), defaultMuteLifetime)
	mute, err = h.requests.AddMute(ctx, mute, lifetime)
	if err != nil {
		return nil, err
	}
	return &pb.AddMuteResponse{Mute: muteMessage(mute), MatchedTests: int32(len(matched))}, nil
}

func checkMuteRequest(r *pb.AddMuteRequest) error {
	lifetimeFits := r.LifetimeSeconds == 0 || r.LifetimeSeconds >= 1 && r.LifetimeSeconds <= maxMuteLifetime.Seconds()
	switch {
	case strings.TrimSpace(r.Reason) == "":
		return invalid("a mute needs a reason")
	case !lifetimeFits:
		return invalid("a mute can last from a second to %.0f days", maxMuteLifetime.Hours()/24)
	}
	return cmp.Or(checkTestName(r.Test), checkText("the task", r.Task, maxTextBytes), checkText("the reason", r.Reason, maxTextBytes))
}

func (h *muteHandler) DeleteMute(ctx context.Context, r *pb.DeleteMuteRequest) (*pb.DeleteMuteResponse, error) {
	w, err := h.repos.one(r.Repo, "")
	if err != nil {
		return nil, err
	}
	mute, err := h.requests.DeleteMute(ctx, access.CallerOf(ctx).Actor, loop.MuteKey{Repo: w.Name, Task: types.TaskName(r.Task), Test: r.Test})
	if err != nil {
		return nil, err
	}
	return &pb.DeleteMuteResponse{Mute: muteMessage(mute)}, nil
}
