package score

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9 {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestFormulas(t *testing.T) {
	for what, c := range map[string]struct{ got, want float64 }{
		"covering one commit":              {CoverGain(1), 2},
		"covering four":                    {CoverGain(4), 5.75},
		"halving a list of two":            {SplitGain(1, 2), 0.5},
		"halving a list of four":           {SplitGain(2, 4), 1.25},
		"taking a whole list":              {SplitGain(4, 4), 0},
		"a search of ten commits":          {SearchGain(0, 10), 30.1},
		"the same with a run under way":    {SearchGain(1, 10), 7.6},
		"a confirmation":                   {ConfirmationGain(0), 20},
		"a forced task after 90 minutes":   {Request(ForcedBase, 0.5, 90*time.Minute), 50.75},
		"a try job from the future":        {Request(TryBase, 0.5, -time.Hour), 5},
		"a try task that has failed twice": {TryPriority(0.8, 2), 0.45},
		"two jobs":                         {Combine(0.5, 0.8), 0.9},
		"two days of decay":                {NewDecay(0.9).Apply(100, 48*time.Hour), 81},
		"a commit from the future":         {NewDecay(0.9).Apply(100, -time.Hour), 100},
	} {
		near(t, what, c.got, c.want)
	}
}

func TestATinyPriorityStaysAboveZero(t *testing.T) {
	assert.Equal(t, "priority", Combine(0, 1e-300), 1e-300)
}

func TestPrioritiesComeFromTheJobsThatCount(t *testing.T) {
	file := plannertest.File(plannertest.Task("build"), plannertest.Task("lint"), plannertest.Task("test", "build"))
	got := Priorities(file, func(j *spec.Job) bool { return j.Name != "lint" })
	assert.Equal(t, "build, lint and test", got, []float64{0.75, 0, 0.5})
}

func TestRanksOrderAsDecayedScoresDoAtAnyTime(t *testing.T) {
	random, decay := rand.New(rand.NewPCG(1, 1)), NewDecay(0.9)
	hours := func() time.Duration { return time.Duration(random.IntN(2000)) * time.Hour }
	for range 1000 {
		a, b := 1+random.Float64()*50, 1+random.Float64()*50
		timeA, timeB, now := plannertest.Now.Add(-hours()), plannertest.Now.Add(-hours()), plannertest.Now.Add(hours())
		ratio := decay.Apply(a, now.Sub(timeA)) / decay.Apply(b, now.Sub(timeB))
		near(t, "the difference of two ranks", decay.Rank(a, timeA)-decay.Rank(b, timeB), math.Log(ratio))
	}
}

func TestRanksDifferWhereScoresUnderflow(t *testing.T) {
	decay, old := NewDecay(0.5), plannertest.Now.AddDate(-10, 0, 0)
	assert.Equal(t, "the score", decay.Apply(2, plannertest.Now.Sub(old)), 0)
	near(t, "the lead of twice the score", decay.Rank(2, old)-decay.Rank(1, old), math.Ln2)
}
