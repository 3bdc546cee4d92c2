package rpc

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

var (
	hashPrefix = regexp.MustCompile(`^[0-9a-f]{4,64}$`)
	fullHash   = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// repos finds the repositories, commits and tasks files that requests name.
type repos struct {
	watchers []*repowatch.Watcher
	requests *loop.Requests
}

// matching returns the one repository with a full or short name, or all repositories if the name is empty. A
// repository that has moved answers to both its present URL and its identity.
func (rs *repos) matching(name string) (found []*repowatch.Watcher, _ error) {
	var names []string
	var byFormerName []*repowatch.Watcher
	for _, w := range rs.watchers {
		if w.IsCalled(types.Repo(name)) {
			return []*repowatch.Watcher{w}, nil
		}
		names = append(names, w.URL())
		if name == "" || w.PresentShortName() == name {
			found = append(found, w)
		} else if w.ShortName() == name {
			byFormerName = append(byFormerName, w)
		}
	}
	if len(found) == 0 {
		found = byFormerName
	}
	if len(found) == 0 || name != "" && len(found) > 1 {
		return nil, notFound("%q is not one repository of %s", name, strings.Join(names, ", "))
	}
	return found, nil
}

// one returns the single repository that a request is about. If the name is empty and there are several, it picks the
// one that has a commit starting with the hash. The repository has been read, so its snapshot is not nil.
func (rs *repos) one(name, hash string) (*repowatch.Watcher, error) {
	found, err := rs.matching(name)
	if err != nil {
		return nil, err
	}
	var names []string
	var withCommit []*repowatch.Watcher
	for _, w := range found {
		names = append(names, w.PresentShortName())
		if len(found) == 1 || len(commitsWithPrefix(rs.requests.Snapshot(w.Name), hash)) > 0 {
			withCommit = append(withCommit, w)
		}
	}
	if len(withCommit) != 1 {
		return nil, invalid("name a repository: %s", strings.Join(names, ", "))
	}
	w := withCommit[0]
	if rs.requests.Snapshot(w.Name) == nil {
		return nil, errorf(connect.CodeUnavailable, "%s: %s", w.URL(), whyUnread(w))
	}
	return w, nil
}

// whyUnread says why a repository has no snapshot, or no current one.
func whyUnread(w *repowatch.Watcher) string {
	if err := w.LastError(); err != nil {
		return err.Error()
	}
	return "it has not been read yet"
}

// commitsWithPrefix returns nothing if the snapshot is nil, or the prefix is not part of a hash.
func commitsWithPrefix(snapshot *repowatch.Snapshot, prefix string) (ids []types.CommitID) {
	prefix = strings.ToLower(prefix)
	if snapshot == nil || !hashPrefix.MatchString(prefix) {
		return nil
	}
	for _, c := range snapshot.Commits {
		if strings.HasPrefix(string(c.ID), prefix) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// findCommit resolves a request's "repo" and "commit" fields. It accepts a full hash without looking it up, because the
// store may have records of a commit that git no longer has.
func (rs *repos) findCommit(ctx context.Context, repoName, revision string) (*repowatch.Watcher, types.CommitID, error) {
	w, err := rs.one(repoName, revision)
	if err != nil {
		return nil, "", err
	}
	if fullHash.MatchString(revision) {
		return w, types.CommitID(revision), nil
	}
	commit, err := rs.resolve(ctx, w, revision)
	if errors.As(err, new(repo.NotFoundError)) && hashPrefix.MatchString(revision) {
		// It may be a commit of a merge queue, which the origin does not have.
		if made := w.CompleteHash(ctx, revision); made != "" {
			return w, made, nil
		}
	}
	return w, commit, err
}

// resolve returns the commit that a revision names in the repository's mirror. An empty revision means the head of the
// main branch. The watcher must come from one, so that it has a snapshot.
func (rs *repos) resolve(ctx context.Context, w *repowatch.Watcher, revision string) (types.CommitID, error) {
	snapshot := rs.requests.Snapshot(w.Name)
	if revision == "" {
		if snapshot.Main() == "" {
			return "", notFound("%s has no commits %s", w.URL(), w.Watching())
		}
		return snapshot.Main(), nil
	}
	for _, b := range snapshot.Branches {
		if b.Name == revision {
			return b.Head, nil
		}
	}
	ids := commitsWithPrefix(snapshot, revision)
	if len(ids) == 1 {
		return ids[0], nil
	}
	if len(ids) > 1 {
		return "", invalid("%d commits start with %s; give more of the hash", len(ids), revision)
	}
	// Of git's revision syntax, only ~ and ^ are allowed. Other forms can make git search the whole history.
	name := revision[:strings.IndexAny(revision+"~", "~^")]
	if !repo.ValidRef(name) || strings.Trim(revision[len(name):], "~^0123456789") != "" {
		return "", invalid("%q is not a hash, a branch or a tag", revision)
	}
	return w.Resolve(ctx, revision)
}

// tasksFile returns a commit's tasks file, or an error that says why it has no usable one.
func (rs *repos) tasksFile(ctx context.Context, name types.Repo, commit types.CommitID) (*spec.File, error) {
	found, err := rs.matching(string(name))
	if err != nil {
		return nil, err
	}
	var file *repowatch.TasksFile
	if snapshot := rs.requests.Snapshot(name); snapshot != nil {
		file = snapshot.Files[commit]
	}
	if file == nil {
		if !found[0].Has(commit) {
			return nil, notFound("%s has no commit %s", name, commit.Short())
		}
		file, err = found[0].TasksFileAt(ctx, commit)
		if err != nil {
			return nil, err
		}
	}
	usable, err := file.Usable()
	if err != nil {
		return nil, errorf(connect.CodeFailedPrecondition, "at %s: %v", commit.Short(), err)
	}
	return usable, nil
}

// taskNamesAtHeads returns the set of task names in the tasks files of all heads of all repositories.
func (rs *repos) taskNamesAtHeads() map[types.TaskName]bool {
	names := map[types.TaskName]bool{}
	for _, w := range rs.watchers {
		snapshot := rs.requests.Snapshot(w.Name)
		if snapshot == nil {
			continue
		}
		for _, use := range snapshot.Uses() {
			if use.AtHead && use.File != nil {
				for _, t := range use.File.Tasks {
					names[t.Name] = true
				}
			}
		}
	}
	return names
}

func taskAndJobNames(file *spec.File) (tasks, jobs []string) {
	for _, t := range file.Tasks {
		tasks = append(tasks, string(t.Name))
	}
	for _, j := range file.Jobs {
		jobs = append(jobs, string(j.Name))
	}
	return tasks, jobs
}

// selectNames returns the names that a selector matches: the name itself, or the variants of a matrix.
func selectNames(selector string, names []string) []string {
	matches := spec.Selector(selector)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !matches(name) })
}
