// Package watch follows one repository: it polls the mirror, cuts the window,
// and reads each commit's tasks file.
package watch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/history"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

// How often a repository is polled, unless its options say otherwise.
const (
	LocalInterval  = 2 * time.Second
	RemoteInterval = 30 * time.Second
)

// Window says which commits are scheduled: those of the last Period, or the
// last Commits first-parent ones, whichever is more; or else a Range.
type Window struct {
	Period  time.Duration
	Commits int
	Range   *Range
}

// Range is the commits that Bad was built on and Good was not, in git's own notation.
type Range struct{ Good, Bad string }

// Options say what to watch.
type Options struct {
	// Branches are names or patterns. Without any, HEAD is followed if FollowHead is set, else every branch.
	Branches   []string
	FollowHead bool
	Window     Window
	// KeepPast is for a service that outlives its window.
	KeepPast bool

	// Override, if set, is used for every commit, and Fallback for those without a tasks file.
	Override, Fallback *TasksFile
	DefaultPool        types.Pool
	CheckoutName       string

	Interval time.Duration
	Now      func() time.Time
	Log      *slog.Logger
}

// Watcher follows a repository. Poll and Watch are for one goroutine at a time.
type Watcher struct {
	*repo.Mirror
	options Options
	files   *fileCache

	graph history.Graph
	// tips are the commits that the graph was read from.
	tips      []types.CommitID
	good, bad types.CommitID
	window    history.Window
	snapshot  *Snapshot
}

// New returns a watcher that has not polled yet.
func New(mirror *repo.Mirror, options Options) *Watcher {
	if options.Interval == 0 {
		options.Interval = RemoteInterval
		if mirror.Local {
			options.Interval = LocalInterval
		}
	}
	options.CheckoutName = cmp.Or(options.CheckoutName, mirror.ShortName())
	options.Log = options.Log.With("repo", mirror.Name)
	return &Watcher{Mirror: mirror, options: options, files: newFileCache(mirror, options)}
}

// Repo names the repository.
func (w *Watcher) Repo() types.Repo { return w.Name }

// CheckoutName is what a root of ".." calls the checkout.
func (w *Watcher) CheckoutName() string { return w.options.CheckoutName }

// Watching says where commits are looked for, to complete "has no commits".
func (w *Watcher) Watching() string {
	if r := w.options.Window.Range; r != nil {
		return fmt.Sprintf("in the range %s..%s; the older commit comes first", r.Good, r.Bad)
	}
	if len(w.options.Branches) > 0 {
		return fmt.Sprintf("on the branches %q", w.options.Branches)
	}
	return "at HEAD"
}

// Inputs stores the files that a task takes from a commit.
func (w *Watcher) Inputs(ctx context.Context, commit types.CommitID, inputs spec.Inputs) (types.Digest, error) {
	return w.Mirror.Inputs(ctx, commit, inputs, w.options.CheckoutName)
}

// Watch publishes the first snapshot, and each that differs from the one before, until ctx ends.
func (w *Watcher) Watch(ctx context.Context, publish func(*Snapshot)) {
	var published *Snapshot
	var complaint string
	// A caller that has just polled need not wait for another poll.
	for snapshot, err := w.snapshot, error(nil); ctx.Err() == nil; snapshot, err = w.Poll(ctx) {
		if snapshot != published {
			published = snapshot
			publish(snapshot)
		}
		switch {
		case err != nil && err.Error() != complaint:
			complaint = err.Error()
			w.options.Log.Error("cannot read the repository; polling goes on", "error", err)
		case err == nil && complaint != "":
			complaint = ""
			w.options.Log.Info("the repository can be read again")
		}
		if snapshot != nil || err != nil {
			retry.Sleep(ctx, w.options.Interval)
		}
	}
}

// Poll returns the latest snapshot, which is the same as before if nothing
// changed. With an error it still returns the best that it has, or nil.
func (w *Watcher) Poll(ctx context.Context) (*Snapshot, error) {
	refs, syncErr := w.Sync(ctx)
	if refs == nil {
		return w.snapshot, syncErr
	}
	err := w.update(ctx, refs)
	return w.snapshot, cmp.Or(syncErr, err)
}

