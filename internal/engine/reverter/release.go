package reverter

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// queue puts the revert in the merge queue, unless that was done before a crash.
func (s step) queue(ctx context.Context) (revert.Revert, error) {
	record := s.record
	entry, found, err := s.findEntry(ctx)
	if err == nil && !found {
		recipe := mergequeue.Revert(recipeOf(record))
		entry, err = s.Requests.Land(ctx, loop.LandRequest{Repo: record.Repo, Into: s.branchName(), Revert: &recipe, Priority: mergequeue.Urgent, By: record.By})
	}
	if errors.Is(err, loop.ErrNotNow) || errors.Is(err, loop.ErrNotFound) {
		return record.Ended(revert.Declined, err.Error()), nil
	}
	record.State, record.Entry = revert.Queued, entry.ID
	return record, err
}

// findEntry looks for the revert among the entries that wait, and those that have ended lately.
func (s step) findEntry(ctx context.Context) (_ mergequeue.Entry, found bool, _ error) {
	views, err := s.Requests.Queues(ctx)
	for _, view := range views {
		entries := slices.Clone(view.Ended)
		for _, waiting := range view.Waiting {
			entries = append(entries, waiting.Entry)
		}
		for _, e := range entries {
			if e.Repo == s.record.Repo && e.Revert != nil && e.Revert.Commit == s.record.Commit && e.Revert.Time.Equal(s.record.Created) {
				return e, true, nil
			}
		}
	}
	return mergequeue.Entry{}, false, err
}

// propose pushes the revert to a new branch, and opens its pull request.
func (s step) propose(ctx context.Context) (revert.Revert, error) {
	record := s.record
	if same, err := s.remake(ctx); !same {
		return record.Ended(revert.Declined, notRepeatable), err
	}
	pushed, err := s.push(ctx, repo.Update{Ref: record.ProposalRef(), To: record.Head})
	switch {
	case err != nil:
		return record, err
	case pushed.Outcome == repo.RefMoved:
		return record.Ended(revert.Declined, "there is a branch "+mergequeue.ShortRef(record.ProposalRef())+" already"), nil
	case pushed.Outcome == repo.PushRefused:
		return record.Ended(revert.Declined, "the push of its revert was refused: "+pushed.Message), nil
	}
	record.State = revert.Proposed
	if s.repo.Host == nil {
		return record, nil
	}
	change, err := s.openPullRequest(ctx)
	if isLasting(err) {
		record.Detail = fmt.Sprintf("the host has refused a pull request for it: %.1000s", err)
		return record, nil
	}
	record.PullRequest, record.URL = int64(change.Number), change.URL
	return record, err
}

// isLasting reports whether a host would refuse a call again.
func isLasting(err error) bool {
	return githost.Is(err, githost.Invalid) || githost.Is(err, githost.Denied) || githost.Is(err, githost.NotFound)
}

// push turns an unknown outcome into an error, so that the step is repeated.
func (s step) push(ctx context.Context, update repo.Update) (repo.PushResult, error) {
	if err := s.Leads(); err != nil {
		return repo.PushResult{}, err
	}
	result, err := s.repo.Push(ctx, update)
	if result.Outcome == repo.PushUnknown {
		err = errors.New(result.Message)
	}
	return result, err
}

func (s step) openPullRequest(ctx context.Context) (githost.Change, error) {
	record := s.record
	descriptions, err := s.repo.Describe(ctx, []types.CommitID{record.Head})
	if err != nil {
		return githost.Change{}, err
	}
	text := githost.Text{Summary: "This reverts commit " + string(record.Commit) + ".", Details: record.Reason}
	text.Links = []githost.Link{{Label: "The commit's jobs", URL: s.BaseURL + "/commits/" + string(record.Commit) + "?repo=" + url.QueryEscape(string(record.Repo))}}
	if record.Automatic() {
		text.Summary += " The task that it has broken passes with this revert."
		text.Links = append(text.Links, githost.Link{Label: "The test of the revert", URL: s.BaseURL + "/jobs/" + url.PathEscape(string(record.Jobs[0]))})
	} else {
		text.Details = "Asked for by " + string(record.By) + ". " + record.Reason
	}
	return s.repo.Host.Propose(ctx, githost.Proposal{
		Branch: mergequeue.ShortRef(record.ProposalRef()), Head: record.Head, Target: s.branchName(),
		Title: githost.Shorten(descriptions[record.Head].Subject, maxTitleRunes), Description: text,
	})
}

// maxTitleRunes is below the limit that any host has for the title of a pull request.
const maxTitleRunes = 200
