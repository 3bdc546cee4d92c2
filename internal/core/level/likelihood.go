package level

import "math"

// likelihoods returns the logarithms of the likelihood for a small and for a large step, times the grouping's prior.
// Every ratio between two sizes of the noise is equally likely beforehand.
func (d *dataset) likelihoods(g *grouping, e estimate) (logSmall, logLarge float64) {
	// The logarithm of the noise is known to about this width.
	width := 1 / math.Sqrt(float64(max(1, e.spare)))
	logFixed := math.Log(g.prior * width)
	for _, runs := range g.runs {
		logFixed -= math.Log(float64(len(runs))) / 2
	}
	logSmall, logLarge = math.Inf(-1), math.Inf(-1)
	lowest := max(leastNoise*d.minStep, e.noise*math.Exp(-2*width))
	for k := range 7 {
		noise := lowest * math.Exp(float64(k)*width)
		var misfit logProduct
		for _, r := range d.residuals {
			misfit.times(1 + r*r/(freedom*noise*noise))
		}
		log := logFixed + float64(e.spare)*math.Log(peak/noise) - (freedom+1)/2.0*misfit.log() + d.logMoves(g, noise)
		small, large := 1.0, 1.0
		if e.information > 0 {
			log -= math.Log(e.information) / 2
			small, large = stepDensities(e.step, noise/math.Sqrt(e.information), d.minStep)
		}
		logSmall, logLarge = logSum(logSmall, log+math.Log(small)), logSum(logLarge, log+math.Log(large))
	}
	return logSmall, logLarge
}

// logMoves returns the logarithm of how likely the moves of the level from each block to the next are. A machine moves as
// Cauchy's distribution says, which allows for sudden jumps. A number that creeps moves as the normal distribution
// says, because a jump along the commits is the very step that is looked for.
func (d *dataset) logMoves(g *grouping, noise float64) float64 {
	var cauchy logProduct
	var moves, squares float64
	scale := moveScale * noise
	for group, previous := range g.previous {
		if previous >= 0 {
			z := (d.levels[group] - d.levels[previous]) / scale
			cauchy.times(1 + z*z)
			moves, squares = moves+1, squares+z*z
		}
	}
	if g.wanders {
		return -cauchy.log() - moves*math.Log(math.Pi*scale)
	}
	return -squares/2 - moves*math.Log(math.Sqrt(2*math.Pi)*scale)
}

// stepDensities returns how likely an estimate with some error is, for a step that does not matter and for one that
// does. Small steps are spread evenly. Large ones are spread over ranges that double, each less likely than the last.
func stepDensities(step, stepError, minStep float64) (small, large float64) {
	const (
		// decline is the probability of each range, as a share of the one before.
		decline = 0.7
		// largest is beyond the logarithm of any ratio of two floats.
		largest = 2000
		tiny    = 1e-300
	)
	// beyond is the probability of an error above x. It is the logistic distribution, whose tails suit the noise's.
	beyond := func(x float64) float64 { return 1 / (1 + math.Exp(x/(0.7*stepError))) }
	step = math.Abs(step)
	// within is the probability that the step's size is in a range, if it was known only from the estimate.
	within := func(low, high float64) float64 {
		opposite := beyond(step+low) - beyond(step+high)
		if step < low {
			return opposite + beyond(low-step) - beyond(high-step)
		}
		return opposite + beyond(step-high) - beyond(step-low)
	}
	share := 1 - decline
	for low := minStep; low < largest && (low == minStep || low < step+10*stepError); low *= 2 {
		large += share * within(low, 2*low) / (2 * low)
		share *= decline
	}
	return tiny + within(0, smallStep*minStep)/(2*smallStep*minStep), tiny + large
}

// logProduct multiplies factors of at least 1. It takes few logarithms, since those are most of the cost of a fit.
type logProduct struct{ logged, excess float64 }

func (p *logProduct) times(factor float64) {
	p.excess = (1+p.excess)*factor - 1
	if p.excess > 1e100 {
		p.logged, p.excess = p.log(), 0
	}
}

func (p *logProduct) log() float64 { return p.logged + math.Log1p(p.excess) }

// logSum returns the logarithm of the sum of two numbers, given their logarithms. At most one of those is infinite.
func logSum(a, b float64) float64 { return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b))) }