func (w *Watcher) update(ctx context.Context, refs *repo.Refs) error {
	if r := w.options.Window.Range; r != nil && w.bad == "" {
		var err error
		if w.good, err = w.Resolve(ctx, r.Good); err != nil {
			return err
		}
		if w.bad, err = w.Resolve(ctx, r.Bad); err != nil {
			return err
		}
	}
	now := w.options.Now()
	main := cmp.Or(refs.Branches["main"], refs.Branches["master"])
	heads := w.heads(refs)
	if err := w.readGraph(ctx, append(slices.Collect(maps.Keys(heads)), main, w.good), now); err != nil {
		return err
	}
	window := w.graph.Window(w.query(heads, main, now))
	if w.snapshot != nil && history.Equal(window.Commits, w.window.Commits) {
		return nil
	}
	files, err := w.files.load(ctx, window.Commits)
	if err != nil {
		return err
	}
	if window.Truncated && !w.window.Truncated {
		w.options.Log.Warn(fmt.Sprintf("the window is cut to its newest %d commits", history.MaxCommits))
	}
	w.window, w.snapshot = window, &Snapshot{Files: files}
	for _, c := range window.Commits {
		commit := planner.Commit{Commit: c}
		if file := files[c.ID]; file != nil {
			commit.File = file.File
		}
		// The end of a range is no real head.
		if c.Head && w.bad != "" && commit.File != nil {
			commit.Overtaken = commit.File.HeadOnlyTasks()
		}
		w.snapshot.Commits = append(w.snapshot.Commits, commit)
	}
	return nil
}

// heads returns the commits to schedule from, each with whether it was asked for by name.
func (w *Watcher) heads(refs *repo.Refs) map[types.CommitID]bool {
	heads := map[types.CommitID]bool{}
	switch patterns := w.options.Branches; {
	case w.bad != "":
		heads[w.bad] = true
	case len(patterns) == 0 && (w.options.FollowHead || len(refs.Branches) == 0):
		heads[refs.Head] = true
	default:
		for name, head := range refs.Branches {
			matches := func(pattern string) bool { return matchBranch(pattern, name) }
			if len(patterns) == 0 || slices.ContainsFunc(patterns, matches) {
				heads[head] = heads[head] || slices.Contains(patterns, name)
			}
		}
	}
	delete(heads, "")
	return heads
}

// matchBranch lets a pattern match a whole name or a folder of it, so that "release/*" has "release/1/fix".
func matchBranch(pattern, name string) bool {
	for at := name; at != "."; at = path.Dir(at) {
		if matched, _ := path.Match(pattern, at); matched && (at == name || pattern[len(pattern)-1] == '*') {
			return true
		}
	}
	return false
}

func (w *Watcher) readGraph(ctx context.Context, tips []types.CommitID, now time.Time) error {
	tips = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(tips, func(id types.CommitID) bool { return id == "" }))))
	if err := w.ReadCommits(ctx, &w.graph, tips, w.tips, now); err != nil {
		return err
	}
	if !w.graph.Reaches(tips, w.tips) {
		w.graph.Prune(tips)
	}
	w.tips = tips
	return nil
}

func (w *Watcher) query(heads map[types.CommitID]bool, main types.CommitID, now time.Time) history.Query {
	window := w.options.Window
	if w.bad != "" {
		return history.Query{Branches: []history.Branch{{Head: w.bad, Least: math.MaxInt}}, After: w.good, Main: main}
	}
	q := history.Query{Main: main, KeepPast: w.options.KeepPast}
	if window.Period > 0 {
		q.Since = now.Add(-window.Period)
	}
	newestFirst := slices.SortedFunc(maps.Keys(heads), func(a, b types.CommitID) int {
		return cmp.Or(w.graph.Time(b).Compare(w.graph.Time(a)), cmp.Compare(a, b))
	})
	_, watchesMain := heads[main]
	for i, head := range newestFirst {
		branch := history.Branch{Head: head}
		// A repository's many stale branches would each bring old commits.
		if window.Period == 0 || head == main || i == 0 && !watchesMain || heads[head] {
			branch.Least = window.Commits
		}
		if head == main {
			q.Branches = slices.Insert(q.Branches, 0, branch)
		} else {
			q.Branches = append(q.Branches, branch)
		}
	}
	return q
}
