package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/notifications"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxTagsAtOnce is how many tags that have jobs can appear together. More are taken for an import of old releases.
	maxTagsAtOnce = 20
	// tooManyTagsJob names the job that stands in for all others, when more tags than that have appeared.
	tooManyTagsJob types.JobName = "(tags)"
	// tagRetryDelay is the wait before a tag is looked at again whose jobs could not be started.
	tagRetryDelay = 30 * time.Second
)

// Tags starts the jobs of new tags.
//
// A tag is new if the store has not seen it at its commit. Its jobs are stored in the same batch as the note that it
// has been seen, so a crash neither loses them nor repeats them. Nothing is stored for a repository until one of its
// tasks files has a job for tags. A Tags is for the loop's goroutine only.
type Tags struct {
	jobs  *Jobs
	repos map[types.Repo]*repoTags
}

type repoTags struct {
	source repos.Source
	seen   *seenTags
	// storedCommits are the commits that the repository had before the session. They are dropped with its first snapshot.
	storedCommits []types.CommitID
	// mayHaveNew is set if the snapshot may have tags that have not been seen. They are not read before retryAt.
	mayHaveNew bool
	retryAt    time.Time
	// reading is set from the start of a read until its event.
	reading bool
}

// NewTags continues from what is stored.
func NewTags(jobs *Jobs, sources []repos.Source, stored persist.Startup) *Tags {
	ts := &Tags{jobs: jobs, repos: map[types.Repo]*repoTags{}}
	for _, source := range sources {
		name := source.Repo()
		ts.repos[name] = &repoTags{source: source, seen: newSeenTags(name, jobs.options.Writer, stored.TagPages), storedCommits: stored.State.Histories[name]}
	}
	return ts
}

// SnapshotApplied follows the changes to a repository's tags. Call it before the snapshot's list of commits is written.
func (ts *Tags) SnapshotApplied(update *repos.Update) {
	r, tags := ts.repos[update.Repo], update.Snapshot.Tags
	storedCommits := r.storedCommits
	r.storedCommits = nil
	if tags == nil {
		if r.seen.isFollowing() {
			r.seen.setFollowing(false)
		}
		return
	}
	if update.Before != nil && update.Before.Tags == tags {
		return
	}
	if !r.seen.isFollowing() {
		r.seen.setFollowing(true)
		r.seen.add(tagsFromBefore(update, storedCommits))
	}
	// Such a tag must not start a job later either, when it has ceased to be a try ref.
	r.seen.add(tags.Untrusted)
	ts.cancelWithdrawn(update.Repo, tags)
	r.mayHaveNew, r.retryAt = true, time.Time{}
	ts.ReadNew()
}

// tagsFromBefore returns the tags that count as old when the service begins to follow a repository's tags. That is all
// of them, unless the first job for tags has come with the commits that are new in this snapshot. The tags of those
// commits are then new too, since people push a trigger and the first tag for it together.
func tagsFromBefore(update *repos.Update, storedCommits []types.CommitID) map[types.Ref]types.CommitID {
	known := map[types.CommitID]bool{}
	for _, id := range storedCommits {
		known[id] = true
	}
	if update.Before != nil {
		for _, c := range update.Before.Commits {
			known[c.ID] = true
		}
	}
	// After a restart, only a commit that was there before shows that the service has been watching this history.
	wasWatched := update.Before != nil
	isFresh := map[types.CommitID]bool{}
	for _, c := range update.Snapshot.Commits {
		if known[c.ID] && c.File != nil && c.File.HasTagJobs() {
			return update.Snapshot.Tags.Trusted
		}
		wasWatched = wasWatched || known[c.ID]
		isFresh[c.ID] = !known[c.ID]
	}
	old := maps.Clone(update.Snapshot.Tags.Trusted)
	maps.DeleteFunc(old, func(_ types.Ref, commit types.CommitID) bool { return wasWatched && isFresh[commit] })
	return old
}

// cancelWithdrawn cancels the jobs that a tag has started, if the tag is no longer at their commit. They
// start again if it comes back, or else replacing a tag in order to correct its message would lose the release.
func (ts *Tags) cancelWithdrawn(repo types.Repo, tags *repowatch.Tags) {
	for _, job := range ts.jobs.options.Planner.OpenJobs() {
		if job.Kind == types.JobTag && job.Repo == repo && job.RequestedBy == types.TheScheduler && tags.Trusted[job.Refs.Tag] != job.Commit {
			ts.jobs.cancel(job.ID, types.TheScheduler, "its tag was deleted or moved")
			ts.repos[repo].seen.remove(job.Refs.Tag, job.Commit)
		}
	}
}

