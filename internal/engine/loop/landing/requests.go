package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// These are the actions of the audit log that concern a queue.
const (
	actionLand   types.Action = "land"
	actionRemove types.Action = "remove_from_queue"
	actionPause  types.Action = "pause_queue"
	actionResume types.Action = "resume_queue"
)

// Request asks to queue a change. The caller has checked that By may do so.
type Request struct {
	Repo types.Repo
	// Into is the target, with or without "refs/heads/". The default is the repository's first one.
	Into string
	// Ref names the change, in any way that repo.RefsNamed allows.
	Ref string
	// Head, if set, is the commit that was approved. The request fails if Ref is at another.
	Head types.CommitID
	// Revert, if set in place of Ref, queues a commit that undoes another, and that the remote does not have. Its Onto
	// and Time may be left out, for the target's head and the present.
	Revert *mergequeue.Revert
	// Title is the subject of the change's first commit if it is empty. URL may be empty.
	Title, URL string
	// Untrusted gives the change a try job's limits even if its ref would not.
	Untrusted bool
	Priority  mergequeue.Priority
	By        types.Actor
	// HostRequest is as in mergequeue.Entry.
	HostRequest string
}

// Admission is what a git host knows of a change. It replaces what the request and the change's ref suggest.
type Admission struct {
	Title, URL string
	Untrusted  bool
}

// Destination is a queue as a caller outside the loop's goroutine may use it.
type Destination struct {
	Settings
	// Head is the target's head. It is empty if the repository has not been read, or has no such branch.
	Head types.CommitID
	Now  time.Time
}

// Destination finds a queue. into is as in Request.
func (qs *Queues) Destination(name types.Repo, into string) (Destination, error) {
	q, err := qs.named(name, into)
	if err != nil {
		return Destination{}, err
	}
	d := Destination{Settings: q.settings, Now: q.Now()}
	if snapshot := q.Repos.Snapshot(name); snapshot != nil {
		d.Head, _ = headIn(snapshot, d.Branch)
	}
	return d, nil
}

func (qs *Queues) named(name types.Repo, into string) (*targetQueue, error) {
	into = mergequeue.ShortRef(types.Ref(into))
	var others []string
	for _, q := range qs.all {
		branch := mergequeue.ShortRef(q.settings.Branch)
		switch {
		case q.settings.Repo != name:
		case into != "" && into != branch:
			others = append(others, branch)
		case !qs.storable:
			return nil, requesterror.Errorf(requesterror.ErrNotNow, "a merge queue cannot be stored: %w", db.ErrNoCollections)
		default:
			return q, nil
		}
	}
	if others == nil {
		return nil, requesterror.Errorf(requesterror.ErrNotNow, "%s has no merge queue; add the key \"queue\" to the repository in the configuration", name)
	}
	return nil, requesterror.Errorf(requesterror.ErrNotFound, "the branch %q has no merge queue; these have one: %s", into, strings.Join(others, ", "))
}

// Prepare fetches a change, and returns its entry for Add. It calls git, so it is not for the loop's goroutine.
func (d Destination) Prepare(ctx context.Context, request Request) (mergequeue.Entry, error) {
	if d.Head == "" {
		return mergequeue.Entry{}, requesterror.Errorf(requesterror.ErrNotNow, "%s has no branch %s", d.Repo, mergequeue.ShortRef(d.Branch))
	}
	e := mergequeue.Entry{
		Target: d.Target, Untrusted: request.Untrusted, Method: d.Method, Priority: request.Priority, By: request.By, HostRequest: request.HostRequest,
	}
	var err error
	if request.Revert != nil {
		err = d.makeRevert(ctx, *request.Revert, &e)
	} else {
		err = d.fetchChange(ctx, request, &e)
	}
	var admission *Admission
	if err == nil && d.Admit != nil {
		admission, err = d.Admit(ctx, e)
	}
	if err != nil {
		return e, err
	}
	if admission != nil {
		request.Title, request.URL, e.Untrusted = admission.Title, admission.URL, admission.Untrusted || request.Untrusted
	}
	e.URL = fmt.Sprintf("%.2000s", request.URL)
	e.Commits, err = d.Git.Between(ctx, d.Head, e.Head, mergequeue.MaxCommits)
	if err != nil {
		return e, GitError(err)
	}
	first := e.Head
	if len(e.Commits) > 0 {
		first = e.Commits[len(e.Commits)-1]
	}
	descriptions, err := d.Git.Describe(ctx, []types.CommitID{first})
	// The title goes into the commit, so it must be the same after it has been stored as JSON.
	e.Title = fmt.Sprintf("%.300s", strings.Join(strings.Fields(strings.ToValidUTF8(cmp.Or(request.Title, descriptions[first].Subject), "?")), " "))
	return e, GitError(err)
}

