package service

import (
	"context"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// A repository that moves keeps its history through the key "identity". Without the key it would be a new repository,
// and its deployments would run again. This file notices that the key has been forgotten or mistyped.

// watchForMoves has each repository of a new setup that has no stored history looked at once it has been fetched, if the
// store has a history that no repository claims. Only a service does so, since single runs in several clones may well
// share a data folder.
//
// The outcome is only a warning, because a fork may be meant to replace its original.
func (s *Service) watchForMoves(ctx context.Context, u *setup) {
	if u.options.Goal != Forever {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reloadFetchTimeout)
	defer cancel()
	state, err := s.DB.State(ctx, db.Histories)
	if err != nil {
		return // The loop reports a store that is away.
	}
	unclaimed := maps.Clone(state.Histories)
	for _, w := range u.watchers {
		delete(unclaimed, w.Name)
	}
	for i, w := range u.watchers {
		isDeclaredNew := u.options.Repos[i].Identity != "" && !w.HasMoved()
		if len(unclaimed) > 0 && len(state.Histories[w.Name]) == 0 && !isDeclaredNew {
			w.OnFirstCommits(func(mirror *repo.Mirror) { s.warnOfMove(mirror, unclaimed) })
		}
	}
}

// warnOfMove says what to write if a mirror has a commit of one of some histories.
func (s *Service) warnOfMove(mirror *repo.Mirror, histories map[types.Repo][]types.CommitID) {
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if slices.ContainsFunc(histories[name], mirror.Has) {
			s.Log.Warn("a repository seems to have been renamed or moved, and everything in it runs again; to keep its history, give it this identity in the configuration",
				"repo", mirror.URL(), "identity", name)
		}
	}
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
