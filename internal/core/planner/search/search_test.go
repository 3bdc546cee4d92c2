package search

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// cells describes a task at each commit, with one word for each. In a word, p is a
// pass, P a hundred of them, f a failure, x a commit that cannot be tested, ~ a run under way, $ a
// dependency that has to run first, and . nothing. Digits after a result say when it
// came. Without them, every pass comes after a commit's first failure, and before its last.
type cells []string

func (c cells) Probe(position int) Probe {
	word := c[position]
	if strings.Contains(word, "x") {
		return Probe{}
	}
	busy := strings.Contains(word, "~")
	return Probe{Testable: true, Ready: !busy, Busy: busy, HasAttemptsLeft: true, Cost: 1 + strings.Count(word, "$")}
}

func (c cells) Attempts(position int) (attempts []Attempt) {
	for i, match := range regexp.MustCompile(`([Ppf])(\d*)`).FindAllStringSubmatch(c[position], -1) {
		when, err := strconv.ParseInt(match[2], 10, 64)
		switch {
		case err == nil:
		case match[1] == "f" && (i == 0 || i+1 < strings.Count(c[position], "f")):
			when = 1
		case match[1] == "f":
			when = 3
		default:
			when = 2
		}
		attempts = append(attempts, Attempt{Failed: match[1] == "f", Order: types.Order{Began: when, Ended: when}})
	}
	return attempts
}

func (c cells) results() (results []Result) {
	for _, word := range c {
		results = append(results, Result{Defined: true, Passes: int32(strings.Count(word, "p") + 100*strings.Count(word, "P")), Failures: int32(strings.Count(word, "f"))})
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
		"the middle of the range":          {"P . . . . . . . f", []int{4}, ""},
		"an earlier failure explains":      {"P . . . f . . . f", []int{2}, ""},
		"around a run under way":           {"P . ~ . . . . . f", []int{5}, ""},
		"away from untestable commits":     {"P . . . x x x . . . . . f", []int{10}, ""},
		"a cheaper commit near the middle": {"P . . . $ $ . . f", []int{3}, ""},
		"one failure is never enough":      {"P f", []int{1}, ""},
		"a culprit":                        {"P ff f", nil, "commit [c1]"},
		"a short history needs more":       {"p ff f", []int{0}, ""},
		"a range":                          {"P x x ff", nil, "range [c1 c2 c3]"},
		"no pass before it":                {"ff . f", nil, "before_window [c0]"},
		"a culprit whose child passes":     {"pppppppppp fff p", []int{0}, ""},
		"and has failed more often":        {"pppppppppp ffffff p", nil, "commit [c1] fixed"},
		"two breaks":                       {"P ff f P ff", nil, "commit [c1] fixed, commit [c4]"},
		"a flaky task is repeated first":   {"fp fp p p . . . f", []int{7}, ""},
		"and needs more failures":          {"fp fp ppppp fff", []int{3}, ""},

		"the parent runs again":                {"P1 f2f3", []int{0}, ""},
		"and then the culprit":                 {"P1p4 f2f3", []int{1}, ""},
		"which is then named":                  {"P1p3 f2f4", nil, "commit [c1]"},
		"failures after its pass count once":   {"p1p3 f2f4f5f6f7f8f9", []int{0}, ""},
		"until it has passed again":            {"p1p3p10 f2f4f5f6f7f8f9", []int{1}, ""},
		"and one more has followed":            {"p1p3p10 f2f4f5f6f7f8f9f11", nil, "commit [c1]"},
		"a parent that fails is tried again":   {"P1f3 f2f4", []int{0}, ""},
		"but not for ever, and nobody's named": {"P1" + strings.Repeat("f3", MaxFailedRechecks) + " f2" + strings.Repeat("f4", 2*MaxFailedRechecks), nil, ""},
		"a culprit of the first release":       {"p0 f0f0", nil, "commit [c1]"},
		"a parent that cannot run":             {"P1x f2f3", nil, "commit [c1]"},
	} {
		s := New("repo", false)
		examineLine(s, "test", c.cells)
		assert.Equal(t, name+": next runs", nextPositions(s), c.next)
		assert.Equal(t, name+": culprits", describeCulprits(s, strings.Fields(c.cells)), c.culprits)
	}
}

func TestTheHeadIsRetriedFirstOnRequest(t *testing.T) {
	s := New("repo", true)
	examineLine(s, "test", "P . . . f")
	assert.Equal(t, "the retry", s.NextRuns(Key{Task: "test"}), []Run{{Position: 4, Gain: 31}})
	examineLine(s, "test", "P . . . ff")
	assert.Equal(t, "then the split", s.NextRuns(Key{Task: "test"}), []Run{{Position: 2, Gain: 30.25}})
}

func TestAnotherTasksCulpritIsTriedFirst(t *testing.T) {
	const solved = "P . . . . . P fff f"
	s := New("repo", false)
	assert.Equal(t, "a new culprit is a change", examineLine(s, "lint", solved), true)
	assert.Equal(t, "the same one is none", examineLine(s, "lint", solved), false)
	examineLine(s, "test", "P . . . . . . . f")
	assert.Equal(t, "the culprit's parent", nextPositions(s), []int{6})
	examineLine(s, "test", "P . . . . . p . f")
	assert.Equal(t, "then the culprit", nextPositions(s), []int{7})
	assert.Equal(t, "forgetting it is a change", s.Forget(Key{Task: "lint"}), true)
	examineLine(s, "test", "P . . . . . . . f")
	assert.Equal(t, "then the middle", nextPositions(s), []int{4})
	assert.Equal(t, "tasks", []bool{s.Has(Key{Task: "test"}), s.Has(Key{Task: "lint"})}, []bool{true, false})
}

func TestAnotherTasksCulpritNeedsLessProofButProvesNothingFurther(t *testing.T) {
	s, weak := New("repo", false), cells{"pppp", "fff"}
	examineLine(s, "test", "pppp fff")
	assert.Equal(t, "alone", describeCulprits(s, weak), "")
	examineLine(s, "lint", "P ff")
	assert.Equal(t, "whether that is news to others", examineLine(s, "test", "pppp fff"), false)
	assert.Equal(t, "with the other culprit", describeCulprits(s, weak), "commit [c1]")
	assert.Equal(t, "a retraction is news", examineLine(s, "lint", "P ffp"), true)
	examineLine(s, "test", "pppp fff")
	assert.Equal(t, "afterwards", describeCulprits(s, weak), "")
}

func TestTheLineThatAFailureWasMergedIntoIsChecked(t *testing.T) {
	s, c := New("repo", false), cells{"P", ".", "ff", "f"}
	s.Examine(Key{Task: "test"}, Subject{Graph: dag.New(plannertest.Commits("a, b a, side a, m b side")), Results: c.results(), Prober: c})
	assert.Equal(t, "next runs", nextPositions(s), []int{1})
	assert.Equal(t, "culprits", describeCulprits(s, c), "commit [side]")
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
				c[i] += fmt.Sprint(map[bool]string{false: "p", true: "f"}[broken[i]], 1+runs)
			}
			s.Examine(Key{Task: "test"}, Subject{Graph: g, Results: c.results(), Prober: c})
			next = nextPositions(s)
		}
		assert.Equal(t, fmt.Sprint("seed ", seed), describeCulprits(s, c), fmt.Sprintf("commit [c%d]", culprit))
	}
}
