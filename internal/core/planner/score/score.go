package planner

import (
	"math"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
)

const (
	// failureBonus is added to the gain of splitting or retrying a task that did not succeed.
	failureBonus = 0.75
	// searchBonus is the gain of the next run that a suspect range needs.
	searchBonus  = 30
	tryBase      = 10
	periodicBase = 10
	forcedBase   = 100
	// tryRetryFactor lowers a try task's score with each attempt.
	tryRetryFactor = 0.75
)

// testedness is the worth of one result that stands for n commits.
func testedness(n int) float64 {
	if n == 0 {
		return 0
	}
	return 1 + float64(n-1)/float64(n)
}

// coverGain is the worth of a first result for n commits.
func coverGain(n int) float64 { return float64(n) + testedness(n) }

// splitGain is the worth of taking n of a blamelist's m commits.
func splitGain(n, m int) float64 { return testedness(n) + testedness(m-n) - testedness(m) }

// searchGain is the worth of a run for a suspect range. It shrinks with the runs
// already under way there, and prefers the search that is nearest to its end,
// since one culprit shortens the other searches.
func searchGain(underWay, commits int) float64 {
	return searchBonus/float64((1+underWay)*(1+underWay)) + 1/float64(commits)
}

// priorities combines, for each task, the priorities of the jobs that count and need it.
func priorities(file *spec.File, counts func(*spec.Job) bool) []float64 {
	all := make([]float64, len(file.Tasks))
	for i, t := range file.Tasks {
		for _, j := range t.Jobs {
			if counts(j) {
				all[i] = combine(all[i], j.Priority)
			}
		}
	}
	return all
}

// combine is 1-(1-a)(1-b), in a form that keeps a tiny priority above zero.
func combine(a, b float64) float64 { return a + b - float64(a*b) }

// youth is the logarithm of how much less a commit of time t has decayed than
// one from 1970. Ranks are log(score)+youth: they keep their order as time
// passes, and cannot underflow however old a commit is.
func (p *Planner) youth(t time.Time) float64 {
	const secondsPerDay = 24 * 60 * 60
	return -math.Log(p.settings.Decay) * float64(t.Unix()) / secondsPerDay
}

// scoreOf returns a candidate's score at the time of the round.
func (p *Planner) scoreOf(c *candidate) float64 {
	if c.class != regularClass {
		return c.score
	}
	age := max(0, p.now.Sub(c.time))
	return c.score * math.Pow(p.settings.Decay, age.Hours()/24)
}
