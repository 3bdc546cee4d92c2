package planner

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Claim is a person's note that they are working on a failure. It changes nothing about what runs. The JSON names are
// part of the stored format.
type Claim struct {
	ID     string     `json:"id"`
	Repo   types.Repo `json:"repo"`
	Branch string     `json:"branch"`
	// Task is the name of a suite, because a failing test can move to another shard.
	Task types.TaskName `json:"task"`
	// Tests are the claimed tests that have not been fixed yet. There are none if the task failed outside its tests.
	Tests []types.TestName `json:"tests,omitempty"`
	// Since is the oldest commit at which a pass would show that the failure is over.
	Since   types.CommitID `json:"since"`
	Message string         `json:"message,omitempty"`
	By      types.Actor    `json:"by"`
	Added   time.Time      `json:"added"`
}

// FollowClaim returns what is left of a claim, given the head of its branch. It reports false if the claim has lapsed.
//
// It looks at every commit since the claim, and not only at the newest result. So a fix ends the claim even if
// something else broke the task before the fix was tested.
func (p *Planner) FollowClaim(claim Claim, head types.CommitID) (Claim, bool) {
	var line []*window.Commit
	for c := p.windows.Repo(claim.Repo).Commit(head); ; c = c.FirstParent() {
		if c == nil {
			return claim, false // The branch was rewritten, or has moved too far to tell.
		}
		line = append(line, c)
		if c.ID == claim.Since {
			break
		}
	}
	if top := line[0]; top.File != nil && top.File.Suite(claim.Task) == nil || newestResultsPass(claim.Task, line) {
		return claim, false
	}
	ofTests := len(claim.Tests) > 0
	claim.Tests = slices.Clone(claim.Tests)
	for _, c := range line {
		// Since keeps up with the window, so that a failure can stay claimed for longer than the window reaches.
		if c.Role == history.Scheduled {
			claim.Since = c.ID
		}
		if c.File == nil || !c.Tried() {
			continue
		}
		failed, complete := failedTestsOf(claim.Task, c)
		claim.Tests = slices.DeleteFunc(claim.Tests, func(name types.TestName) bool {
			return !failed[name] && (complete || hasPassed(claim.Task, name, c))
		})
		if len(claim.Tests) == 0 && (ofTests || complete) {
			return claim, false
		}
	}
	return claim, true
}

// newestResultsPass reports whether the newest result of each of a suite's shards is a pass. They may be at different commits.
func newestResultsPass(suite types.TaskName, line []*window.Commit) bool {
	if line[0].File == nil {
		return false
	}
	return !slices.ContainsFunc(line[0].File.Suite(suite), func(shard *spec.Task) bool {
		for _, c := range line {
			if t := c.Task(shard.Name); t != nil && c.Runs(t).Passes()+c.Runs(t).Failures() > 0 {
				return c.Runs(t).Passes() == 0
			}
		}
		return true
	})
}

// failedTestsOf returns the tests that make a suite fail at a commit. complete is set if every shard has a result
// there, and nothing but these tests has failed.
func failedTestsOf(suite types.TaskName, c *window.Commit) (failed map[types.TestName]bool, complete bool) {
	shards := c.File.Suite(suite)
	failed, complete = map[types.TestName]bool{}, len(shards) > 0
	for _, t := range shards {
		runs := c.Runs(t)
		if runs.Passes() > 0 {
			continue
		}
		complete = complete && runs.Failures() > 0 && runs.Representative().FailedOnlyInTests()
		for _, a := range runs.Whole() {
			for _, test := range a.UnmutedFailures() {
				failed[test.Name] = true
			}
		}
	}
	return failed, complete
}

// hasPassed reports whether a test has passed in a whole run of its suite at a commit.
func hasPassed(suite types.TaskName, name types.TestName, c *window.Commit) bool {
	return slices.ContainsFunc(c.File.Suite(suite), func(t *spec.Task) bool {
		a := c.Runs(t).LastWholeResult()
		return a != nil && a.TestResults.Find(name).Status == testresult.Passed
	})
}
