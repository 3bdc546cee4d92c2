package rpc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// Limits of one skip rule.
const (
	longestRuleName = 100
	maxPatterns     = 100
	maxNamedCommits = 100
	maxRuleCommits  = 5000
)

func skipRuleOf(r types.SkipRule) *pb.SkipRule {
	return &pb.SkipRule{
		Name: r.Name, TaskPatterns: r.TaskPatterns, Commits: texts(r.Commits), Description: r.Description,
		AddedBy: string(r.AddedBy), Added: timestamp(r.Added), Expires: timestamp(r.Expires),
	}
}

// ListSkipRules implements the API.
func (a *API) ListSkipRules(ctx context.Context, _ *pb.ListSkipRulesRequest) (*pb.ListSkipRulesResponse, error) {
	rules, err := a.Requests.SkipRules(ctx)
	response := &pb.ListSkipRulesResponse{}
	for _, rule := range rules {
		response.SkipRules = append(response.SkipRules, skipRuleOf(rule))
	}
	return response, err
}

// AddSkipRule implements the API.
func (a *API) AddSkipRule(ctx context.Context, r *pb.AddSkipRuleRequest) (*pb.AddSkipRuleResponse, error) {
	if err := checkRule(r); err != nil {
		return nil, err
	}
	rule := types.SkipRule{Name: r.Name, AddedBy: access.CallerOf(ctx).Actor, Description: r.Description, TaskPatterns: r.TaskPatterns}
	if r.Expires != nil {
		rule.Expires = r.Expires.AsTime()
	}
	for _, text := range r.Commits {
		ids, err := a.commitsOf(ctx, r.Repo, text)
		if rule.Commits = append(rule.Commits, ids...); err != nil {
			return nil, err
		} else if len(rule.Commits) > maxRuleCommits {
			return nil, invalid("a skip rule can have at most %d commits", maxRuleCommits)
		}
	}
	if err := planner.CheckSkipRule(rule); err != nil {
		return nil, invalid("%v", err)
	}
	rule, err := a.Requests.AddSkipRule(ctx, rule)
	if err != nil {
		return nil, err
	}
	return &pb.AddSkipRuleResponse{SkipRule: skipRuleOf(rule), MatchedTasks: int32(a.countMatches(rule))}, nil
}

func checkRule(r *pb.AddSkipRuleRequest) error {
	switch {
	case strings.TrimSpace(r.Name) == "":
		return invalid("a skip rule needs a name")
	case len(r.TaskPatterns) > maxPatterns || len(r.Commits) > maxNamedCommits:
		return invalid("a skip rule can name at most %d task patterns and %d commits or ranges", maxPatterns, maxNamedCommits)
	case slices.Contains(r.TaskPatterns, "") || slices.Contains(r.Commits, ""):
		return invalid(`a task pattern or a commit is empty; for every task, write "."`)
	case r.Expires != nil && (!r.Expires.IsValid() || !r.Expires.AsTime().After(time.Now())):
		return invalid("a skip rule must expire in the future")
	}
	for _, pattern := range r.TaskPatterns {
		if err := checkText("a task pattern", pattern, longestText); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("the name", r.Name, longestRuleName), checkText("the description", r.Description, longestText))
}

func (a *API) commitsOf(ctx context.Context, repoName, text string) ([]types.CommitID, error) {
	first, last, isRange := strings.Cut(text, "..")
	w, err := a.oneRepo(repoName, first)
	if err != nil {
		return nil, err
	} else if isRange && (first == "" || last == "") {
		return nil, invalid("a range must read GOOD..BAD, not %q", text)
	}
	good, err := a.resolve(ctx, w, first)
	if err != nil || !isRange {
		return []types.CommitID{good}, err
	}
	bad, err := a.resolve(ctx, w, last)
	if err != nil {
		return nil, err
	}
	ids, err := w.Between(ctx, good, bad, maxRuleCommits+1)
	if err == nil && len(ids) == 0 {
		err = invalid("the range %s has no commits; the older commit comes first", text)
	}
	return ids, err
}

// countMatches takes a rule that has been checked.
func (a *API) countMatches(rule types.SkipRule) int {
	matches, names := planner.NameMatcher(rule), map[types.TaskName]bool{}
	for _, w := range a.Watchers {
		if snapshot := a.Requests.Snapshot(w.Name); snapshot != nil {
			for _, use := range snapshot.Uses() {
				for i := 0; use.AtHead && use.File != nil && i < len(use.File.Tasks); i++ {
					names[use.File.Tasks[i].Name] = true
				}
			}
		}
	}
	maps.DeleteFunc(names, func(name types.TaskName, _ bool) bool { return !matches(name) })
	return len(names)
}

// DeleteSkipRule implements the API.
func (a *API) DeleteSkipRule(ctx context.Context, r *pb.DeleteSkipRuleRequest) (*pb.DeleteSkipRuleResponse, error) {
	return &pb.DeleteSkipRuleResponse{}, a.Requests.DeleteSkipRule(ctx, access.CallerOf(ctx).Actor, r.Name)
}