func (d Destination) fetchChange(ctx context.Context, request Request, e *mergequeue.Entry) error {
	state, err := d.Git.FetchTry(ctx, request.Ref)
	name := mergequeue.ShortRef(state.Patch.Ref)
	switch {
	case err != nil:
		return GitError(err)
	case state.Patch.Ref == d.Branch:
		return requesterror.Errorf(requesterror.ErrNotNow, "%s is the branch that changes land on; name the branch of a change", name)
	case request.Head != "" && request.Head != state.Commit:
		return requesterror.Errorf(requesterror.ErrNotNow, "%s is at %s on the remote, and not at %s", name, state.Commit.Short(), request.Head.Short())
	}
	e.Name = request.Ref
	e.Ref, e.Head, e.Untrusted = state.Patch.Ref, state.Commit, e.Untrusted || state.Patch.Untrusted
	return nil
}

func (d Destination) makeRevert(ctx context.Context, revert mergequeue.Revert, e *mergequeue.Entry) error {
	revert.Onto = cmp.Or(revert.Onto, d.Head)
	revert.Reason = fmt.Sprintf("%.2000s", strings.ToValidUTF8(revert.Reason, "?"))
	if revert.Time.IsZero() {
		revert.Time = d.Now
	}
	made, err := d.Git.Revert(ctx, repo.Revert(revert))
	if err != nil {
		return GitError(err)
	}
	if made.Outcome != repo.Made {
		return requesterror.Errorf(requesterror.ErrNotNow, "the revert of %s %s", revert.Commit.Short(), made.Reason(mergequeue.ShortRef(d.Branch)))
	}
	// A revert is one commit on no branch, so it needs no merge commit.
	e.Revert, e.Ref, e.Head, e.Method = &revert, mergequeue.RevertRef(revert.Commit), made.Commit, mergequeue.Rebase
	return nil
}

// GitError gives an error of git the kind by which a caller knows whether to try again.
func GitError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(repo.NotFoundError)):
		return requesterror.Errorf(requesterror.ErrNotFound, "%w", err)
	}
	return requesterror.Errorf(requesterror.ErrUnavailable, "%w", err)
}

// Add queues an entry from Prepare, or returns the one that already waits with that commit.
func (qs *Queues) Add(e mergequeue.Entry) (mergequeue.Entry, error) {
	q, err := qs.named(e.Repo, string(e.Branch))
	if err != nil {
		return e, err
	}
	e.ID = mergequeue.EntryID(uuid.Must(uuid.NewV7()).String())
	added, err := q.queue.Add(q.Now(), e)
	if err != nil {
		return e, requesterror.Errorf(requesterror.ErrLimit, "%w: %d changes wait for %s", err, mergequeue.MaxWaiting, mergequeue.ShortRef(e.Branch))
	}
	if added.ID == e.ID {
		q.Audit.Add(e.By, actionLand, subjectOf(added))
	}
	return added, nil
}

func subjectOf(e mergequeue.Entry) string {
	return fmt.Sprintf("%s at %s into %s of %s", mergequeue.ShortRef(e.Ref), e.Head.Short(), mergequeue.ShortRef(e.Branch), e.Repo)
}

// Remove takes a waiting entry out of its queue. reason may be empty.
func (qs *Queues) Remove(by types.Actor, id mergequeue.EntryID, reason string) (mergequeue.Entry, error) {
	for _, q := range qs.all {
		e, found := q.queue.Entry(id)
		if !found {
			continue
		}
		name := mergequeue.ShortRef(e.Ref)
		if e.State != mergequeue.Waiting {
			return e, requesterror.Errorf(requesterror.ErrNotNow, "%s has left the queue already: its state is %q", name, e.State)
		}
		q.queue.Remove(q.Now(), id, fmt.Sprintf("%.1000s", cmp.Or(reason, "it was taken out by "+string(by))))
		q.Audit.Add(by, actionRemove, subjectOf(e))
		e, _ = q.queue.Entry(id)
		if e.State == mergequeue.Waiting {
			return e, requesterror.Errorf(requesterror.ErrNotNow, "%s is being pushed, and leaves the queue only if that fails", name)
		}
		return e, nil
	}
	return mergequeue.Entry{}, requesterror.Errorf(requesterror.ErrNotFound, "no merge queue has the entry %q", id)
}

// SetPaused pauses or resumes a queue. It changes nothing if the queue is in that state already.
func (qs *Queues) SetPaused(by types.Actor, name types.Repo, into string, paused bool, reason string) error {
	q, err := qs.named(name, into)
	if err != nil || paused == (q.queue.Pause() != nil) {
		return err
	}
	var pause *types.Pause
	action := actionResume
	if paused {
		pause, action = &types.Pause{By: by, Reason: fmt.Sprintf("%.1000s", reason), Since: q.Now()}, actionPause
	}
	q.queue.SetPause(pause)
	q.measured = false
	q.Writer.SetQueuePause(q.settings.Target, pause)
	q.Audit.Add(by, action, fmt.Sprintf("%s of %s", mergequeue.ShortRef(q.settings.Branch), name))
	return nil
}
