package changepoint

import "math"

// grid holds the failure rates that the model considers. The first and the last mean "never" and "always". They
// are not exactly 0 and 1, so that one freak result costs a hypothesis much, but not everything. The steps are
// small enough that a rate between two of them is explained well by either.
var grid = [...]float64{0.0005, 0.004, 0.012, 0.025, 0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.39, 0.5, 0.61, 0.7, 0.77, 0.83, 0.88, 0.92, 0.95, 0.975, 0.9995}

const (
	never  = 0
	always = len(grid) - 1
)

// perRate has a number for each rate of the grid.
type perRate [len(grid)]float64

// logFail and logPass hold the logarithms of each rate, and of one minus it.
var logFail, logPass = func() (fail, pass perRate) {
	for i, rate := range grid {
		fail[i], pass[i] = math.Log(rate), math.Log1p(-rate)
	}
	return fail, pass
}()

// likelihoods returns how likely some results are at each rate, divided by the highest, and the logarithm of that one.
func likelihoods(c Counts) (relative perRate, logHighest float64) {
	// A rate that is this much less likely than the best counts as just that unlikely. This spares most of the calls of
	// Exp for a long history, and keeps every product above zero.
	const logFloor, floor = -230, 1e-100
	logHighest = math.Inf(-1)
	for i := range relative {
		relative[i] = float64(c.Failures)*logFail[i] + float64(c.Passes)*logPass[i]
		logHighest = max(logHighest, relative[i])
	}
	for i, log := range relative {
		relative[i] = floor
		if log-logHighest > logFloor {
			relative[i] = math.Exp(log - logHighest)
		}
	}
	return relative, logHighest
}

// Rates is a prior on the failure rates. priors.go has the ones that are used.
type Rates struct {
	// steady holds the probability of each rate if nothing changed.
	steady perRate
	// steps holds the pairs of rates that a change can have.
	steps []step
}

// step is a change from one rate of the grid to another.
type step struct {
	from, to    uint8
	probability float64
}

// weighSteady returns the logarithm of how likely some results are if nothing changed, and the expected rate in that case.
func (r *Rates) weighSteady(c Counts) (logLikelihood, rate float64) {
	relative, logHighest := likelihoods(c)
	var sum float64
	for i, probability := range r.steady {
		sum += probability * relative[i]
		rate += probability * relative[i] * grid[i]
	}
	return logHighest + math.Log(sum), rate / sum
}

// weighChange weighs a change that has some results on either side.
func (r *Rates) weighChange(before, after Counts) split {
	from, logFrom := likelihoods(before)
	to, logTo := likelihoods(after)
	var sum, rateBefore, rateAfter float64
	for _, s := range r.steps {
		weight := s.probability * from[s.from] * to[s.to]
		sum += weight
		rateBefore += weight * grid[s.from]
		rateAfter += weight * grid[s.to]
	}
	return split{after: after, logLikelihood: logFrom + logTo + math.Log(sum), rateBefore: rateBefore / sum, rateAfter: rateAfter / sum}
}

// ChanceOfFailures returns the probability that some more runs all fail, for a subject whose rate has not changed
// and that has had some results so far.
func (r *Rates) ChanceOfFailures(soFar Counts, runs int32) float64 {
	without, _ := r.weighSteady(soFar)
	with, _ := r.weighSteady(soFar.Plus(Counts{Failures: runs}))
	return math.Exp(with - without)
}
