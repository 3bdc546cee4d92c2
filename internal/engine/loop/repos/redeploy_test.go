package repos

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestPathsDoNotSpareADeploymentThatIsNeeded(t *testing.T) {
	deploy := plannertest.Task("deploy")
	deploy.HeadOnly, deploy.Paths = true, []string{"web"}
	file := plannertest.File(deploy)
	// The branch main is a, d and e, of which the last two change only the docs. b is the head of another branch.
	window := plannertest.Commits("a, b a, d a, e d")
	window[1].Head, window[1].OnMain = true, false
	history.AssignBranches(window, []history.NamedHead{{Name: "main", Head: "e"}, {Name: "other", Head: "b"}})
	var given []planner.Commit
	for _, c := range window {
		given = append(given, planner.Commit{Commit: c, File: file})
		if c.ID == "d" || c.ID == "e" {
			given[len(given)-1].Untouched = []spec.TaskSet{{true}}
		}
	}
	for runs, want := range map[string][]types.CommitID{
		"main@a":                  nil,
		"main@a other@b":          nil,
		"main@a deleted@gone":     nil,
		"main@a main@gone":        {"e"},
		"main@a main@b":           {"e"},
		"main@a main@gone main@d": {"d"},
		"main@a other@d":          {"d", "e"},
		"other@a":                 {"d"},
	} {
		var tasks []*types.Task
		for i, run := range strings.Fields(runs) {
			branch, commit, _ := strings.Cut(run, "@")
			task := &types.Task{Created: time.Unix(int64(i), 0), Refs: types.Refs{Branch: spec.BranchRef(branch)}}
			task.Commit = types.CommitID(commit)
			tasks = append(tasks, task)
		}
		commits := slices.Clone(given)
		markRedeployments(commits, recentRuns{"deploy": tasks})
		var got []types.CommitID
		for _, c := range commits {
			if c.Untouched != nil && !c.Untouched[0].Has(deploy) {
				got = append(got, c.ID)
			}
		}
		assert.Equal(t, "the commits that count as changes after "+runs, got, want)
	}
}
