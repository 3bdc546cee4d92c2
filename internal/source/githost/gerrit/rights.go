package gerrit

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// CheckRights asks Gerrit what the account may do. Gerrit tells who may vote only of an open change, and who may push
// only to an account with the capability "View Access", so those rights can be unproven.
func (h *Host) CheckRights(ctx context.Context, needs githost.Needs) []githost.RightCheck {
	var access struct {
		CanUpload bool `json:"can_upload"`
	}
	if err := h.get(ctx, "read the access rights", h.projectPath()+"/access", &access); err != nil {
		return []githost.RightCheck{{Right: githost.RightRead, Err: err, Advice: "Check url, repository and user, and that the token is that user's HTTP password."}}
	}
	checks := []githost.RightCheck{{Right: githost.RightRead}, h.checkVoting(ctx)}
	if len(needs.Targets) > 0 {
		// Whoever can see a change may comment on it.
		checks = append(checks, githost.RightCheck{Right: githost.RightComment}, h.checkWriters(ctx))
	}
	for _, target := range needs.Targets {
		checks = append(checks, h.checkRequirements(ctx, target), h.checkPush(ctx, target))
	}
	if needs.Propose {
		check := githost.RightCheck{Right: githost.RightPropose}
		if !access.CanUpload {
			check.Err, check.Advice = denied("the account may not upload changes"), "Grant it Push on refs/for/refs/heads/*."
		}
		checks = append(checks, check)
	}
	return checks
}

func denied(format string, args ...any) error {
	return &githost.Error{Kind: githost.Denied, Err: fmt.Errorf(format, args...)}
}

// labelled is the part of Gerrit's ChangeInfo that says which labels there are, and how the caller may vote on them.
type labelled struct {
	Labels    map[string]struct{} `json:"labels"`
	Permitted map[string][]string `json:"permitted_labels"`
}

// sample returns an open change that matches a query, or nil.
func (h *Host) sample(ctx context.Context, query string) (*labelled, error) {
	values := url.Values{"q": {h.inProject("status:open" + query)}, "n": {"1"}, "o": {"DETAILED_LABELS", "SUBMIT_REQUIREMENTS"}}
	var changes []*labelled
	if err := h.get(ctx, "search the changes", "/changes/?"+values.Encode(), &changes); err != nil || len(changes) == 0 {
		return nil, err
	}
	return changes[0], nil
}

func (h *Host) checkVoting(ctx context.Context) githost.RightCheck {
	label := h.options.StatusLabel
	check := githost.RightCheck{Right: githost.RightStatus, Advice: fmt.Sprintf("The project needs the label %s, on which the account may vote from -1 to +1.", label)}
	change, err := h.sample(ctx, "")
	switch {
	case err != nil:
		check.Err = err
	case change == nil:
		check.Unproven = true
	case !slices.Contains(change.Permitted[label], "-1") || !slices.Contains(change.Permitted[label], "+1"):
		check.Err = denied("the account may not vote -1 and +1 on %s", label)
	default:
		check.Advice = ""
	}
	return check
}

func (h *Host) checkRequirements(ctx context.Context, target string) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightApprovals, Branch: target}
	change, err := h.sample(ctx, fmt.Sprintf(" branch:%q", target))
	if err != nil {
		check.Err, check.Advice = err, "Submit requirements need Gerrit 3.5 or later."
	}
	if change == nil {
		return check
	}
	if _, found := change.Labels[h.options.QueueLabel]; !found {
		check.Warning = fmt.Sprintf("changes for %s have no label %s, so they cannot be queued by a vote", target, h.options.QueueLabel)
		check.Advice = "Add the label to the project, or set queue_label."
	}
	return check
}

func (h *Host) checkWriters(ctx context.Context) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightMembers, Advice: "Set writers to a group that is visible to all registered users, or that the account owns."}
	if h.options.Writers == "" {
		check.Err = denied("no group of writers is named, so nobody can queue a change by a vote")
		return check
	}
	var writers group
	check.Err = h.get(ctx, "read the group "+h.options.Writers, "/groups/"+url.PathEscape(h.options.Writers), &writers)
	if writers.Options.VisibleToAll {
		return githost.RightCheck{Right: githost.RightMembers}
	}
	check.Unproven = check.Err == nil
	return check
}

// checkPush checks what a direct push of other people's commits needs. Gerrit cannot be asked about Push Merge Commit.
func (h *Host) checkPush(ctx context.Context, target string) githost.RightCheck {
	ref := "refs/heads/" + target
	check := githost.RightCheck{
		Right: githost.RightPush, Branch: target,
		Advice: fmt.Sprintf("The account needs Push, Forge Author and Forge Committer on %s, and for merges Push Merge Commit on refs/for/%[1]s.", ref),
	}
	for _, permission := range []string{"push", "forgeAuthor", "forgeCommitter"} {
		var answer struct {
			Status  int    `json:"status"`
			Message string `json:"message"`
		}
		values := url.Values{"account": {"self"}, "ref": {ref}, "perm": {permission}}
		err := h.get(ctx, "check the access rights", h.projectPath()+"/check.access?"+values.Encode(), &answer)
		switch {
		case githost.Is(err, githost.Denied):
			check.Unproven = true
		case err != nil:
			check.Err = err
		case answer.Status != http.StatusOK:
			check.Err = denied("%s", answer.Message)
		default:
			continue
		}
		return check
	}
	check.Advice = ""
	return check
}
