package gerrit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	gerritpb "go.chromium.org/luci/common/proto/gerrit"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// Approval checks the submit requirements, and that the change would bring no other commit to its branch.
func (h *Host) Approval(ctx context.Context, change githost.Change) (githost.Approval, error) {
	info, err := h.read(ctx, change.Number,
		gerritpb.QueryOption_SUBMIT_REQUIREMENTS, gerritpb.QueryOption_DETAILED_LABELS, gerritpb.QueryOption_MESSAGES, gerritpb.QueryOption_CURRENT_COMMIT)
	if err != nil {
		return githost.Approval{}, err
	}
	if info.GetCurrentRevision() != string(change.Head) {
		return githost.Approval{Missing: "it has a newer patch set"}, nil
	}
	self, err := h.self(ctx)
	if err != nil {
		return githost.Approval{}, err
	}
	for _, requirement := range info.GetSubmitRequirements() {
		if missing := h.unmet(requirement, info, self); missing != "" {
			return githost.Approval{Missing: missing}, nil
		}
	}
	missing, err := h.unlandedParent(ctx, info)
	return githost.Approval{Holds: missing == "" && err == nil, Missing: missing}, err
}

// unmet says why a requirement keeps the change from landing, if it does.
func (h *Host) unmet(requirement *gerritpb.SubmitRequirementResultInfo, change *gerritpb.ChangeInfo, self int64) string {
	switch requirement.GetName() {
	case h.options.QueueLabel:
		// Such a requirement is how a project keeps people from submitting past the queue.
		return ""
	case h.options.StatusLabel:
		// The queue tests the change itself, so it need not wait for our own vote. Somebody else's objection counts.
		objects := func(vote *gerritpb.ApprovalInfo) bool {
			return vote.GetValue() < 0 && vote.GetUser().GetAccountId() != self
		}
		if !slices.ContainsFunc(change.GetLabels()[h.options.StatusLabel].GetAll(), objects) {
			return ""
		}
	}
	switch requirement.GetStatus() {
	case gerritpb.SubmitRequirementResultInfo_NOT_APPLICABLE:
		return ""
	case gerritpb.SubmitRequirementResultInfo_SATISFIED:
		return h.restsOnCopiedVote(requirement.GetName(), requirement.GetSubmittabilityExpressionResult(), change)
	case gerritpb.SubmitRequirementResultInfo_OVERRIDDEN:
		return h.restsOnCopiedVote(requirement.GetName(), requirement.GetOverrideExpressionResult(), change)
	default:
		return fmt.Sprintf("it does not meet the submit requirement %q", requirement.GetName())
	}
}

// restsOnCopiedVote finds a label that a requirement depends on, and whose highest votes all come from earlier patch sets.
func (h *Host) restsOnCopiedVote(name string, result *gerritpb.SubmitRequirementExpressionInfo, change *gerritpb.ChangeInfo) string {
	for _, label := range slices.Sorted(maps.Keys(change.GetLabels())) {
		depends := label == name || strings.Contains(strings.ToLower(result.GetExpression()), strings.ToLower(label))
		if depends && label != h.options.QueueLabel && label != h.options.StatusLabel && onlyCopied(change, label) {
			return fmt.Sprintf("its vote on %s was given on an earlier patch set, and must be given again", label)
		}
	}
	return ""
}

// onlyCopied reports whether a label has positive votes, of which none of the highest was given on the current patch
// set. The uploader's own vote does not stand in for the copied vote of somebody else.
func onlyCopied(change *gerritpb.ChangeInfo, label string) bool {
	highest, voters := int32(1), map[int64]bool{}
	for _, vote := range change.GetLabels()[label].GetAll() {
		if vote.GetValue() > highest {
			highest, voters = vote.GetValue(), map[int64]bool{}
		}
		if vote.GetValue() == highest {
			voters[vote.GetUser().GetAccountId()] = true
		}
	}
	current := currentPatchSet(change)
	if len(voters) > 1 {
		delete(voters, current.GetUploader().GetAccountId())
	}
	return len(voters) > 0 && !slices.ContainsFunc(reviewsOf(change), func(r review) bool {
		return r.patchSet == current.GetNumber() && voters[r.GetAuthor().GetAccountId()] && r.gives(label, highest)
	})
}

// unlandedParent finds a parent that would land with the change. A review on Gerrit covers only the change's own commit,
// so the first parent must be on the branch already. The other parents of a merge must be on some branch.
func (h *Host) unlandedParent(ctx context.Context, change *gerritpb.ChangeInfo) (string, error) {
	for i, parent := range currentPatchSet(change).GetCommit().GetParents() {
		branches, err := h.branchesWith(ctx, types.CommitID(parent.GetId()))
		if err != nil {
			return "", err
		}
		if len(branches) == 0 || i == 0 && !slices.Contains(branches, change.GetBranch()) {
			return fmt.Sprintf("it is built on commit %.12s, which is not on %s: land that first, or rebase", parent.GetId(), change.GetBranch()), nil
		}
	}
	return "", nil
}
