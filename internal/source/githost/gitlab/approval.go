package gitlab

import (
	"context"
	"fmt"
	"time"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// approvedNote is the text of the note that GitLab writes for an approval.
const approvedNote = "approved this merge request"

// Approval checks the approval rules, that no reviewer has requested changes, and, if the project asks for it, that
// all threads are resolved.
func (h *Host) Approval(ctx context.Context, change githost.Change) (githost.Approval, error) {
	for _, check := range []func(context.Context, githost.Change) (string, error){h.unmetRule, h.requestedChanges, h.movedOrUnresolved} {
		missing, err := check(ctx, change)
		if missing != "" || err != nil {
			return githost.Approval{Missing: missing}, err
		}
	}
	return githost.Approval{Holds: true}, nil
}

func (h *Host) movedOrUnresolved(ctx context.Context, change githost.Change) (string, error) {
	request, err := h.mergeRequest(ctx, change.Number)
	switch {
	case err != nil:
		return "", err
	case request.SHA != string(change.Head):
		return "it has a newer commit", nil
	case !request.BlockingDiscussionsResolved:
		return "it has threads that are not resolved", nil
	}
	return "", nil
}

func (h *Host) requestedChanges(ctx context.Context, change githost.Change) (string, error) {
	reviewers, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.MergeRequestReviewer, *api.Response, error) {
		return h.client.MergeRequests.GetMergeRequestReviewers(h.project, int64(change.Number), options...)
	})
	if err != nil {
		return "", h.failed(fmt.Sprintf("list the reviewers of merge request !%d", change.Number), response, err)
	}
	for _, reviewer := range reviewers {
		if reviewer.State == "requested_changes" {
			return "a reviewer has requested changes", nil
		}
	}
	return "", nil
}

// unmetRule says which approval rule the head does not meet. GitLab's own verdict is not enough: it keeps approvals
// after a push if the project says so or the patch is the same, and otherwise removes them only in the background.
func (h *Host) unmetRule(ctx context.Context, change githost.Change) (string, error) {
	number := int64(change.Number)
	summary, response, err := h.client.MergeRequestApprovals.GetConfiguration(h.project, number, api.WithContext(ctx))
	if err != nil {
		return "", h.failed(fmt.Sprintf("read the approvals of merge request !%d", number), response, err)
	}
	if summary.ApprovalsLeft > 0 {
		return fmt.Sprintf("it lacks %d of the approvals that %s requires", summary.ApprovalsLeft, change.Target), nil
	}
	// The free tier has no rules, and answers 404 to the next call.
	if summary.ApprovalsRequired == 0 && !summary.HasApprovalRules {
		return "", nil
	}
	state, response, err := h.client.MergeRequestApprovals.GetApprovalState(h.project, number, api.WithContext(ctx))
	if err != nil {
		return "", h.failed(fmt.Sprintf("read the approval rules of merge request !%d", number), response, err)
	}
	current, err := h.approversOfHead(ctx, change, summary.ApprovedBy)
	if err != nil {
		return "", err
	}
	for _, rule := range state.Rules {
		needed := int(rule.ApprovalsRequired)
		if rule.Approved {
			// GitLab waives a rule that has too few eligible approvers.
			needed = min(needed, len(rule.ApprovedBy))
		}
		given := 0
		for _, user := range rule.ApprovedBy {
			if current[user.ID] {
				given++
			}
		}
		if given < needed {
			return fmt.Sprintf("its newest commit has %d of the %d approvals that the rule %q requires", given, needed, rule.Name), nil
		}
	}
	return "", nil
}

// approversOfHead returns the IDs of those who gave their approval while GitLab showed the change's Head.
func (h *Host) approversOfHead(ctx context.Context, change githost.Change, approvals []*api.MergeRequestApproverUser) (map[int64]bool, error) {
	history, err := h.versions(ctx, change.Number)
	if err != nil {
		return nil, err
	}
	current := map[int64]bool{}
	for _, approval := range approvals {
		if approval.User == nil {
			continue
		}
		at := timeOf(approval.ApprovedAt)
		if at.IsZero() {
			at, err = h.timeOfApprovalNote(ctx, change.Number, approval.User.ID)
		}
		if err != nil {
			return nil, err
		}
		current[approval.User.ID] = history.headAt(at) == change.Head
	}
	return current, nil
}

// timeOfApprovalNote serves older versions of GitLab, whose approvals have no time. It returns the zero time if there
// is no such note.
func (h *Host) timeOfApprovalNote(ctx context.Context, number githost.Number, user int64) (at time.Time, err error) {
	err = h.walkNotes(ctx, number, func(note *api.Note) bool {
		if note.System && note.Author.ID == user && note.Body == approvedNote {
			at = timeOf(note.CreatedAt)
		}
		return at.IsZero()
	})
	return at, err
}
