package search

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// cells describes a task at each commit, with one word for each. In a word, p is a
// pass, f a failure, x a commit that cannot be tested, ~ a run under way, $ a
// dependency that has to run first, and . nothing.
type cells []string

func (c cells) Probe(position int) Probe {
	word := c[position]
	if strings.Contains(word, "x") {
		return Probe{}
	}
	busy := strings.Contains(word, "~")
	return Probe{Testable: true, Ready: !busy, Busy: busy, HasAttemptsLeft: true, Cost: 1 + strings.Count(word, "$")}
}

func (c cells) results() (results []Result) {
	for _, word := range c {
		results = append(results, Result{Defined: true, Passes: int32(strings.Count(word, "p")), Failures: int32(strings.Count(word, "f"))})
	}
	return results
}

// examineLine shows the search a task on the commits c0, c1 and so on.
func examineLine(s *Searches, task types.TaskName, text string) (culpritsChanged bool) {
	c := cells(strings.Fields(text))
	return s.Examine(Key{Task: task}, Subject{Graph: dag.New(plannertest.Line(len(c))), Results: c.results(), Prober: c})
}

func nextPositions(s *Searches) (positions []int) {
	for _, run := range s.NextRuns(Key{Task: "test"}) {
		positions = append(positions, run.Position)
	}
	return positions
}

func describeCulprits(s *Searches, c cells) string {
	var lines []string
	for _, b := range s.Breaks(Key{Task: "test"}, c.results()) {
		culprit := b.Culprit
		if culprit == nil {
			continue
		}
		line := fmt.Sprint(culprit.Kind, " ", culprit.Commits)
		if culprit.Fixed {
			line += " fixed"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func TestNextRunsAndCulpritsOnALine(t *testing.T) {
	for name, c := range map[string]struct {
		cells    string
		next     []int
		culprits string
	}{
		"nothing fails":                    {"p . p", nil, ""},
		"a flake is no failure":            {"p . fp", nil, ""},
		"the middle of the range":          {"p . . . . . . . f", []int{4}, ""},
		"an earlier failure explains":      {"p . . . f . . . f", []int{2}, ""},
		"around a run under way":           {"p . ~ . . . . . f", []int{5}, ""},
		"around untestable commits":        {"p . . . x x x . f", []int{2}, ""},
		"a cheaper commit near the middle": {"p . . . $ $ . . f", []int{3}, ""},
		"one failure is confirmed":         {"p f", []int{1}, ""},
		"a culprit":                        {"p ff f", nil, "commit [c1]"},
		"a range":                          {"p x x ff", nil, "range [c1 c2 c3]"},
		"no pass before it":                {"ff . f", nil, "before_window [c0]"},
		"a culprit whose child passes":     {"p ff p", []int{1}, "commit [c1] fixed"},
		"and has failed four times":        {"p ffff p", nil, "commit [c1] fixed"},
		"two breaks":                       {"p ff f p ff", nil, "commit [c1] fixed, commit [c4]"},
		"a flaky task is repeated first":   {"fp . . . f", []int{4}, ""},
		"and needs more failures":          {"fp ff", []int{1}, ""},
	} {
		s := New("repo", false)
		examineLine(s, "test", c.cells)
		assert.Equal(t, name+": next runs", nextPositions(s), c.next)
		assert.Equal(t, name+": culprits", describeCulprits(s, strings.Fields(c.cells)), c.culprits)
	}
}

func TestTheHeadIsRetriedFirstOnRequest(t *testing.T) {
	s := New("repo", true)
	examineLine(s, "test", "p . . . f")
	assert.Equal(t, "the retry", s.NextRuns(Key{Task: "test"}), []Run{{Position: 4, Gain: 31}})
	examineLine(s, "test", "p . . . ff")
	assert.Equal(t, "then the split", s.NextRuns(Key{Task: "test"}), []Run{{Position: 2, Gain: 30.25}})
}

func TestAnotherTasksCulpritIsTriedFirst(t *testing.T) {
	const solved = "p . . . . . p ff f"
	s := New("repo", false)
	assert.Equal(t, "a new culprit is a change", examineLine(s, "lint", solved), true)
	assert.Equal(t, "the same one is none", examineLine(s, "lint", solved), false)
	examineLine(s, "test", "p . . . . . . . f")
	assert.Equal(t, "the culprit", nextPositions(s), []int{7})
	examineLine(s, "test", "p . . . . . . f f")
	assert.Equal(t, "then its parent", nextPositions(s), []int{6})
	assert.Equal(t, "forgetting it is a change", s.Forget(Key{Task: "lint"}), true)
	assert.Equal(t, "then the middle", nextPositions(s), []int{4})
	assert.Equal(t, "tasks", []bool{s.Has(Key{Task: "test"}), s.Has(Key{Task: "lint"})}, []bool{true, false})
}

func TestTheLineThatAFailureWasMergedIntoIsChecked(t *testing.T) {
	s, c := New("repo", false), cells{"p", ".", "ff", "f"}
	s.Examine(Key{Task: "test"}, Subject{Graph: dag.New(plannertest.Commits("a, b a, side a, m b side")), Results: c.results(), Prober: c})
	assert.Equal(t, "next runs", nextPositions(s), []int{1})
	assert.Equal(t, "culprits", describeCulprits(s, c), "commit [side]")
}

func TestFailuresNeeded(t *testing.T) {
	for _, c := range [][4]int{{0, 50, 50, 2}, {1, 198, 150, 3}, {19, 79, 80, 7}, {1, 7, 8, 6}, {100, 1, 50, maxFailures}} {
		assert.Equal(t, fmt.Sprint(c[:3]), FailuresNeeded(c[0], c[1], c[2]), c[3])
	}
}

func TestFollowingTheNextRunsFindsAPlantedBreak(t *testing.T) {
	const count = 40
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		g, culprit := dag.New(plannertest.RandomCommits(random, count)), 1+random.IntN(count-1)
		broken := g.Descendants([]int{culprit}, count-1)
		if !broken[count-1] {
			continue // the head does not have it
		}
		s, c := New("repo", false), make(cells, count)
		next := []int{0, count - 1}
		for runs := 0; len(next) > 0; runs++ {
			if runs > count {
				t.Fatalf("seed %d: the search does not end: %q", seed, c)
			}
			for _, i := range next {
				c[i] += map[bool]string{false: "p", true: "f"}[broken[i]]
			}
			s.Examine(Key{Task: "test"}, Subject{Graph: g, Results: c.results(), Prober: c})
			next = nextPositions(s)
		}
		assert.Equal(t, fmt.Sprint("seed ", seed), describeCulprits(s, c), fmt.Sprintf("commit [c%d]", culprit))
	}
}
