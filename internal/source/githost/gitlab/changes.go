package gitlab

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

const maxTitleRunes = 255

var headRefPattern = regexp.MustCompile(`^refs/merge-requests/([1-9][0-9]{0,17})/head$`)

func headRef(number int64) types.Ref {
	return types.Ref(fmt.Sprintf("refs/merge-requests/%d/head", number))
}

// ChangeAt reads a ref such as "refs/merge-requests/7/head".
func (*Host) ChangeAt(ref types.Ref) (githost.Number, bool) {
	parts := headRefPattern.FindStringSubmatch(string(ref))
	if parts == nil {
		return 0, false
	}
	number, err := strconv.ParseInt(parts[1], 10, 64)
	return githost.Number(number), err == nil
}

// Change reads a merge request.
func (h *Host) Change(ctx context.Context, number githost.Number) (githost.Change, error) {
	request, err := h.mergeRequest(ctx, number)
	if err != nil {
		return githost.Change{}, err
	}
	return h.describe(ctx, request)
}

func (h *Host) mergeRequest(ctx context.Context, number githost.Number) (*api.BasicMergeRequest, error) {
	request, response, err := h.client.MergeRequests.GetMergeRequest(h.project, int64(number), nil, api.WithContext(ctx))
	if err != nil {
		return nil, h.failed(fmt.Sprintf("read merge request !%d", number), response, err)
	}
	return &request.BasicMergeRequest, nil
}

func (h *Host) describe(ctx context.Context, request *api.BasicMergeRequest) (githost.Change, error) {
	change := githost.Change{
		Number: githost.Number(request.IID), Head: types.CommitID(request.SHA), Ref: headRef(request.IID), Target: request.TargetBranch,
		Title: request.Title, URL: request.WebURL, State: stateOf(request), Draft: request.Draft, Stranger: true,
	}
	if request.Author == nil {
		return change, nil
	}
	change.Author = githost.User(request.Author.Username)
	if request.SourceProjectID != request.TargetProjectID {
		return change, nil
	}
	writes, err := h.hasRole(ctx, request.Author.ID, api.DeveloperPermissions)
	change.Stranger = !writes
	return change, err
}

func stateOf(request *api.BasicMergeRequest) githost.State {
	switch request.State {
	case "opened", "locked": // GitLab locks a merge request while it tries to merge it.
		return githost.Open
	case "merged":
		return githost.Merged
	}
	return githost.Closed
}

// mergeRequestsWith returns the merge requests that have a commit, or that were merged or squashed into it.
func (h *Host) mergeRequestsWith(ctx context.Context, commit types.CommitID) ([]*api.BasicMergeRequest, error) {
	requests, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.BasicMergeRequest, *api.Response, error) {
		return h.client.Commits.ListMergeRequestsByCommit(h.project, string(commit), options...)
	})
	if err != nil {
		return nil, h.failed("find the merge requests with commit "+string(commit), response, err)
	}
	return requests, nil
}

// ChangeThatBrought returns the merged merge request that ends at the commit, or else the first that was merged with
// it. A later one, such as that of a release branch, has only passed the commit on.
func (h *Host) ChangeThatBrought(ctx context.Context, commit types.CommitID) (githost.Number, error) {
	requests, err := h.mergeRequestsWith(ctx, commit)
	if err != nil {
		return 0, err
	}
	requests = slices.DeleteFunc(requests, func(request *api.BasicMergeRequest) bool { return stateOf(request) != githost.Merged })
	if len(requests) == 0 {
		return 0, &githost.Error{Kind: githost.NotFound, Err: fmt.Errorf("no merged merge request of %s has commit %s", h.project, commit)}
	}
	slices.SortStableFunc(requests, func(a, b *api.BasicMergeRequest) int { return timeOf(a.MergedAt).Compare(timeOf(b.MergedAt)) })
	endsThere := slices.IndexFunc(requests, func(request *api.BasicMergeRequest) bool {
		return slices.Contains([]string{request.SHA, request.MergeCommitSHA, request.SquashCommitSHA}, string(commit))
	})
	return githost.Number(requests[max(endsThere, 0)].IID), nil
}

// timeOf returns the zero time for one that GitLab has left out.
func timeOf(at *time.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return *at
}

