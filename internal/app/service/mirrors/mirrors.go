// Package mirrors finds the repositories that a configuration names, and keeps their mirrors open.
package mirrors

import (
	"context"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/datadir"
)

// Locate returns the origin of each repository, in order. It refuses one that is listed twice, under any spelling.
func Locate(ctx context.Context, repos []config.Repo) ([]repo.Origin, error) {
	var origins []repo.Origin
	for _, r := range repos {
		origin, err := repo.Locate(ctx, r.URL)
		if err != nil {
			return nil, err
		}
		if err := origin.CheckWhole(ctx); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(origins, func(other repo.Origin) bool { return other.Name == origin.Name }) {
			return nil, fmt.Errorf("the repository %s is listed twice", origin.Name)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

// Set holds one mirror for each origin. The mirrors outlive a reload, because the old and the new configuration use
// the same folder at the same time, and must take turns through the same mirror. It is not safe for concurrent use.
type Set struct {
	dir      *datadir.Dir
	store    *cas.Store
	byOrigin map[repo.Origin]*repo.Mirror
}

// NewSet returns an empty set of mirrors.
func NewSet(dir *datadir.Dir, store *cas.Store) *Set {
	return &Set{dir: dir, store: store, byOrigin: map[repo.Origin]*repo.Mirror{}}
}

// Get returns the mirror of an origin.
func (m *Set) Get(origin repo.Origin) *repo.Mirror {
	if m.byOrigin[origin] == nil {
		m.byOrigin[origin] = repo.NewMirror(origin, m.dir.Mirror(origin.ShortName(), string(origin.Name)), m.store)
	}
	return m.byOrigin[origin]
}

// Close ends the git processes that the mirrors keep running.
func (m *Set) Close() {
	for _, mirror := range m.byOrigin {
		mirror.Close()
	}
}
