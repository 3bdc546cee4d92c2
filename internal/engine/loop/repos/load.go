package repos

import (
	"context"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// GitPatience is how long API requests wait for the part of a load that needs git. It normally takes milliseconds,
// but git may have to fetch a commit from a slow origin.
const GitPatience = time.Second

// load is a snapshot on its way to the planner. Only stalled changes once the load has begun.
type load struct {
	published
	// commits lists all commits of the snapshot.
	commits []types.CommitID
	// commitsToRestore lists the commits whose records the planner needs along with the snapshot.
	commitsToRestore []types.CommitID
	// jobStates are the states of the open jobs from before the session.
	jobStates []types.RepoState
	newTries  []repowatch.Try
	read      *persist.Read
	// stalled is set once git has taken longer than GitPatience.
	stalled bool
}

// StartLoads begins to load the latest snapshot of each repository that has a new one and is not loading already.
func (rs *Repos) StartLoads() {
	for _, r := range rs.all {
		if r.loading != nil {
			continue
		}
		latest := rs.options.Feed.get(r.name)
		if latest.snapshot == r.applied.snapshot {
			r.applied = latest
			continue
		}
		l := r.newLoad(latest)
		wanted := slices.Clone(l.commitsToRestore)
		for _, state := range l.jobStates {
			wanted = append(wanted, state.Commit)
		}
		for _, try := range l.newTries {
			wanted = append(wanted, try.Commit)
		}
		l.read = rs.options.Writer.BeginRead(r.name, wanted)
		r.loading = l
		rs.options.Planner.SetHeadsOutdated(r.name, true)
		loader := &loader{source: r.source, store: rs.options.Store, events: rs.options.Events, load: *l}
		rs.options.Events.Go(loader.run)
	}
}

// newLoad works out what a snapshot needs, from how it differs from the one that the planner has.
func (r *repository) newLoad(latest published) *load {
	l := &load{published: latest}
	before := r.applied.snapshot
	known := map[types.CommitID]bool{}
	if before != nil {
		for _, c := range before.Commits {
			known[c.ID] = true
		}
	}
	for _, c := range latest.snapshot.Commits {
		l.commits = append(l.commits, c.ID)
		if !known[c.ID] {
			l.commitsToRestore = append(l.commitsToRestore, c.ID)
		}
	}
	if before == nil {
		// A force push may have removed commits while the service was down. The tasks at those commits may still
		// have commits that remain in their blamelists, so the planner must see them in order to free those.
		l.commitsToRestore = append(l.commitsToRestore, r.storedCommits...)
	}
	for _, job := range r.openJobs {
		l.jobStates = append(l.jobStates, job.RepoState)
	}
	for _, try := range latest.snapshot.Tries {
		// A change that has got another target may lack some of that target's jobs.
		isSame := func(old repowatch.Try) bool { return old.RepoState == try.RepoState && old.Target == try.Target }
		if before == nil || !slices.ContainsFunc(before.Tries, isSame) {
			l.newTries = append(l.newTries, try)
		}
	}
	return l
}

// Stalled notes that a load is waiting for git.
func (rs *Repos) Stalled(e event.RepoStalled) {
	if l := rs.byName[e.Repo].loading; l != nil && l.sequence == e.Sequence {
		l.stalled = true
	}
}

// loader does the I/O of one load, in a background goroutine.
type loader struct {
	source Source
	store  *persist.Store
	events *event.Queue
	// load is a copy.
	load load
}

func (l *loader) run() { l.events.Post(l.read(l.events.Context())) }

// read fetches the records last, so that they are as fresh as they can be.
func (l *loader) read(ctx context.Context) event.RepoLoaded {
	loaded := event.RepoLoaded{Repo: l.source.Repo()}
	recent, err := readRecentRuns(ctx, l.store, loaded.Repo, l.load.snapshot.Commits)
	if err != nil {
		loaded.Err = err
		return loaded
	}
	// Only git is timed. A slow store delays every repository alike, so requests may as well wait for it.
	stall := time.AfterFunc(GitPatience, func() { l.events.Post(event.RepoStalled{Repo: l.source.Repo(), Sequence: l.load.sequence}) })
	loaded.JobFiles = l.readJobFiles(ctx)
	loaded.Commits = markOvertaken(ctx, l.source, l.load.snapshot.Commits, recent)
	stall.Stop()
	loaded.Records, loaded.Err = l.load.read.Fetch(ctx)
	return loaded
}

func (l *loader) readJobFiles(ctx context.Context) map[types.CommitID]event.TasksFile {
	files := map[types.CommitID]event.TasksFile{}
	for _, state := range l.load.jobStates {
		if source, merges := l.source.(mergingSource); merges {
			source.RecallMerge(state)
		}
		commit := state.TestedCommit()
		if _, read := files[commit]; !read {
			file, err := l.source.TasksAt(ctx, commit)
			files[commit] = event.TasksFile{File: l.narrow(ctx, state, file), Err: err}
		}
	}
	return files
}

// changeSource is a Source that knows which tasks a change leaves untouched.
type changeSource interface {
	ForChange(context.Context, types.RepoState, *spec.File) *spec.File
}

// narrow returns the file that the open jobs of a state were made with, which for a change lacks the tasks that it leaves
// untouched. If the jobs of another state have the same commit, all get the whole file.
func (l *loader) narrow(ctx context.Context, state types.RepoState, file *spec.File) *spec.File {
	source, knowsChanges := l.source.(changeSource)
	isRival := func(other types.RepoState) bool {
		return other.TestedCommit() == state.TestedCommit() && other != state
	}
	if !knowsChanges || !file.HasPaths() || slices.ContainsFunc(l.load.jobStates, isRival) {
		return file
	}
	return source.ForChange(ctx, state, file)
}
