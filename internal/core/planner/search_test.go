package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

func TestAnyBreakAmong120CommitsCostsAtMost14Runs(t *testing.T) {
	for _, settings := range []Settings{runRules, serveRules} {
		for culprit := 2; culprit <= 120; culprit++ {
			s := newFixture(t, settings, oneTask)
			s.breakAt(culprit)
			s.push(120, 36*time.Hour)
			for range 14 {
				s.round(1)
			}
			s.expectCulprits(fmt.Sprintf("test commit [c%d]", culprit))
		}
	}
}

func TestSearchOutranksAnOrdinaryHeadRun(t *testing.T) {
	s := newFixture(t, serveRules, `tasks: {a: {command: x}, b: {command: x}}`)
	s.breakAt(3, "a")
	s.push(4, 0)
	s.expectRuns(s.drain(1)[:3], "a@c4 a@c2 a@c3")
}

func TestACleanHistoryNeedsLittleProofButAlwaysARecheckOfTheParent(t *testing.T) {
	for history, want := range map[int]string{200: "c201 c200 c200 c201", 1: "c2 c2 c1 c2 c1 c1 c2"} {
		s := newFixture(t, serveRules, `tasks: {test: {command: x, max_attempts: 1}}`)
		s.push(history, 0)
		s.drain(1)
		s.breakAt(history + 1)
		s.push(1, 0)
		s.round(1)
		s.expectCulprits()
		expect(t, "the suspect", s.Suspects()[0].Commit, s.head)
		expect(t, "runs", describeRuns(s.drain(1)), want)
		s.expectCulprits(fmt.Sprintf("test commit [%s]", s.head))
		expect(t, "suspects", s.Suspects(), nil)
	}
}

func TestATimeOutCountsAsAFailureAndALostMachineDoesNot(t *testing.T) {
	for reason, want := range map[types.Reason][]string{types.ReasonTimeout: {"test commit [c3]"}, types.ReasonMachineLost: nil} {
		s := newFixture(t, serveRules, oneTask)
		s.outcome = func(t *types.Task) types.TaskResult {
			if number(t) >= 3 {
				return mishap(reason)
			}
			return passed
		}
		s.push(5, 0)
		s.drain(1)
		s.expectCulprits(want...)
	}
}

func TestAFailureSinceTheOldestCommitHasNoCulprit(t *testing.T) {
	for least, want := range map[int]string{20: "test before_window [c1]", 8: "test before_window [c13]"} {
		s := newFixture(t, runRules, oneTask)
		s.minCommits = least
		s.breakAt(1)
		s.push(20, 0)
		s.drain(1)
		s.expectCulprits(want)
	}
}

func TestTheStartOfARangeIsTestedOnlyToConfirm(t *testing.T) {
	for culprit, want := range map[int]string{2: "test before_window [c4]", 5: "test commit [c5]", 8: "test commit [c8]"} {
		s := newFixture(t, runRules, oneTask)
		s.window.After = "c4"
		s.breakAt(culprit)
		s.push(12, 0)
		ranAtStart := slices.ContainsFunc(s.drain(1), func(t *types.Task) bool { return t.Commit == "c4" })
		s.expectCulprits(want)
		expect(t, "ran at the start", ranAtStart, culprit <= 5)
	}
}

func TestUntestableCommitsAreSteppedAround(t *testing.T) {
	for _, c := range []struct {
		culprit, maxRuns int
		want             string
	}{
		{10, 14, "test commit [c10]"},
		{90, 14, "test commit [c90]"},
		{31, 60, "test range [" + strings.Trim(fmt.Sprint(span(30, 71)), "[]") + "]"},
	} {
		s := newFixture(t, runRules, oneTask)
		s.outcome = func(t *types.Task) types.TaskResult {
			switch {
			case number(t) >= 30 && number(t) <= 70:
				return skipped
			case number(t) >= c.culprit:
				return failed
			}
			return passed
		}
		s.push(100, 0)
		if runs := len(s.drain(1)); runs > c.maxRuns {
			t.Errorf("a break at c%d took %d runs, want at most %d", c.culprit, runs, c.maxRuns)
		}
		s.expectCulprits(c.want)
	}
}

