// Package repowatch follows one repository: it polls the mirror, cuts the window,
// and reads each commit's tasks file.
package repowatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// How often a repository is polled, unless its options say otherwise.
const (
	LocalInterval  = 2 * time.Second
	RemoteInterval = 30 * time.Second
)

// fetchPause is the least time between two polls that were asked for.
const fetchPause = 50 * time.Millisecond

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
	// TryRefs are tried, not watched.
	TryRefs repo.RefPatterns
	Window  Window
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
	tries     tryList
	snapshot  *Snapshot
	// outdated is set while the mirror is not to be believed without the origin.
	outdated bool

	// fetches carries requests for a poll, each with the channel for its answer.
	fetches chan chan<- error
	stopped chan struct{}
	// trouble is the last poll's error. It is for any goroutine.
	trouble atomic.Pointer[error]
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
	return &Watcher{Mirror: mirror, options: options, files: newFileCache(mirror, options), fetches: make(chan chan<- error, 1), stopped: make(chan struct{})}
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
func (w *Watcher) Inputs(ctx context.Context, state types.RepoState, inputs spec.Inputs) (types.Digest, error) {
	return w.Mirror.Inputs(ctx, state.Commit, inputs, w.options.CheckoutName)
}

// Watch publishes the first snapshot, and each that differs from the one before, until ctx ends. It is called once.
func (w *Watcher) Watch(ctx context.Context, publish func(*Snapshot)) {
	defer close(w.stopped)
	var published *Snapshot
	var complaint string
	var waiting []chan<- error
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
		w.trouble.Store(new(err))
		for _, answer := range waiting {
			answer <- err
		}
		if waiting = nil; snapshot != nil || err != nil {
			waiting = w.rest(ctx)
		}
	}
}

// KeepWarm polls until ctx ends, so that a later Watch has little to fetch and parse.
func (w *Watcher) KeepWarm(ctx context.Context) {
	for complained, more := false, true; more; more = retry.Sleep(ctx, w.options.Interval) {
		_, err := w.Poll(ctx)
		if err != nil && !complained && ctx.Err() == nil {
			w.options.Log.Error("cannot read the repository; polling goes on", "error", err)
		}
		complained = err != nil
	}
}

// Outdate says that another instance may have seen newer commits. There is then no snapshot
// until the origin has answered, since an older one would pass for a force push.
func (w *Watcher) Outdate() { w.snapshot, w.outdated = nil, true }

// rest waits for the next poll's time, or for requests. All that have come share one poll.
func (w *Watcher) rest(ctx context.Context) (waiting []chan<- error) {
	timer, earliest := time.NewTimer(w.options.Interval), time.Now().Add(fetchPause)
	defer timer.Stop()
	for {
		select {
		case answer := <-w.fetches:
			if waiting = append(waiting, answer); len(waiting) == 1 {
				timer.Reset(time.Until(earliest))
			}
		case <-timer.C:
			return waiting
		case <-ctx.Done():
			return nil
		}
	}
}

// Fetch has Watch poll at once, and returns when what it found has been published.
func (w *Watcher) Fetch(ctx context.Context) error {
	answer := make(chan error, 1)
	for ask := w.fetches; ; ask = nil {
		select {
		case ask <- answer:
		case err := <-answer:
			return err
		case <-w.stopped:
			return errors.New("the service is stopping or reloading")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// FetchSoon has Watch poll at once, or again if it is polling.
func (w *Watcher) FetchSoon() {
	select {
	case w.fetches <- make(chan error, 1):
	default: // an earlier request has yet to be taken
	}
}

// Trouble says why the last poll of Watch failed, if it did.
func (w *Watcher) Trouble() error {
	if err := w.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// Poll returns the latest snapshot, which is the same as before if nothing
// changed. With an error it still returns the best that it has, or nil.
func (w *Watcher) Poll(ctx context.Context) (*Snapshot, error) {
	refs, syncErr := w.Sync(ctx, w.options.TryRefs...)
	if w.outdated = w.outdated && syncErr != nil; refs == nil || w.outdated {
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
	main := cmp.Or(refs.Branches["main"], refs.Branches["master"], w.defaultBranch(refs))
	branches := w.watched(refs)
	heads := w.headsOf(branches)
	if err := w.readGraph(ctx, append(slices.Collect(maps.Keys(heads)), main, w.good), now); err != nil {
		return err
	}
	window := w.graph.Window(w.query(heads, main, now))
	branches, tries := inWindow(branches, window, refs.Head), w.nextTries(refs, window, now)
	if w.snapshot != nil && history.Equal(window.Commits, w.window.Commits) && slices.Equal(branches, w.snapshot.Branches) &&
		(tries.from == w.tries.from || maps.Equal(tries.changes, w.tries.changes)) {
		w.tries = tries
		return nil
	}
	var ids []types.CommitID
	for _, c := range window.Commits {
		ids = append(ids, c.ID)
	}
	for _, change := range tries.live {
		ids = append(ids, tries.changes[change].Commit)
	}
	files, err := w.files.load(ctx, ids)
	if err != nil {
		return err
	}
	if window.Truncated && !w.window.Truncated {
		w.options.Log.Warn(fmt.Sprintf("the window is cut to its newest %d commits", history.MaxCommits))
	}
	w.window, w.tries, w.snapshot = window, tries, &Snapshot{Files: files, Branches: branches, Changes: tries.changes}
	for _, change := range tries.live {
		w.snapshot.Tries = append(w.snapshot.Tries, Try{tries.changes[change], files[tries.changes[change].Commit]})
	}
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