// Propose opens a merge request, whose branch is deleted when GitLab merges it.
func (h *Host) Propose(ctx context.Context, proposal githost.Proposal) (githost.Change, error) {
	open, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.BasicMergeRequest, *api.Response, error) {
		return h.client.MergeRequests.ListProjectMergeRequests(h.project, &api.ListProjectMergeRequestsOptions{
			ListOptions: fullPages(), State: new("opened"), SourceBranch: &proposal.Branch, TargetBranch: &proposal.Target,
		}, options...)
	})
	if err != nil {
		return githost.Change{}, h.failed("list the merge requests", response, err)
	}
	// Anybody can give a fork a branch of the same name.
	own := slices.IndexFunc(open, func(request *api.BasicMergeRequest) bool { return request.SourceProjectID == request.TargetProjectID })
	if own >= 0 {
		return h.describe(ctx, open[own])
	}
	request, response, err := h.client.MergeRequests.CreateMergeRequest(h.project, &api.CreateMergeRequestOptions{
		Title: new(githost.Shorten(proposal.Title, maxTitleRunes)), Description: new(proposal.Description.Markdown()),
		SourceBranch: &proposal.Branch, TargetBranch: &proposal.Target, RemoveSourceBranch: new(true),
	}, api.WithContext(ctx))
	if err != nil {
		return githost.Change{}, h.failed("open a merge request for branch "+proposal.Branch, response, err)
	}
	// GitLab works out a new merge request's commits in the background.
	if request.SHA == "" {
		request.SHA = string(proposal.Head)
	}
	return h.describe(ctx, &request.BasicMergeRequest)
}

// MarkLanded closes a merge request that was squashed or rebased. One whose head has reached the target is marked as
// merged by GitLab itself, in the background. Until then the error is Temporary.
func (h *Host) MarkLanded(ctx context.Context, landing githost.Landing) error {
	request, err := h.mergeRequest(ctx, landing.Number)
	if err != nil {
		return err
	}
	if stateOf(request) != githost.Open || request.SHA != string(landing.Head) {
		return nil
	}
	commits := []string{string(landing.Head), string(landing.Commit)}
	base, response, err := h.client.Repositories.MergeBase(h.project, &api.MergeBaseOptions{Ref: &commits}, api.WithContext(ctx))
	if err != nil {
		return h.failed("compare two commits", response, err)
	}
	if base.ID == string(landing.Head) {
		return &githost.Error{Kind: githost.Temporary, Err: fmt.Errorf("GitLab has yet to notice that !%d of %s is merged", landing.Number, h.project)}
	}
	if err := h.SetComment(ctx, landing.Number, githost.LandedComment(h.url+"/"+h.project+"/-/commit/"+string(landing.Commit))); err != nil {
		return err
	}
	closing := &api.UpdateMergeRequestOptions{StateEvent: new("close")}
	_, response, err = h.client.MergeRequests.UpdateMergeRequest(h.project, int64(landing.Number), closing, api.WithContext(ctx))
	if err != nil {
		return h.failed(fmt.Sprintf("close merge request !%d", landing.Number), response, err)
	}
	return nil
}

// versions is the history of a merge request's head, newest first. GitLab adds a version for each push, and also when
// the target changes, so that neighbours can have the same head. Its times are GitLab's own, unlike those in a commit.
type versions []*api.MergeRequestDiffVersion

func (h *Host) versions(ctx context.Context, number githost.Number) (versions, error) {
	list, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.MergeRequestDiffVersion, *api.Response, error) {
		return h.client.MergeRequests.GetMergeRequestDiffVersions(h.project, int64(number), &api.GetMergeRequestDiffVersionsOptions{ListOptions: fullPages()}, options...)
	})
	if err != nil {
		return nil, h.failed(fmt.Sprintf("list the versions of merge request !%d", number), response, err)
	}
	return list, nil
}

// headAt returns the head that GitLab showed at a time, or nothing if that is not known.
func (v versions) headAt(at time.Time) types.CommitID {
	for _, version := range v {
		if version.CreatedAt != nil && version.CreatedAt.Before(at) {
			return types.CommitID(version.HeadCommitSHA)
		}
	}
	return ""
}
