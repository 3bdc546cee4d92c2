package reverter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// maxOpen limits the reverts that people can have under way at once.
const maxOpen = 100

// startForCulprits gives each culprit that has no record yet a record, even if only to say why it is not reverted.
func (r *Reverter) startForCulprits(ctx context.Context, repository Repository) error {
	overview, err := r.options.Requests.Overview(ctx)
	if err != nil {
		return err
	}
	view := overview.Repos[repository.Name]
	for i, health := range view.Healths {
		// Other branches are people's own work. Without a queue, the main branch can only get a proposal.
		name := view.Branches[i].Name
		hasQueue := slices.Contains(repository.QueueBranches, name)
		if !hasQueue && (i > 0 || name == "HEAD") {
			continue
		}
		for _, c := range revert.Candidates(health) {
			record := r.newRecord(revert.Key{Repo: repository.Name, Commit: c.Last()}, name, types.TheScheduler)
			if _, known := r.records[record.Key]; known || r.records == nil {
				continue
			}
			if hasQueue {
				record.Mode = repository.Mode
			}
			record.Task, record.Tests, record.Onto, record.Reason = c.Task, c.Tests, c.FailsAt, asReason(c.Headline()+". "+c.Sentence())
			record, err = r.judgeCulprit(ctx, repository, record)
			if err == nil {
				err = r.save(ctx, record)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reverter) newRecord(key revert.Key, branch string, by types.Actor) revert.Revert {
	return revert.Revert{Key: key, Branch: types.Ref("refs/heads/" + branch), Mode: revert.Propose, By: by, Created: r.options.Now().UTC().Truncate(time.Microsecond)}
}

// asReason returns a text that is the same after it has been stored as JSON, as all that goes into a commit must be.
func asReason(text string) string { return fmt.Sprintf("%.1000s", strings.ToValidUTF8(text, "?")) }

// judgeCulprit returns a new record as Testing or as Declined.
func (r *Reverter) judgeCulprit(ctx context.Context, repository Repository, record revert.Revert) (revert.Revert, error) {
	isRevert, err := repository.IsRevert(ctx, record.Commit)
	if err != nil {
		return record, err
	}
	if isRevert {
		return record.Ended(revert.Declined, "it is a revert itself, which only a person may undo"), nil
	}
	if revert.StartedWithinADay(r.all(), record.Repo, r.options.Now()) >= repository.PerDay {
		return record.Ended(revert.Declined, fmt.Sprintf("reverts_per_day is %d, and that limit has been reached", repository.PerDay)), nil
	}
	made, err := repository.Revert(ctx, recipeOf(record))
	if err != nil {
		return record, err
	}
	if made.Outcome != repo.Made {
		return record.Ended(revert.Declined, "its revert "+made.Reason(mergequeue.ShortRef(record.Branch))), nil
	}
	record.Head, record.State = made.Commit, revert.Testing
	return record, nil
}

func recipeOf(record revert.Revert) repo.Revert {
	return repo.Revert{Onto: record.Onto, Commit: record.Commit, Reason: record.Reason, Time: record.Created}
}

// Request is a person's wish to undo a commit. The caller has checked that they may.
type Request struct {
	revert.Key
	// Branch is the name of a watched branch. The default is the first that has the commit, beginning with the main one.
	Branch string
	// Mode may be empty. It is then the repository's, where the branch allows that, and otherwise revert.Propose.
	Mode   revert.Mode
	Reason string
	By     types.Actor
}

// Start proposes or queues a revert at once, without testing it first. If the commit's revert is proposed or queued
// already, it returns that one.
func (r *Reverter) Start(ctx context.Context, request Request) (Status, error) {
	i := slices.IndexFunc(r.options.Repos, func(repository Repository) bool { return repository.Name == request.Repo })
	if i < 0 {
		return Status{}, requesterror.Errorf(loop.ErrNotNow, "this service makes no reverts for %s", request.Repo)
	}
	repository := r.options.Repos[i]
	if err := repo.CheckGitCanMerge(ctx); err != nil {
		return Status{}, requesterror.Errorf(loop.ErrNotNow, "on the service's machine, %w", err)
	}
	err := r.takeTurn(ctx)
	if errors.Is(err, db.ErrNoCollections) {
		err = requesterror.Errorf(loop.ErrNotNow, "%w", err)
	}
	if err != nil {
		return Status{}, err
	}
	defer r.endTurn()
	// From here on the caller's going away stops nothing, since a write that was given up could still happen later.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	if r.life.Err() != nil {
		return Status{}, requesterror.Errorf(loop.ErrUnavailable, "the service is stopping or reloading")
	}
	earlier, known := r.records[request.Key]
	if known && earlier.Open() && earlier.State != revert.Testing {
		if cmp.Or(request.Mode, earlier.Mode) != earlier.Mode || request.Branch != "" && request.Branch != mergequeue.ShortRef(earlier.Branch) {
			return Status{}, requesterror.Errorf(loop.ErrExists, "%s already; merge or withdraw that one first", earlier.Summary())
		}
		return r.statusOf(earlier), nil
	}
	record, err := r.prepare(ctx, repository, request)
	if err == nil && earlier.State == revert.Testing {
		err = cancelJobs(ctx, r.options.Requests, earlier, "somebody has asked for the revert")
	}
	if err == nil {
		err = r.save(ctx, record)
	}
	if err != nil {
		return Status{}, err
	}
	delete(r.progress, record.Key)
	r.advance(ctx, repository, record.Key)
	if advanced, known := r.records[record.Key]; known {
		record = advanced
	}
	return r.statusOf(record), nil
}

// prepare returns the record for a request, as Ready.
func (r *Reverter) prepare(ctx context.Context, repository Repository, request Request) (record revert.Revert, _ error) {
	if open := slices.DeleteFunc(r.all(), func(other revert.Revert) bool { return !other.Open() }); len(open) >= maxOpen {
		return record, requesterror.Errorf(loop.ErrLimit, "%d reverts are under way, which is the limit", len(open))
	}
	branch, err := r.branchFor(ctx, repository, request)
	if err != nil {
		return record, err
	}
	record = r.newRecord(request.Key, branch.Name, request.By)
	if slices.Contains(repository.QueueBranches, branch.Name) {
		record.Mode = cmp.Or(request.Mode, repository.Mode, revert.Propose)
	} else if request.Mode == revert.Land {
		return record, requesterror.Errorf(loop.ErrNotNow, "%s has no merge queue, so the revert can only be proposed", branch.Name)
	}
	// A queued revert skips the host's reviews, which it is not for an editor alone to decide.
	if record.Mode == revert.Land && repository.Host != nil && repository.Mode != revert.Land {
		return record, requesterror.Errorf(loop.ErrNotNow, `a revert lands without the git host's approvals only if the repository has "revert: land"; propose it instead`)
	}
	record.Onto, record.Reason = branch.Head, asReason(request.Reason)
	made, err := repository.Revert(ctx, recipeOf(record))
	if err == nil && made.Outcome != repo.Made {
		err = requesterror.Errorf(loop.ErrNotNow, "the revert of %s %s", record.Commit.Short(), made.Reason(branch.Name))
	}
	record.Head, record.State, record.Released = made.Commit, revert.Ready, record.Created
	return record, err
}

func (r *Reverter) branchFor(ctx context.Context, repository Repository, request Request) (repowatch.Branch, error) {
	snapshot := r.options.Requests.Snapshot(request.Repo)
	if snapshot == nil {
		return repowatch.Branch{}, requesterror.Errorf(loop.ErrUnavailable, "%s has not been read yet", request.Repo)
	}
	holders, err := repository.RefsWith(ctx, request.Commit)
	if err != nil {
		return repowatch.Branch{}, err
	}
	for _, b := range snapshot.Branches {
		if cmp.Or(request.Branch, b.Name) == b.Name && slices.Contains(holders, types.Ref("refs/heads/"+b.Name)) {
			return b, nil
		}
	}
	if request.Branch != "" {
		return repowatch.Branch{}, requesterror.Errorf(loop.ErrNotNow, "%q is not a watched branch that has commit %s", request.Branch, request.Commit.Short())
	}
	return repowatch.Branch{}, requesterror.Errorf(loop.ErrNotNow, "commit %s is on no watched branch", request.Commit.Short())
}
