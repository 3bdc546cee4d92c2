package rpc

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// maxCachedDescriptions is the size past which the cache of descriptions is emptied.
const maxCachedDescriptions = 50_000

// descriptions reads the subjects and authors of commits from git, and caches them. It is safe for concurrent use.
type descriptions struct {
	repos *repos

	// mutex guards cache. It is not held while git runs.
	mutex sync.Mutex
	cache map[types.RepoState]repo.Description
}

func newDescriptions(repos *repos) *descriptions {
	return &descriptions{repos: repos, cache: map[types.RepoState]repo.Description{}}
}

// describe returns one description for each commit, in the same order. It is empty for a commit that cannot be read.
func (d *descriptions) describe(ctx context.Context, name types.Repo, ids ...types.CommitID) []repo.Description {
	all, missing := d.lookUp(name, ids)
	if len(missing) == 0 {
		return all
	}
	found, err := d.repos.matching(string(name))
	if err != nil {
		return all
	}
	w := found[0]
	missing = slices.DeleteFunc(missing, func(id types.CommitID) bool { return !w.Has(id) })
	read, _ := w.Describe(ctx, missing) // a response is still of use without descriptions

	d.mutex.Lock()
	defer d.mutex.Unlock()
	truncate := func(text string) string { return strings.ToValidUTF8(fmt.Sprintf("%.200s", text), "?") }
	for i, id := range ids {
		if full, ok := read[id]; ok {
			all[i] = repo.Description{Subject: truncate(full.Subject), Author: truncate(full.Author), Email: truncate(full.Email)}
			d.cache[types.RepoState{Repo: name, Commit: id}] = all[i]
		}
	}
	return all
}

// lookUp returns the cached description of each commit, and the commits that have none.
func (d *descriptions) lookUp(name types.Repo, ids []types.CommitID) (all []repo.Description, missing []types.CommitID) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.cache) > maxCachedDescriptions {
		clear(d.cache)
	}
	all = make([]repo.Description, len(ids))
	for i, id := range ids {
		cached, ok := d.cache[types.RepoState{Repo: name, Commit: id}]
		if !ok {
			missing = append(missing, id)
		}
		all[i] = cached
	}
	return all, missing
}

// commit returns the message for one commit.
func (d *descriptions) commit(ctx context.Context, name types.Repo, id types.CommitID) *pb.Commit {
	return commitMessage(id, d.describe(ctx, name, id)[0])
}
