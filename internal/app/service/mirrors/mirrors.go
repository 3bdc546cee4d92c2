// Package mirrors finds the repositories that a configuration names, and keeps their mirrors open.
package mirrors

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/types"
)

// Locate returns the origin of each repository, in order. It refuses one that is listed twice, under any spelling.
// So no name is the identity or the URL of two origins.
//
// If mayAwait is set, a path without a usable repository is treated like a URL that does not answer: its mirror
// reports the error, and keeps trying. It is still an error if that is true of all of them, as after a typing mistake
// in the only one.
func Locate(ctx context.Context, repos []config.Repo, mayAwait bool) ([]repo.Origin, error) {
	var origins []repo.Origin
	var problems []error
	for _, r := range repos {
		origin, err := repo.Locate(ctx, r.URL)
		if err == nil {
			err = origin.CheckWhole(ctx)
		}
		if err != nil && mayAwait {
			problems = append(problems, err)
			origin, err = repo.Await(cmp.Or(string(origin.Name), r.URL))
		}
		if err != nil {
			return nil, err
		}
		origin = origin.WithIdentity(r.Identity)
		for _, name := range []types.Repo{origin.Name, types.Repo(origin.URL())} {
			if slices.ContainsFunc(origins, func(other repo.Origin) bool { return other.IsCalled(name) }) {
				return nil, fmt.Errorf("the repository %s is listed twice", name)
			}
		}
		origins = append(origins, origin)
	}
	if len(problems) > 0 && len(problems) == len(repos) {
		return nil, problems[0]
	}
	return origins, nil
}

// Set holds one mirror for each repository. The mirrors outlive a reload, because the old and the new configuration use
// the same folder at the same time, and must take turns through the same mirror. It is not safe for concurrent use.
type Set struct {
	dir    *datadir.Dir
	store  *cas.Store
	byName map[types.Repo]*repo.Mirror
}

// NewSet returns an empty set of mirrors.
func NewSet(dir *datadir.Dir, store *cas.Store) *Set {
	return &Set{dir: dir, store: store, byName: map[types.Repo]*repo.Mirror{}}
}

// Get returns the mirror of an origin. The folder depends only on the origin's name, so an origin with new credentials
// or a new URL shares it with the mirror that the old configuration still uses.
func (m *Set) Get(origin repo.Origin) *repo.Mirror {
	if m.byName[origin.Name] == nil {
		m.byName[origin.Name] = repo.NewMirror(origin, m.dir.Mirror(origin.ShortName(), string(origin.Name)), m.store)
	}
	return m.byName[origin.Name].Through(origin)
}

// Close ends the git processes that the mirrors keep running.
func (m *Set) Close() {
	for _, mirror := range m.byName {
		mirror.Close()
	}
}
