package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// These are the limits of one skip rule.
const (
	maxRuleNameBytes = 100
	maxRulePatterns  = 100
	// maxRuleRevisions counts the commits and ranges in a request, and maxRuleCommits the commits that they expand to.
	maxRuleRevisions = 100
	maxRuleCommits   = 5000
)

// skipRuleHandler lists, adds and deletes skip rules.
type skipRuleHandler struct {
	requests *loop.Requests
	repos    *repos
}

func skipRuleMessage(r types.SkipRule) *pb.SkipRule {
	return &pb.SkipRule{
		Name: r.Name, TaskPatterns: r.TaskPatterns, Commits: toStrings(r.Commits), Description: r.Description,
		AddedBy: string(r.AddedBy), Added: timestamp(r.Added), Expires: timestamp(r.Expires),
	}
}

func (h *skipRuleHandler) ListSkipRules(ctx context.Context, _ *pb.ListSkipRulesRequest) (*pb.ListSkipRulesResponse, error) {
	rules, err := h.requests.SkipRules(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.ListSkipRulesResponse{}
	for _, rule := range rules {
		response.SkipRules = append(response.SkipRules, skipRuleMessage(rule))
	}
	return response, nil
}

func (h *skipRuleHandler) AddSkipRule(ctx context.Context, r *pb.AddSkipRuleRequest) (*pb.AddSkipRuleResponse, error) {
	if err := checkRuleRequest(r); err != nil {
		return nil, err
	}
	rule := types.SkipRule{Name: r.Name, AddedBy: access.CallerOf(ctx).Actor, Description: r.Description, TaskPatterns: r.TaskPatterns}
	if r.Expires != nil {
		rule.Expires = r.Expires.AsTime()
	}
	for _, revision := range r.Commits {
		ids, err := h.expandRevision(ctx, r.Repo, revision)
		if err != nil {
			return nil, err
		}
		rule.Commits = append(rule.Commits, ids...)
		if len(rule.Commits) > maxRuleCommits {
			return nil, invalid("a skip rule can have at most %d commits", maxRuleCommits)
		}
	}
	if err := planner.CheckSkipRule(rule); err != nil {
		return nil, invalid("%v", err)
	}
	rule, err := h.requests.AddSkipRule(ctx, rule)
	if err != nil {
		return nil, err
	}
	response := &pb.AddSkipRuleResponse{SkipRule: skipRuleMessage(rule)}
	matches := planner.NameMatcher(rule)
	for name := range h.repos.taskNamesAtHeads() {
		if matches(name) {
			response.MatchedTasks++
		}
	}
	return response, nil
}

func checkRuleRequest(r *pb.AddSkipRuleRequest) error {
	switch {
	case strings.TrimSpace(r.Name) == "":
		return invalid("a skip rule needs a name")
	case len(r.TaskPatterns) > maxRulePatterns || len(r.Commits) > maxRuleRevisions:
		return invalid("a skip rule can name at most %d task patterns and %d commits or ranges", maxRulePatterns, maxRuleRevisions)
	case slices.Contains(r.TaskPatterns, "") || slices.Contains(r.Commits, ""):
		return invalid(`a task pattern or a commit is empty; for every task, write "."`)
	case r.Expires != nil && (!r.Expires.IsValid() || !r.Expires.AsTime().After(time.Now())):
		return invalid("a skip rule must expire in the future")
	}
	for _, pattern := range r.TaskPatterns {
		if err := checkText("a task pattern", pattern, maxTextBytes); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("the name", r.Name, maxRuleNameBytes), checkText("the description", r.Description, maxTextBytes))
}

// expandRevision returns the commit that a revision names, or the commits of a range GOOD..BAD. For a range that is too
// long it returns one commit more than a rule may have.
func (h *skipRuleHandler) expandRevision(ctx context.Context, repoName, revision string) ([]types.CommitID, error) {
	first, last, isRange := strings.Cut(revision, "..")
	w, err := h.repos.one(repoName, first)
	if err != nil {
		return nil, err
	}
	if isRange && (first == "" || last == "") {
		return nil, invalid("a range must read GOOD..BAD, not %q", revision)
	}
	good, err := h.repos.resolve(ctx, w, first)
	if err != nil || !isRange {
		return []types.CommitID{good}, err
	}
	bad, err := h.repos.resolve(ctx, w, last)
	if err != nil {
		return nil, err
	}
	ids, err := w.Between(ctx, good, bad, maxRuleCommits+1)
	if err == nil && len(ids) == 0 {
		return nil, invalid("the range %s has no commits; the older commit comes first", revision)
	}
	return ids, err
}

func (h *skipRuleHandler) DeleteSkipRule(ctx context.Context, r *pb.DeleteSkipRuleRequest) (*pb.DeleteSkipRuleResponse, error) {
	return &pb.DeleteSkipRuleResponse{}, h.requests.DeleteSkipRule(ctx, access.CallerOf(ctx).Actor, r.Name)
}
