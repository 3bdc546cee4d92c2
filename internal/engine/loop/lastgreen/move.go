package lastgreen

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Remote is a repository's origin, as a *repo.Mirror reaches it. Its methods may be slow.
type Remote interface {
	DefaultBranch(context.Context) (types.Ref, types.CommitID, error)
	RemoteRef(context.Context, types.Ref) (types.CommitID, error)
	Has(types.CommitID) bool
	IsAncestor(ctx context.Context, ancestor, descendant types.CommitID) (bool, error)
	Push(context.Context, repo.Update) (repo.PushResult, error)
}

// move is one try to put a ref where it belongs. It holds copies of all that the background work needs.
type move struct {
	Config
	// main is the first of the watched branches.
	main repowatch.Branch
	// to is the newest green commit, or "" if none is known.
	to types.CommitID
	// at is where the ref was last seen.
	at types.CommitID
	// own holds the commits at which the service may have put the ref.
	own []types.CommitID
	// retracted holds those of own that have stopped being green. It is set only if there is nowhere to move to.
	retracted []types.CommitID
	// leads may be nil.
	leads func() bool
}

// run returns where the ref is afterwards, as far as it can tell, or "" if the service has not put it there.
func (m move) run(ctx context.Context) (types.CommitID, error) {
	if err := m.checkBranches(ctx); err != nil {
		return m.at, err
	}
	from, err := m.Remote.RemoteRef(ctx, m.Ref)
	if err != nil {
		return m.at, err
	}
	if from == m.to {
		return from, nil
	}
	var ownValue types.CommitID
	if slices.Contains(m.own, from) {
		ownValue = from
	}
	switch {
	case from != ownValue:
		if err := m.checkFastForward(ctx, from); err != nil {
			return "", err
		}
	case m.to == "" && !slices.Contains(m.retracted, from):
		// The commit was green when it left the window or the branch, and there is no better one.
		return from, nil
	}
	if m.leads != nil && !m.leads() {
		return ownValue, errors.New("another instance may have taken over")
	}
	result, err := m.Remote.Push(ctx, repo.Update{Ref: m.Ref, From: from, To: m.to, MayRewind: from == ownValue})
	if err != nil {
		return ownValue, err
	}
	if result.Outcome == repo.Pushed {
		return m.to, nil
	}
	return ownValue, m.describeFailure(result)
}

// checkBranches makes sure that the ref is not the remote's default branch, and that the branch to follow is the main one.
// The first watched branch is an arbitrary one if the main branch is missing or is not watched.
func (m move) checkBranches(ctx context.Context) error {
	defaultRef, defaultHead, err := m.Remote.DefaultBranch(ctx)
	isMain := slices.Contains([]string{"main", "master", m.OnlyBranch}, m.main.Name) ||
		defaultRef == types.Ref("refs/heads/"+m.main.Name) || defaultHead == m.main.Head
	switch {
	case err != nil:
		return err
	case defaultRef == m.Ref:
		return errors.New("it is the branch that the repository's HEAD names; give last_green a ref of its own")
	case !isMain:
		return errors.New("none of the watched branches is main, master or the repository's default branch")
	}
	return nil
}

// checkFastForward refuses to move the ref from a commit that somebody else has put it at, if that could lose their work.
func (m move) checkFastForward(ctx context.Context, from types.CommitID) error {
	if m.to != "" && m.Remote.Has(from) {
		if isBehind, err := m.Remote.IsAncestor(ctx, from, m.to); isBehind || err != nil {
			return err
		}
	}
	return fmt.Errorf("somebody else has put it at %s, and no green commit of %s descends from that; delete the ref if it holds no work", from.Short(), m.main.Name)
}

func (m move) describeFailure(result repo.PushResult) error {
	push := "the push of " + m.to.Short()
	if m.to == "" {
		push = "its commit is not green, and the push that deletes it"
	}
	switch result.Outcome {
	case repo.RefMoved:
		return fmt.Errorf("%s clashed with somebody else's", push)
	case repo.PushRefused:
		return fmt.Errorf("%s was refused: %s", push, result.Message)
	}
	return fmt.Errorf("%s got no answer: %s", push, result.Message)
}