// ReadNew begins to read the tasks files of the tags that have not been seen. The event TagsRead follows.
func (ts *Tags) ReadNew() {
	o := &ts.jobs.options
	for repo, snapshot := range o.Repos.Snapshots() {
		r := ts.repos[repo]
		if !r.mayHaveNew || r.reading || snapshot.Tags == nil || o.Now().Before(r.retryAt) {
			continue
		}
		r.mayHaveNew = false
		var tags []event.Tag
		for ref, commit := range snapshot.Tags.Trusted {
			if !r.seen.has(ref, commit) {
				tags = append(tags, event.Tag{Ref: ref, Commit: commit})
			}
		}
		if len(tags) == 0 {
			continue
		}
		r.reading = true
		source, events := r.source, o.Events
		events.Go(func() {
			slices.SortFunc(tags, func(a, b event.Tag) int { return cmp.Compare(a.Ref, b.Ref) })
			for i := range tags {
				tags[i].File, tags[i].Err = source.TasksAt(events.Context(), tags[i].Commit)
			}
			events.Post(event.TagsRead{Repo: repo, Tags: tags})
		})
	}
}

// Start starts the jobs of the tags that have been read.
func (ts *Tags) Start(e event.TagsRead) {
	r, snapshot := ts.repos[e.Repo], ts.jobs.options.Repos.Snapshot(e.Repo)
	r.reading = false
	if snapshot.Tags == nil {
		return
	}
	done := map[types.Ref]types.CommitID{}
	var wanted []event.Tag
	for _, tag := range e.Tags {
		switch {
		case snapshot.Tags.Trusted[tag.Ref] != tag.Commit || r.seen.has(tag.Ref, tag.Commit):
			// The tag has changed during the read.
		case tag.Err != nil:
			ts.retryLater(e.Repo, tag, tag.Err)
		case wantsJobs(tag, snapshot):
			wanted = append(wanted, tag)
		default:
			done[tag.Ref] = tag.Commit
		}
	}
	if len(wanted) > maxTagsAtOnce {
		ts.refuse(e.Repo, wanted)
	}
	for _, tag := range wanted {
		if len(wanted) > maxTagsAtOnce || ts.startJobs(e.Repo, tag) {
			done[tag.Ref] = tag.Commit
		}
	}
	r.seen.add(done)
	ts.jobs.options.Writer.Hurry()
	ts.ReadNew()
}

// wantsJobs reports whether a tag has jobs. If its commit has no usable tasks file, the main branch's file says whether
// people expect some, and should hear that there are none.
func wantsJobs(tag event.Tag, snapshot *repowatch.Snapshot) bool {
	file := tag.File
	if file == nil {
		file, _ = snapshot.Files[snapshot.Main()].Usable()
		if file == nil {
			return true
		}
	}
	return len(file.JobsForTag(tag.Ref)) > 0
}

// startJobs reports whether the tag has been dealt with.
func (ts *Tags) startJobs(repo types.Repo, tag event.Tag) bool {
	sub := submissionFor(repo, tag)
	if tag.File == nil {
		ts.jobs.addEnded(sub, notifications.UnusableFileJob, types.JobMishap, "the tagged commit has no tasks file, or a broken one")
		return true
	}
	sub.Jobs = tag.File.JobsForTag(tag.Ref)
	if err := ts.jobs.checkRoom(len(sub.Jobs)); err != nil {
		ts.retryLater(repo, tag, err)
		return false
	}
	ts.jobs.add(sub, types.JobTag, ownTasks)
	return true
}

func submissionFor(repo types.Repo, tag event.Tag) Submission {
	return Submission{RepoState: types.RepoState{Repo: repo, Commit: tag.Commit}, Refs: types.Refs{Tag: tag.Ref}, File: tag.File, By: types.TheScheduler}
}

func (ts *Tags) retryLater(repo types.Repo, tag event.Tag, cause error) {
	r, now := ts.repos[repo], ts.jobs.options.Now()
	if !now.Before(r.retryAt) {
		ts.jobs.options.Log.Warn("the jobs of a tag cannot start yet", "repo", repo, "tag", spec.TagName(tag.Ref), "error", cause)
	}
	r.mayHaveNew, r.retryAt = true, now.Add(tagRetryDelay)
}

// refuse tells people that too many tags have appeared, by one job at the last of them.
func (ts *Tags) refuse(repo types.Repo, tags []event.Tag) {
	var names []string
	for _, tag := range tags {
		names = append(names, spec.TagName(tag.Ref))
	}
	detail := fmt.Sprintf("%d tags with jobs appeared at once, and the limit is %d, so none was started; use \"scheduler trigger JOB --commit TAG\" for those that should run: %.2000s",
		len(tags), maxTagsAtOnce, strings.Join(names, ", "))
	ts.jobs.options.Log.Warn(detail, "repo", repo)
	ts.jobs.addEnded(submissionFor(repo, tags[len(tags)-1]), tooManyTagsJob, types.JobMishap, detail)
}
