package githubtest

import (
	"net/http"
	"slices"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/types"
)

// Rules says which reviews main requires. Approvals of earlier commits are not dismissed, which is GitHub's default.
type Rules struct {
	Approvals int
	// CodeOwner, if set, owns every file, and must approve.
	CodeOwner githost.User
	// Ruleset is set if the rules are those of a ruleset, and not of the branch's protection.
	Ruleset bool
}

// review has the fields of GraphQL's PullRequestReview that are asked for.
type review struct {
	State  string `json:"state"`
	Author struct {
		Login githost.User `json:"login"`
	} `json:"author"`
	Commit struct {
		OID types.CommitID `json:"oid"`
	} `json:"commit"`
}

// SetRules protects main.
func (r *Repo) SetRules(rules Rules) {
	defer r.lock()()
	r.rules = rules
}

// RequireApproval makes main require one approval.
func (r *Repo) RequireApproval() { r.SetRules(Rules{Approvals: 1}) }

// Approve approves a pull request's head.
func (r *Repo) Approve(number githost.Number, by githost.User) { r.Review(number, by, "APPROVED") }

// Review gives a pull request's head the verdict APPROVED or CHANGES_REQUESTED, in place of that user's earlier one.
func (r *Repo) Review(number githost.Number, by githost.User, state string) {
	defer r.lock()()
	p, given := r.pulls[number-1], review{State: state}
	given.Author.Login, given.Commit.OID = by, p.head()
	p.reviews = append(slices.DeleteFunc(p.reviews, func(earlier review) bool { return earlier.Author.Login == by }), given)
}

func (r *Repo) addReviewRoutes() {
	r.routes.HandleFunc("GET /repo/branches/"+githosttest.Target, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, gh.Branch{Protected: new(r.rules != Rules{})})
	})
	r.routes.HandleFunc("GET /repo/branches/"+githosttest.Target+"/protection", r.getProtection)
	r.routes.HandleFunc("GET /repo/rules/branches/"+githosttest.Target, r.listRules)
	r.routes.HandleFunc("POST /graphql", r.queryReviews)
}

func (r *Repo) getProtection(w http.ResponseWriter, _ *http.Request) {
	switch {
	case r.caller == reader:
		refuse(w, http.StatusNotFound, "Not Found")
	case r.rules == Rules{} || r.rules.Ruleset:
		refuse(w, http.StatusNotFound, "Branch not protected")
	default:
		reply(w, http.StatusOK, gh.Protection{RequiredPullRequestReviews: &gh.PullRequestReviewsEnforcement{
			RequiredApprovingReviewCount: r.rules.Approvals, RequireCodeOwnerReviews: r.rules.CodeOwner != "",
		}})
	}
}

func (r *Repo) listRules(w http.ResponseWriter, request *http.Request) {
	type rule struct {
		Type       string                        `json:"type"`
		Parameters *gh.PullRequestRuleParameters `json:"parameters,omitempty"`
	}
	var rules []rule
	if r.rules.Ruleset {
		rules = []rule{{Type: "deletion"}, {Type: "non_fast_forward"}, {"pull_request", &gh.PullRequestRuleParameters{
			RequiredApprovingReviewCount: r.rules.Approvals, RequireCodeOwnerReview: r.rules.CodeOwner != "",
		}}}
	}
	replyPage(w, request, rules)
}

// queryReviews answers the one GraphQL query that the service makes, without reading its text.
func (r *Repo) queryReviews(w http.ResponseWriter, request *http.Request) {
	type object = map[string]any
	query, ok := decode[struct{ Variables struct{ Number int } }](w, request)
	if !ok {
		return
	}
	if query.Variables.Number > len(r.pulls) {
		reply(w, http.StatusOK, object{"errors": []object{{"type": "NOT_FOUND", "message": "Could not resolve to a PullRequest."}}})
		return
	}
	reviews := slices.DeleteFunc(slices.Clone(r.pulls[query.Variables.Number-1].reviews), func(given review) bool {
		return permissionOf(given.Author.Login) == "read"
	})
	reply(w, http.StatusOK, object{"data": object{"repository": object{"pullRequest": object{
		"reviewDecision": r.decide(reviews), "latestOpinionatedReviews": object{"nodes": reviews},
	}}}})
}

// decide returns nil if no approval is required.
func (r *Repo) decide(reviews []review) *string {
	ownerApproves := slices.ContainsFunc(reviews, func(given review) bool { return given.Author.Login == r.rules.CodeOwner })
	switch {
	case r.rules.Approvals == 0:
		return nil
	case slices.ContainsFunc(reviews, func(given review) bool { return given.State == "CHANGES_REQUESTED" }):
		return new("CHANGES_REQUESTED")
	case len(reviews) < r.rules.Approvals || r.rules.CodeOwner != "" && !ownerApproves:
		return new("REVIEW_REQUIRED")
	}
	return new("APPROVED")
}
