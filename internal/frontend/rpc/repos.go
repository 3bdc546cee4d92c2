package rpc

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

var (
	shortHash = regexp.MustCompile(`^[0-9a-f]{4,64}$`)
	fullHash  = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// Repos returns the repository that a request names, or all of them if it names none.
func (a *API) Repos(name string) (found []*repowatch.Watcher, _ error) {
	var names []string
	for _, w := range a.Watchers {
		if names = append(names, string(w.Name)); string(w.Name) == name {
			return []*repowatch.Watcher{w}, nil
		} else if name == "" || w.ShortName() == name {
			found = append(found, w)
		}
	}
	if len(found) == 0 || name != "" && len(found) > 1 {
		return nil, notFound("%q is not one repository of %s", name, strings.Join(names, ", "))
	}
	return found, nil
}

// oneRepo takes a hash, which may be empty, to choose among several.
func (a *API) oneRepo(name, hash string) (*repowatch.Watcher, error) {
	found, err := a.Repos(name)
	if err != nil {
		return nil, err
	}
	var names []string
	var having []*repowatch.Watcher
	for _, w := range found {
		if names = append(names, w.ShortName()); len(found) == 1 || len(withPrefix(a.Requests.Snapshot(w.Name), hash)) > 0 {
			having = append(having, w)
		}
	}
	if len(having) != 1 {
		return nil, invalid("name a repository: %s", strings.Join(names, ", "))
	} else if a.Requests.Snapshot(having[0].Name) == nil {
		return nil, errorf(connect.CodeUnavailable, "%s: %s", having[0].Name, unread(having[0]))
	}
	return having[0], nil
}

func unread(w *repowatch.Watcher) string {
	if err := w.Trouble(); err != nil {
		return err.Error()
	}
	return "it has not been read yet"
}

func withPrefix(snapshot *repowatch.Snapshot, hash string) (ids []types.CommitID) {
	if hash = strings.ToLower(hash); snapshot != nil && shortHash.MatchString(hash) {
		for _, c := range snapshot.Commits {
			if strings.HasPrefix(string(c.ID), hash) {
				ids = append(ids, c.ID)
			}
		}
	}
	return ids
}

// place finds a commit. A full hash is taken as it is: the store may know one that git has dropped.
func (a *API) place(ctx context.Context, repoName, revision string) (*repowatch.Watcher, types.CommitID, error) {
	w, err := a.oneRepo(repoName, revision)
	if err != nil {
		return nil, "", err
	} else if fullHash.MatchString(revision) {
		return w, types.CommitID(revision), nil
	}
	commit, err := a.resolve(ctx, w, revision)
	return w, commit, err
}

// resolve finds a commit that the mirror has.
func (a *API) resolve(ctx context.Context, w *repowatch.Watcher, revision string) (types.CommitID, error) {
	snapshot := a.Requests.Snapshot(w.Name)
	if revision == "" && snapshot.Main() == "" {
		return "", notFound("%s has no commits %s", w.Name, w.Watching())
	} else if revision == "" {
		return snapshot.Main(), nil
	}
	for _, b := range snapshot.Branches {
		if b.Name == revision {
			return b.Head, nil
		}
	}
	if ids := withPrefix(snapshot, revision); len(ids) == 1 {
		return ids[0], nil
	} else if len(ids) > 1 {
		return "", invalid("%d commits start with %s; give more of the hash", len(ids), revision)
	}
	// Of git's notation only the steps to a parent are taken: others can search all of history.
	if name := revision[:strings.IndexAny(revision+"~", "~^")]; !repo.ValidRef(name) || strings.Trim(revision[len(name):], "~^0123456789") != "" {
		return "", invalid("%q is not a hash, a branch or a tag", revision)
	}
	return w.Resolve(ctx, revision)
}

// fileAt returns a commit's usable tasks file, or an error that says why there is none.
func (a *API) fileAt(ctx context.Context, name types.Repo, commit types.CommitID) (*spec.File, error) {
	found, err := a.Repos(string(name))
	if err != nil {
		return nil, err
	}
	var file *repowatch.TasksFile
	if snapshot := a.Requests.Snapshot(name); snapshot != nil {
		file = snapshot.Files[commit]
	}
	if file == nil {
		if !found[0].Has(commit) {
			return nil, notFound("%s has no commit %s", name, commit.Short())
		} else if file, err = found[0].TasksFileAt(ctx, commit); err != nil {
			return nil, err
		}
	}
	usable, err := file.Usable()
	if err != nil {
		return nil, errorf(connect.CodeFailedPrecondition, "at %s: %v", commit.Short(), err)
	}
	return usable, nil
}

// Describe returns what people know commits by, in the same order. One that cannot be read has an empty description.
func (a *API) Describe(ctx context.Context, name types.Repo, ids ...types.CommitID) []repo.Description {
	const maxRemembered = 50_000
	a.mutex.Lock()
	if len(a.descriptions) > maxRemembered || a.descriptions == nil {
		a.descriptions = map[types.RepoState]repo.Description{}
	}
	all, unknown := make([]repo.Description, len(ids)), []types.CommitID{}
	for i, id := range ids {
		var known bool
		if all[i], known = a.descriptions[types.RepoState{Repo: name, Commit: id}]; !known {
			unknown = append(unknown, id)
		}
	}
	a.mutex.Unlock()
	found, err := a.Repos(string(name))
	if len(unknown) == 0 || err != nil {
		return all
	}
	read, _ := found[0].Describe(ctx, slices.DeleteFunc(unknown, func(id types.CommitID) bool { return !found[0].Has(id) }))
	a.mutex.Lock()
	defer a.mutex.Unlock()
	cut := func(text string) string { return strings.ToValidUTF8(fmt.Sprintf("%.200s", text), "?") }
	for i, id := range ids {
		if d, was := read[id]; was {
			all[i] = repo.Description{Subject: cut(d.Subject), Author: cut(d.Author), Email: cut(d.Email)}
			a.descriptions[types.RepoState{Repo: name, Commit: id}] = all[i]
		}
	}
	return all
}

func (a *API) commit(ctx context.Context, name types.Repo, id types.CommitID) *pb.Commit {
	d := a.Describe(ctx, name, id)[0]
	return &pb.Commit{Id: string(id), Subject: d.Subject, Author: d.Author}
}

// GetCommit implements the API.
func (a *API) GetCommit(ctx context.Context, r *pb.GetCommitRequest) (*pb.GetCommitResponse, error) {
	w, commit, err := a.place(ctx, r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	response := &pb.GetCommitResponse{Repo: string(w.Name), Commit: a.commit(ctx, w.Name, commit)}
	file, err := a.fileAt(ctx, w.Name, commit)
	if err != nil {
		response.Error = Classify(err).Message()
		return response, nil
	}
	response.Tasks, response.Jobs = namesOf(file)
	return response, nil
}

func namesOf(file *spec.File) (tasks, jobs []string) {
	for _, t := range file.Tasks {
		tasks = append(tasks, string(t.Name))
	}
	for _, j := range file.Jobs {
		jobs = append(jobs, string(j.Name))
	}
	return tasks, jobs
}

// selected returns the names that a text stands for.
func selected(text string, names []string) []string {
	selects := spec.Selector(text)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !selects(name) })
}

// Fetch implements the API.
func (a *API) Fetch(ctx context.Context, r *pb.FetchRequest) (*pb.FetchResponse, error) {
	found, err := a.Repos(r.Repo)
	if err != nil {
		return nil, err
	}
	var fetches errgroup.Group
	for _, w := range found {
		fetches.Go(func() error { return w.Fetch(ctx) })
	}
	return &pb.FetchResponse{}, errors.Join(fetches.Wait(), a.Requests.Sync(ctx))
}