func span(from, to int) (ids []types.CommitID) {
	for i := from; i <= to; i++ {
		ids = append(ids, types.CommitID(fmt.Sprint("c", i)))
	}
	return ids
}

func TestDependenciesInheritTheSearchsRankAndCanHideTheAnswer(t *testing.T) {
	s := newFixture(t, serveRules, buildAndTest)
	s.breakAt(5, "test")
	s.failWhere(func(t *types.Task) bool { return t.Name == "build" && t.Commit == "c5" })
	s.push(8, 0)
	s.round(1)
	s.round(1)
	firstBuild := filter(s.drain(1), func(t *types.Task) bool { return t.Name == "build" })[0]
	expect(t, "purpose", firstBuild.Purpose, types.PurposeSearch)
	s.expectCulprits("build commit [c5]", "test range [c5 c6]")
}

func TestAPassRetractsACulpritAndTheSearchGoesOn(t *testing.T) {
	s := newFixture(t, runRules, oneTask)
	s.breakAt(7)
	s.failWhere(func(t *types.Task) bool { return t.Commit == "c4" && t.ForcedJob == "" })
	s.push(8, 0)
	s.drain(1)
	s.expectCulprits("test commit [c4]")
	s.ask(types.JobForced, "test", "c4")
	s.round(1)
	s.expectCulprits()
	expect(t, "flakes", s.Flakes(), []Flake{{Repo: testRepo, Task: "test", Commit: "c4"}})
	atCulprit := filter(s.drain(1), func(t *types.Task) bool { return t.Commit == "c7" })
	s.expectCulprits("test commit [c7]")
	if len(atCulprit) <= 2 {
		t.Errorf("a task that flakes failed only %d times at its culprit", len(atCulprit))
	}
}

func TestAFewUnluckyFailuresBetweenPassesNameNobody(t *testing.T) {
	for failures, want := range map[int][]string{3: nil, 99: {"test commit [c2]"}} {
		s := newFixture(t, serveRules, oneTask)
		s.outcome = func(t *types.Task) types.TaskResult {
			if t.Commit == "c2" && t.Attempt < failures {
				return failed
			}
			return passed
		}
		s.push(3, 0)
		for len(s.round(1)) > 0 {
			if want == nil {
				s.expectCulprits()
			}
		}
		s.expectCulprits(want...)
	}
}

func TestOneCulpritShortensTheSearchForOtherTasks(t *testing.T) {
	tasks := "tasks:\n"
	for i := range 10 {
		tasks += fmt.Sprintf("  t%d: {command: x}\n", i)
	}
	s := newFixture(t, runRules, tasks)
	s.breakAt(37)
	s.push(120, 0)
	// The first task takes at most 14 runs. Each other runs twice at the head, and five times at the culprit and its parent.
	if runs := len(s.drain(1)); runs > 14+9*7 {
		t.Errorf("%d runs", runs)
	}
	expect(t, "culprits", len(filter(s.Culprits(), func(c Culprit) bool { return c.Commits[0] == "c37" })), 10)
}

func TestSearchTakesHalfOfAPoolWhileOtherWorkWaits(t *testing.T) {
	for _, c := range []struct {
		settings        Settings
		machines, wants int
	}{{serveRules, 8, 4}, {serveRules, 3, 1}, {serveRules, 1, 1}, {runRules, 8, 6}} { // last, only two retries wait
		s := newFixture(t, c.settings, `tasks: {a: {command: x}, b: {command: x}, c: {command: x}, d: {command: x}, e: {command: x}, f: {command: x}}`)
		s.breakAt(10)
		s.push(40, 0)
		s.round(6)
		searching := filter(s.begin(machines(c.machines)), func(t *types.Task) bool { return t.Purpose == types.PurposeSearch })
		expect(t, fmt.Sprint("searching on ", c.machines), len(searching), c.wants)
	}
}

func TestIdleMachinesSearchInParallel(t *testing.T) {
	s := newFixture(t, runRules, oneTask)
	s.breakAt(77)
	s.push(128, 0)
	for range 5 {
		s.round(8)
	}
	s.expectCulprits("test commit [c77]")
}

