package planner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// pushToBranch adds a commit to the branch beside main, which starts at a commit if it has no head yet.
func (s *suiteFixture) pushToBranch(id, start types.CommitID) {
	if len(s.window.Branches) > 0 {
		start = s.window.Branches[0].Head
	}
	main := s.head
	s.now = s.now.Add(time.Minute)
	s.commit(id, start)
	s.head, s.window.Branches = main, []history.Branch{{Head: id, MinCommits: 100}}
	s.publish()
}

func isOnBranch(t *types.Task) bool { return strings.HasPrefix(string(t.Commit), "b") }

func TestAPassOnAnotherBranchDoesNotExcuseAFlakyTestThatKeepsFailing(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsWhen(func(t *types.Task) bool {
		return t.Commit == "c1" && t.Attempt == 0 || isOnBranch(t) && !t.IsPartial()
	})})
	s.push(1, time.Minute)
	s.settle(1)
	s.pushToBranch("b1", "c1")
	s.settle(1)
	s.push(1, time.Minute)
	s.settle(1)
	s.pushToBranch("b2", "")
	expect(t, "runs", describeRuns(s.settle(1)), "b2 b2[A] b2")
	expect(t, "job", s.status("test", "b2"), types.JobFailure)
}

func TestAnOldBranchWithFewerTestsThanMainHasNotStoppedEarly(t *testing.T) {
	all := tests{"A": failsWhen(func(t *types.Task) bool { return isOnBranch(t) || t.IsTry() })}
	for i := range 5 {
		all[types.TestName(fmt.Sprint("New", i))] = func(t *types.Task) testresult.Status {
			if number(t) < 2 {
				return testresult.Absent
			}
			return testresult.Passed
		}
	}
	s := newSuite(t, noSearch, 0, nil, all)
	s.mute("A")
	for range 2 {
		s.push(1, time.Minute)
		s.settle(1)
	}
	s.pushToBranch("b1", "c1")
	try := s.ask(types.JobTry, "test", "c1")
	s.settle(1)
	expect(t, "the branch's job, and a try job's", []types.JobStatus{s.status("test", "b1"), try.Status}, []types.JobStatus{types.JobSuccess, types.JobSuccess})
}

// plantedSuite is a suite with seeded breaks and a flaky test, on a main branch into which another is merged.
type plantedSuite struct {
	*suiteFixture
	random *rand.Rand
	// brokenBy holds the commit from which each planted test fails.
	brokenBy map[types.TestName]types.CommitID
	branch   types.CommitID
}

func newPlantedSuite(t *testing.T, seed uint64, commits int) *plantedSuite {
	random := rand.New(rand.NewPCG(seed, 16))
	p := &plantedSuite{random: random, brokenBy: map[types.TestName]types.CommitID{}}
	all := tests{"Flaky": failsWhen(func(t *types.Task) bool { return t.Attempt == 0 && t.ForcedJob == "" && number(t)%4 == 0 })}
	for i := range 1 + random.IntN(3) {
		name, onlyInSuite := types.TestName(fmt.Sprint("T", i)), random.IntN(4) == 0
		p.brokenBy[name] = types.CommitID(fmt.Sprint("c", 2+random.IntN(commits-1)))
		all[name] = failsWhen(func(t *types.Task) bool { return p.isBroken(name, t.Commit) && (!onlyInSuite || !t.IsPartial()) })
	}
	p.suiteFixture = newSuite(t, []Settings{runRules, serveRules}[random.IntN(2)], 0, nil, all)
	p.shardOf = func(name types.TestName, commit int) int { return (int(name[1])+commit/5)%2 + 1 }
	p.spoil = func(_ *types.Task, r *Report) {
		if trouble := random.IntN(30); trouble < 2 {
			*r = Report{TaskResult: mishap([]types.Reason{types.ReasonQuota, types.ReasonInterrupted}[trouble])}
		}
	}
	p.redefine()
	return p
}

func (p *plantedSuite) isBroken(name types.TestName, at types.CommitID) bool {
	return p.files[p.brokenBy[name]] != nil && isAncestor(&p.graph, p.brokenBy[name], at)
}

// redefine lets the task gain or lose its shards and its rerun command.
func (p *plantedSuite) redefine() {
	p.defineSuite(2*p.random.IntN(2), []func(*spec.Task){nil, nil, withoutRerun}[p.random.IntN(3)])
}

// addCommit adds a commit to main or to the branch, or merges the two. The branch's head may be left out of the window.
func (p *plantedSuite) addCommit() {
	p.now = p.now.Add(time.Minute)
	id, main := types.CommitID(fmt.Sprint("c", len(p.files)+1)), p.head
	switch kind := p.random.IntN(4); {
	case kind == 0 && main != "":
		p.commit(id, cmp.Or(p.branch, main))
		p.head, p.branch = main, id
	case kind == 1 && p.branch != "":
		p.commit(id, main, p.branch)
		p.branch = ""
	default:
		p.commit(id, main)
	}
	p.window.Branches = nil
	if p.branch != "" && p.random.IntN(4) > 0 {
		p.window.Branches = []history.Branch{{Head: p.branch, MinCommits: 100}}
	}
	p.publish()
}

// disturb sometimes does something that must change no answer.
func (p *plantedSuite) disturb() {
	switch job := p.files[p.head].Jobs[0].Name; p.random.IntN(15) {
	case 0:
		p.restart()
	case 1:
		p.ask(types.JobForced, job, p.head)
	case 2:
		p.ask(types.JobTry, job, p.head)
	case 3:
		if len(p.attempts) > 0 {
			p.Refund(p.now, p.attempts[p.random.IntN(len(p.attempts))].ID)
		}
	}
}

// check fails the test if a culprit is wrong, or if all jobs have passed at a commit with a broken test.
func (p *plantedSuite) check() {
	for _, c := range p.Culprits() {
		isWrong := func(name types.TestName) bool { return !slices.Equal(c.Commits, []types.CommitID{p.brokenBy[name]}) }
		if len(c.Tests) == 0 || slices.ContainsFunc(c.Tests, isWrong) {
			p.t.Fatalf("%s, with the breaks %v, after %s", c.Headline(), p.brokenBy, describeRuns(p.attempts))
		}
	}
	for commit := range p.files {
		jobs := p.JobsAt(testRepo, commit)
		isGreen := len(jobs) > 0 && !slices.ContainsFunc(jobs, func(j types.Job) bool { return j.Status != types.JobSuccess })
		for name := range p.brokenBy {
			if isGreen && p.isBroken(name, commit) {
				p.t.Fatalf("%s passes with %s broken, after %s", commit, name, describeRuns(p.attempts))
			}
		}
	}
}

func TestSeededSuitesWithMergesAndTroubleGiveNoWrongNameAndNoFalseGreen(t *testing.T) {
	const commits = 14
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := newPlantedSuite(t, seed, commits)
			for range commits {
				if p.random.IntN(6) == 0 {
					p.redefine()
				}
				p.addCommit()
				for range p.random.IntN(4) {
					p.disturb()
					p.step(1 + p.random.IntN(3))
					p.check()
				}
			}
			p.settle(2)
			p.check()
			for name := range p.brokenBy {
				isNamed := slices.ContainsFunc(p.Culprits(), func(c Culprit) bool { return slices.Contains(c.Tests, name) })
				if p.isBroken(name, p.head) && !isNamed {
					t.Errorf("%s has no culprit after %s", name, describeRuns(p.attempts))
				}
			}
		})
	}
}
