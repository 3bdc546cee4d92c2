package gitlab

import (
	"context"
	"net/http"
	"slices"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// maxStatusField is the longest description, and the longest URL, that a status can have.
const maxStatusField = 255

// SetStatus sets an external job in one of the commit's pipelines. GitLab refuses to go from pending to pending, so a
// pending status keeps its first description. A finished job cannot change, and is replaced by a new one.
func (h *Host) SetStatus(ctx context.Context, status githost.Status) error {
	wanted := &api.SetCommitStatusOptions{
		State: buildState(status.State), Name: &status.Context, Description: new(githost.Shorten(status.Description, maxStatusField)),
	}
	if status.URL != "" && len(status.URL) <= maxStatusField {
		wanted.TargetURL = &status.URL
	}
	shown, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.CommitStatus, *api.Response, error) {
		return h.client.Commits.GetCommitStatuses(h.project, string(status.Commit), &api.GetCommitStatusesOptions{ListOptions: fullPages(), Name: &status.Context}, options...)
	})
	if err != nil {
		return h.failed("read the statuses of commit "+string(status.Commit), response, err)
	}
	if len(shown) == 0 {
		return h.addFirstStatus(ctx, status.Commit, wanted)
	}
	// A commit gets a pipeline for each branch that it reaches, and GitLab would pick the newest. Naming the pipeline
	// keeps an earlier status from staying pending, or green, in another.
	for _, earlier := range shown {
		if earlier.Status == string(wanted.State) && (wanted.State == api.Pending || earlier.Description == *wanted.Description) {
			continue
		}
		wanted.Ref, wanted.PipelineID = &earlier.Ref, &earlier.PipelineID
		if err := h.postStatus(ctx, status.Commit, wanted); err != nil {
			return err
		}
	}
	return nil
}

// addFirstStatus leaves it to GitLab to find a pipeline or a branch with the commit. The head of a merge request from
// a fork has neither, and gets a pipeline for the merge request's ref. The name of the fork's branch would not do,
// because the project may have a branch of that name.
func (h *Host) addFirstStatus(ctx context.Context, commit types.CommitID, wanted *api.SetCommitStatusOptions) error {
	refusal := h.postStatus(ctx, commit, wanted)
	if !githost.Is(refusal, githost.NotFound) {
		return refusal
	}
	requests, err := h.mergeRequestsWith(ctx, commit)
	if err != nil {
		return err
	}
	if len(requests) == 0 {
		return refusal
	}
	atHead := slices.IndexFunc(requests, func(request *api.BasicMergeRequest) bool { return request.SHA == string(commit) })
	wanted.Ref = new(string(headRef(requests[max(atHead, 0)].IID)))
	return h.postStatus(ctx, commit, wanted)
}

func (h *Host) postStatus(ctx context.Context, commit types.CommitID, status *api.SetCommitStatusOptions) error {
	_, response, err := h.client.Commits.SetCommitStatus(h.project, string(commit), status, api.WithContext(ctx))
	if err == nil {
		return nil
	}
	failure := h.failed("set a status on commit "+string(commit), response, err)
	// GitLab answers so while it is setting another status on the commit.
	if response != nil && response.StatusCode == http.StatusConflict {
		failure.Kind = githost.Temporary
	}
	return failure
}

func buildState(state githost.StatusState) api.BuildStateValue {
	switch state {
	case githost.Pending:
		return api.Pending
	case githost.Success:
		return api.Success
	default:
		return api.Failed
	}
}
