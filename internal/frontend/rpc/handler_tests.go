package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/engine/testreader"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// maxOtherTests limits GetTestResponse.others.
const maxOtherTests = 100

// testHandler serves the histories of tests.
type testHandler struct {
	requests     *loop.Requests
	histories    *histories
	results      *teststore.Store
	descriptions *descriptions
}

// suiteStats is the sum of a test's history, with the suite that the test belongs to.
type suiteStats struct {
	suite *testreader.RankedSuite
	testhistory.Stats
}

func (s suiteStats) message(mutes testresult.Mutes) *pb.Test {
	test := &pb.Test{
		Repo: string(s.suite.Repo), Task: string(s.suite.Name), Name: string(s.Name),
		Outcome: string(s.Outcome), FailingSince: string(s.FailingSince), LastFailureTaskId: string(s.LastFailure),
		Commits: int32(s.Commits), FlakyCommits: int32(s.FlakyCommits), FlakeRate: s.FlakeRate(), Runs: int32(s.Runs), Failures: int32(s.Failures),
		FlakeCostSeconds: s.FlakeCost.Seconds(), MeanSeconds: s.Mean.Seconds(), RunCostSeconds: s.RunCost().Seconds(),
		FirstSeenCommit: string(s.FirstSeen.Commit), FirstSeen: timestamp(s.FirstSeen.Time),
		LastSeenCommit: string(s.LastSeen.Commit), LastSeen: timestamp(s.LastSeen.Time),
	}
	i := slices.IndexFunc(mutes, func(m testresult.Mute) bool { return m.CoversTest(s.Name) && m.CoversTask(s.suite.Repo, s.suite.Name) })
	if i >= 0 {
		test.Mute = muteMessage(mutes[i])
	}
	return test
}

