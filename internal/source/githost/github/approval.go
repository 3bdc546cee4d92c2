package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// reviewRules is what a branch's protection and its rulesets together require.
type reviewRules struct {
	approvals int
	// particular is set if it matters who approves: a code owner, a named team, or somebody other than the last to push.
	particular bool
}

func (h *Host) reviewRules(ctx context.Context, target string) (rules reviewRules, err error) {
	branch, err := read(ctx, h, "read the branch "+target, func(ctx context.Context) (*gh.Branch, *gh.Response, error) {
		return h.client.Repositories.GetBranch(ctx, h.owner, h.name, target, 1)
	})
	if err != nil {
		return rules, err
	}
	rulesets, err := list(ctx, h, "read the rulesets of "+target, func(ctx context.Context, page gh.ListOptions) ([]*gh.PullRequestBranchRule, *gh.Response, error) {
		found, response, err := h.client.Repositories.ListRulesForBranch(ctx, h.owner, h.name, target, &page)
		if err != nil {
			return nil, response, err
		}
		return found.PullRequest, response, nil
	})
	// Old servers have no rulesets, and nor have private repositories on the free plan.
	unavailable := githost.Is(err, githost.NotFound) || githost.Is(err, githost.Denied) && !branch.GetProtected()
	if err != nil && !unavailable {
		return rules, err
	}
	for _, ruleset := range rulesets {
		p := ruleset.Parameters
		rules.approvals = max(rules.approvals, p.RequiredApprovingReviewCount)
		rules.particular = rules.particular || p.RequireCodeOwnerReview || p.RequireLastPushApproval || len(p.RequiredReviewers) > 0
	}
	if !branch.GetProtected() {
		return rules, nil
	}
	protection, err := read(ctx, h, "read the protection of "+target, func(ctx context.Context) (*gh.Protection, *gh.Response, error) {
		return h.client.Repositories.GetBranchProtection(ctx, h.owner, h.name, target)
	})
	// A branch that has only rulesets counts as protected, but has no protection to read.
	if errors.Is(err, gh.ErrBranchNotProtected) {
		return rules, nil
	}
	if reviews := protection.GetRequiredPullRequestReviews(); reviews != nil {
		rules.approvals = max(rules.approvals, reviews.RequiredApprovingReviewCount)
		rules.particular = rules.particular || reviews.RequireCodeOwnerReviews || reviews.RequireLastPushApproval
	}
	return rules, err
}

// RequiresApproval implements githost.BranchRules.
func (h *Host) RequiresApproval(ctx context.Context, branch string) (bool, error) {
	rules, err := h.reviewRules(ctx, branch)
	return rules.approvals > 0 || rules.particular, err
}

// Approval implements githost.Host. GitHub's own decision counts approvals of earlier commits unless a rule dismisses
// them, so it is necessary but not sufficient.
func (h *Host) Approval(ctx context.Context, change githost.Change) (githost.Approval, error) {
	rules, err := h.reviewRules(ctx, change.Target)
	if err != nil {
		return githost.Approval{}, err
	}
	decision, reviews, err := h.reviews(ctx, change.Number)
	if err != nil {
		return githost.Approval{}, err
	}
	if counted := githost.CountApprovals(change, reviews, rules.approvals); !counted.Holds {
		return counted, nil
	}
	stale := slices.IndexFunc(reviews, func(r githost.Review) bool { return r.Commit != change.Head })
	switch {
	case decision != "" && decision != "APPROVED":
		return githost.Approval{Missing: "GitHub says that it needs another review, such as a code owner's"}, nil
	case rules.particular && decision == "":
		return githost.Approval{Missing: "GitHub does not say whether the right people have approved; let " + change.Target + " require at least one approval"}, nil
	case rules.particular && stale >= 0:
		// GitHub does not say on whose approval its decision rests.
		return githost.Approval{Missing: fmt.Sprintf("%s has approved another commit, and must approve again or be dismissed", reviews[stale].By)}, nil
	}
	return githost.Approval{Holds: true}, nil
}

// Only the GraphQL API has GitHub's decision, and tells whose reviews count.
const reviewsQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewDecision
    latestOpinionatedReviews(writersOnly: true, first: 100) { nodes { state author { login } commit { oid } } }
  } }
}`

type reviewsRequest struct {
	Query     string           `json:"query"`
	Variables reviewsVariables `json:"variables"`
}

type reviewsVariables struct {
	Owner  string         `json:"owner"`
	Name   string         `json:"name"`
	Number githost.Number `json:"number"`
}

type reviewsAnswer struct {
	Data struct {
		Repository struct {
			PullRequest *struct {
				ReviewDecision           string
				LatestOpinionatedReviews struct {
					Nodes []struct {
						State  string
						Author struct{ Login githost.User }
						Commit struct{ OID types.CommitID }
					}
				}
			}
		}
	}
	Errors []struct{ Type, Message string }
}

func (h *Host) reviews(ctx context.Context, number githost.Number) (decision string, reviews []githost.Review, err error) {
	answer, err := read(ctx, h, "read the reviews", func(ctx context.Context) (answer reviewsAnswer, _ *gh.Response, _ error) {
		// An Enterprise Server has /api/graphql beside /api/v3.
		address := strings.TrimSuffix(h.options.APIURL, "/v3") + "/graphql"
		request, err := h.client.NewRequest(ctx, http.MethodPost, address, reviewsRequest{reviewsQuery, reviewsVariables{h.owner, h.name, number}})
		if err != nil {
			return answer, nil, err
		}
		response, err := h.client.Do(request, &answer)
		return answer, response, err
	})
	if err != nil {
		return "", nil, err
	}
	// GraphQL's errors come with the status 200.
	if len(answer.Errors) > 0 {
		return "", nil, graphQLError(answer.Errors[0].Type, answer.Errors[0].Message)
	}
	pull := answer.Data.Repository.PullRequest
	if pull == nil {
		return "", nil, graphQLError("", "the answer has no pull request")
	}
	for _, review := range pull.LatestOpinionatedReviews.Nodes {
		if review.State == "APPROVED" || review.State == "CHANGES_REQUESTED" {
			reviews = append(reviews, githost.Review{By: review.Author.Login, Commit: review.Commit.OID, Approves: review.State == "APPROVED"})
		}
	}
	return pull.ReviewDecision, reviews, nil
}

func graphQLError(kind, message string) error {
	failed := &githost.Error{Err: fmt.Errorf("cannot read the reviews: %.300q", message)}
	switch kind {
	case "RATE_LIMITED", "RATE_LIMIT":
		failed.Kind, failed.RetryAt = githost.RateLimited, time.Now().Add(githost.DefaultLimitWait)
	case "NOT_FOUND":
		failed.Kind = githost.NotFound
	case "FORBIDDEN", "INSUFFICIENT_SCOPES":
		failed.Kind = githost.Denied
	}
	return failed
}
