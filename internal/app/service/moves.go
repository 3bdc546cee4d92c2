package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// A repository that moves keeps its history through the key "identity". Without the key it would be a new repository,
// and its deployments would run again. This file notices that the key has been forgotten or mistyped.

// errMoved is wrapped by the errors of checkIsNew.
var errMoved = errors.New("seems to have been renamed or moved")

// guardMoves guards the repositories of a new setup that have no stored history, if the store has a history that no
// repository claims. Only a service does so, since single runs in several clones may well share a data folder.
//
// It also reads those repositories, and returns the first objection. Refusing the configuration is better than holding
// a repository back, because a loop that does not know the old name ends its unfinished jobs. A repository that is
// slow or unreachable is left to its guard.
func (s *Service) guardMoves(ctx context.Context, u *setup) error {
	if u.options.Goal != Forever {
		return nil
	}
	state, err := s.DB.State(ctx, db.Histories)
	if err != nil {
		return fmt.Errorf("read which repositories the store knows: %w", err)
	}
	unclaimed := maps.Clone(state.Histories)
	for _, w := range u.watchers {
		delete(unclaimed, w.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, reloadFetchTimeout)
	defer cancel()
	for i, w := range u.watchers {
		isDeclaredNew := u.options.Repos[i].Identity != "" && !w.HasMoved()
		if len(unclaimed) == 0 || len(state.Histories[w.Name]) > 0 || isDeclaredNew {
			continue
		}
		w.Guard(func(mirror *repo.Mirror) error { return checkIsNew(mirror, unclaimed) })
		if _, err := w.Poll(ctx); errors.Is(err, errMoved) {
			return err
		}
	}
	return nil
}

// checkIsNew returns an error that says what to write, if a mirror has a commit of one of some histories.
func checkIsNew(mirror *repo.Mirror, histories map[types.Repo][]types.CommitID) error {
	var keys []string
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if slices.ContainsFunc(histories[name], mirror.Has) {
			keys = append(keys, fmt.Sprintf("`identity: %q`", name))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return fmt.Errorf("%s %w: it has the commits of a repository that is no longer configured. To keep that history, give it %s in the configuration. To start afresh and run everything again, give it `identity: %q`",
		mirror.URL(), errMoved, strings.Join(keys, " or "), mirror.URL())
}

// movedTo returns the present URL of each repository whose identity is an earlier one.
func (u *setup) movedTo() map[types.Repo]string {
	urls := map[types.Repo]string{}
	for _, w := range u.watchers {
		if w.HasMoved() {
			urls[w.Name] = w.URL()
		}
	}
	return urls
}