func (h *testHandler) ListTests(ctx context.Context, r *pb.ListTestsRequest) (*pb.ListTestsResponse, error) {
	limit, err := testLimit(r.Limit)
	if err != nil {
		return nil, err
	}
	suites, err := h.histories.suites(ctx, r.Repo, r.Task)
	if err != nil {
		return nil, err
	}
	mutes, err := mutesOf(ctx, h.requests, h.histories.repos, r.Repo)
	if err != nil {
		return nil, err
	}
	if r.Task != "" {
		mutes = slices.DeleteFunc(mutes, func(m testresult.Mute) bool {
			return !slices.ContainsFunc(suites, func(s *testreader.RankedSuite) bool { return m.CoversTask(s.Repo, s.Name) })
		})
	}
	var failing, flaky, slow []suiteStats
	for _, suite := range suites {
		failing = appendStats(failing, suite, suite.Failing)
		flaky = appendStats(flaky, suite, suite.Flaky)
		slow = appendStats(slow, suite, suite.Slow)
	}
	slices.SortStableFunc(failing, func(a, b suiteStats) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortStableFunc(flaky, func(a, b suiteStats) int {
		return cmp.Or(cmp.Compare(b.FlakeCost, a.FlakeCost), cmp.Compare(b.FlakeRate(), a.FlakeRate()))
	})
	slices.SortStableFunc(slow, func(a, b suiteStats) int { return cmp.Compare(b.RunCost(), a.RunCost()) })
	messages := func(all []suiteStats) (tests []*pb.Test) {
		for _, stats := range all[:min(len(all), limit)] {
			tests = append(tests, stats.message(mutes))
		}
		return tests
	}
	return &pb.ListTestsResponse{
		Failing: messages(failing), Flaky: messages(flaky), Slow: messages(slow), Mutes: muteMessages(mutes),
		TotalFailing: int32(len(failing)), TotalFlaky: int32(len(flaky)), Suites: int32(len(suites)),
	}, nil
}

func appendStats(all []suiteStats, suite *testreader.RankedSuite, more []testhistory.Stats) []suiteStats {
	for _, stats := range more {
		all = append(all, suiteStats{suite, stats})
	}
	return all
}

func (h *testHandler) GetTest(ctx context.Context, r *pb.GetTestRequest) (*pb.GetTestResponse, error) {
	if err := checkTestName(r.Name); err != nil {
		return nil, err
	}
	found, err := h.histories.find(ctx, r.Repo, r.Task, r.Name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, notFound("no test with a history has the name %q; tests come from the reports of tasks, and try jobs leave no history", r.Name)
	}
	mutes, err := mutesOf(ctx, h.requests, h.histories.repos, r.Repo)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(found, func(a, b suiteTest) int { return cmp.Compare(misfit(r, a), misfit(r, b)) })
	response := &pb.GetTestResponse{}
	if len(found) == 1 || misfit(r, found[0]) < misfit(r, found[1]) {
		response, err = h.history(ctx, found[0], mutes)
		if err != nil {
			return nil, err
		}
		found = found[1:]
	}
	response.TotalOthers = int32(len(found))
	for _, other := range found[:min(len(found), maxOtherTests)] {
		response.Others = append(response.Others, suiteStats{other.suite, other.suite.Stats(other.name)}.message(mutes))
	}
	return response, nil
}

// misfit ranks the tests that a request selects. It is lowest for the one that the request most likely means.
func misfit(r *pb.GetTestRequest, test suiteTest) (rank int) {
	switch {
	case string(test.name) == r.Name:
	case strings.HasSuffix(string(test.name), testresult.GroupSeparator+r.Name):
		rank = 2
	default:
		rank = 4
	}
	if string(test.suite.Name) != r.Task {
		rank++
	}
	return rank
}

func (h *testHandler) history(ctx context.Context, test suiteTest, mutes testresult.Mutes) (*pb.GetTestResponse, error) {
	suite := test.suite
	stats := suiteStats{suite, suite.Stats(test.name)}
	response := &pb.GetTestResponse{Truncated: suite.Truncated}
	var ids []types.CommitID
	for _, c := range suite.Commits {
		ids = append(ids, c.ID)
	}
	for i, description := range h.descriptions.describe(ctx, suite.Repo, ids...) {
		c := &suite.Commits[i]
		runs, err := h.runsAt(ctx, c, test.name)
		if err != nil {
			return nil, err
		}
		response.Commits = append(response.Commits, &pb.TestCommit{
			Commit: commitMessage(c.ID, description), OnMain: c.OnMain, Outcome: string(c.Outcome(test.name)), Runs: runs,
		})
	}
	stats.Mean = meanDuration(response.Commits)
	response.Test = stats.message(mutes)
	if stats.LastFailure == "" {
		return response, nil
	}
	messages, err := h.results.Messages(ctx, stats.LastFailure)
	if err != nil && !teststore.IsPermanent(err) {
		return nil, err
	}
	response.LastFailureMessage = messages.ByTest[test.name]
	return response, nil
}

func (h *testHandler) runsAt(ctx context.Context, c *testhistory.Commit, name types.TestName) (runs []*pb.TestRun, _ error) {
	for i := range c.Runs {
		run := &c.Runs[i]
		status := run.Status(name)
		if status == testresult.Absent {
			continue
		}
		message := &pb.TestRun{TaskId: string(run.ID), Task: string(run.Task), Status: status.String(), Partial: run.IsPartial(), Muted: slices.Contains(run.Muted, name)}
		if status == testresult.SubtestFailed {
			message.Status = "subtest_failed"
		}
		duration, known, err := h.histories.cache.Duration(ctx, run, name)
		if err != nil {
			return nil, err
		}
		if known && status != testresult.Skipped {
			message.Seconds = new(duration.Seconds())
		}
		runs = append(runs, message)
	}
	return runs, nil
}

// meanDuration takes the last whole run of each of the newest commits, as the ranking of slow tests does.
func meanDuration(commits []*pb.TestCommit) time.Duration {
	var seconds float64
	count := 0
	for _, c := range commits {
		for _, run := range slices.Backward(c.Runs) {
			if !run.Partial && run.Seconds != nil && count < testhistory.TimedRuns {
				seconds += *run.Seconds
				count++
				break
			}
		}
	}
	return time.Duration(seconds / float64(max(1, count)) * float64(time.Second))
}