func TestALastingFailureIsNotSearchedAgainAsTheWindowMoves(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.minCommits, s.window.KeepPast = 10, true
	s.breakAt(5)
	s.push(10, time.Hour)
	s.drain(1)
	s.expectCulprits("test commit [c5]")
	for range 30 {
		s.push(3, time.Hour)
		expect(t, "purpose", s.round(1)[0].Purpose, types.PurposeCover)
		if more := s.round(1)[0]; more.Purpose == types.PurposeSearch {
			t.Fatalf("searched at %s", more.Commit)
		}
	}
	expect(t, "kind", s.Culprits()[0].Kind, CulpritBeforeWindow)
}

func TestACulpritIsMarkedOnceFixed(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.breakAt(2)
	s.push(3, 0)
	s.drain(1)
	expect(t, "fixed", s.Culprits()[0].Fixed, false)
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.push(1, 0)
	s.drain(1)
	s.expectCulprits("test commit [c2]")
	expect(t, "fixed", s.Culprits()[0].Fixed, true)
}

func TestTheCulpritIsFoundInAnyGraph(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := newFixture(t, runRules, oneTask)
		s.push(1, 0)
		ids := []types.CommitID{s.head}
		for i := range 40 {
			recent := ids[max(0, len(ids)-5):]
			parents := []types.CommitID{recent[random.IntN(len(recent))]}
			if other := recent[random.IntN(len(recent))]; other != parents[0] && random.IntN(3) == 0 {
				parents = append(parents, other)
			}
			ids = append(ids, types.CommitID(fmt.Sprint("n", i)))
			s.commit(ids[i+1], parents...)
		}
		s.publish()
		reachable := filter(ids[1:], func(id types.CommitID) bool { return isAncestor(&s.graph, id, s.head) })
		culprit := reachable[random.IntN(len(reachable))]
		s.outcome = func(t *types.Task) types.TaskResult {
			if isAncestor(&s.graph, culprit, t.Commit) {
				return failed
			}
			return passed
		}
		s.drain(1 + random.IntN(3))
		s.expectCulprits(fmt.Sprintf("test commit [%s]", culprit))
	}
}

// The branch forked while main was broken, and still is. Main was fixed, and later broken again.
func TestAnOldFailureOnAMergedBranchHidesNoCulprit(t *testing.T) {
	for name, c := range map[string]struct {
		after, culprit types.CommitID
		earlier        bool
		want           []string
	}{
		"in a range":           {"c4", "c6", false, []string{"test commit [c6]"}},
		"with earlier results": {"", "c6", true, []string{"test commit [c2]", "test commit [c6]"}},
		"on the branch itself": {"", "s3", true, []string{"test commit [c2]", "test range [s1 s2 s3 s4 s5 s6 m]"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, runRules, oneTask)
			s.window.After = c.after
			s.outcome = func(t *types.Task) types.TaskResult {
				has := func(id types.CommitID) bool { return isAncestor(&s.graph, id, t.Commit) }
				if has("c2") && !has("c3") || has(c.culprit) {
					return failed
				}
				return passed
			}
			s.push(6, 0)
			s.head = "c2"
			for i := 1; i <= 6; i++ {
				s.commit(types.CommitID(fmt.Sprint("s", i)), s.head)
			}
			if c.earlier {
				s.window.Branches = []history.Branch{{Head: "c4", MinCommits: 9}}
				s.publish()
				s.drain(1)
				s.window.Branches = nil
			}
			s.commit("m", "c6", "s6")
			s.publish()
			s.drain(1)
			s.expectCulprits(c.want...)
		})
	}
}

func TestASkipAtTheHeadPassesTheDutyOn(t *testing.T) {
	s := newFixture(t, runRules, oneTask)
	s.breakAt(3)
	truth := s.outcome
	s.outcome = func(t *types.Task) types.TaskResult {
		if number(t) >= 5 {
			return skipped
		}
		return truth(t)
	}
	s.push(6, 0)
	s.expectRuns(s.drain(1)[:3], "test@c6 test@c5 test@c4")
	s.expectCulprits("test commit [c3]")
}

func TestARemovedTaskIsNotAFixedOne(t *testing.T) {
	s := newFixture(t, runRules, oneTask)
	s.breakAt(2)
	s.push(3, 0)
	s.file = nil
	s.push(1, 0)
	s.drain(1)
	s.expectCulprits("test commit [c2]")
	expect(t, "fixed", s.Culprits()[0].Fixed, false)
}
