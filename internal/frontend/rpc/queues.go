package rpc

import (
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// queues finds the merge queues and the entries that requests name.
type queues struct {
	requests *loop.Requests
	repos    *repos
}

// matching returns the queues that the fields "repo" and "into" of a request select, in the order of the configuration.
func (qs *queues) matching(ctx context.Context, repoName, into string) ([]loop.QueueView, error) {
	watchers, err := qs.repos.matching(repoName)
	if err != nil {
		return nil, err
	}
	all, err := qs.requests.Queues(ctx)
	if err != nil {
		return nil, err
	}
	var found []loop.QueueView
	var others []string
	for _, view := range all {
		branch := mergequeue.ShortRef(view.Branch)
		switch {
		case !slices.ContainsFunc(watchers, func(w *repowatch.Watcher) bool { return w.Name == view.Repo }):
		case into == "" || branch == mergequeue.ShortRef(types.Ref(into)):
			found = append(found, view)
		default:
			others = append(others, branch)
		}
	}
	if len(found) == 0 && len(others) > 0 {
		return nil, notFound("the branch %.200q has no merge queue; these have one: %s", into, strings.Join(others, ", "))
	}
	return found, nil
}

// repoFor returns the repository whose queue a request is to change. It need not be named if no other has that queue.
func (qs *queues) repoFor(ctx context.Context, repoName, into string) (types.Repo, error) {
	views, err := qs.matching(ctx, repoName, into)
	if err != nil {
		return "", err
	}
	var names []string
	for _, view := range views {
		names = append(names, string(view.Repo))
	}
	names = slices.Compact(names)
	switch len(names) {
	case 0:
		return "", errorf(connect.CodeFailedPrecondition, `there is no merge queue; add the key "queue" to the repository in the service's configuration`)
	case 1:
		return views[0].Repo, nil
	}
	return "", invalid("name a repository: %s", strings.Join(names, ", "))
}

// foundEntry is an entry together with its queue.
type foundEntry struct {
	mergequeue.Entry
	view *loop.QueueView
	// waiting is nil once the entry has ended.
	waiting *loop.WaitingEntry
}

// find returns the entry that has an ID, or that a name means: the one that waits, or else the one that ended last.
func (qs *queues) find(ctx context.Context, repoName, into, name string) (foundEntry, error) {
	if name == "" {
		return foundEntry{}, invalid("name a branch or a pull request, or give the ID of an entry")
	}
	views, err := qs.matching(ctx, repoName, into)
	if err != nil {
		return foundEntry{}, err
	}
	// A name can mean several refs, as 7 does if there is a branch of that name. The first is the one that Land takes.
	refs := repo.RefsNamed(name)
	fitting := entriesThat(views, func(e *mergequeue.Entry) bool { return string(e.ID) == name || slices.Contains(refs, e.Ref) })
	if len(fitting) == 0 {
		return foundEntry{}, notFound("%.200q is in no merge queue, and has not left one recently", name)
	}
	waiting := slices.DeleteFunc(slices.Clone(fitting), func(e foundEntry) bool { return e.waiting == nil })
	if len(waiting) == 0 {
		return slices.MaxFunc(fitting, func(a, b foundEntry) int { return a.Ended.Compare(b.Ended) }), nil
	}
	best := slices.MinFunc(waiting, func(a, b foundEntry) int { return slices.Index(refs, a.Ref) - slices.Index(refs, b.Ref) })
	for _, other := range waiting {
		if other.Target != best.Target {
			return foundEntry{}, invalid("%s waits for %s of %s, and for %s of %s; name the branch or the repository",
				name, mergequeue.ShortRef(best.Branch), best.Repo, mergequeue.ShortRef(other.Branch), other.Repo)
		}
	}
	return best, nil
}

func entriesThat(views []loop.QueueView, fits func(*mergequeue.Entry) bool) (found []foundEntry) {
	for v := range views {
		view := &views[v]
		for i := range view.Waiting {
			if fits(&view.Waiting[i].Entry) {
				found = append(found, foundEntry{view.Waiting[i].Entry, view, &view.Waiting[i]})
			}
		}
		for i := range view.Ended {
			if fits(&view.Ended[i]) {
				found = append(found, foundEntry{view.Ended[i], view, nil})
			}
		}
	}
	return found
}
