package changepoint

import "slices"

// The priors put most of their weight on rates of never and always, because most tests are not flaky. That makes a clean
// break cheap to find. The rest is spread widely enough that no real rate is a surprise, which keeps the confidence honest.
// The shares were chosen with the trials of docs/search.md.

var (
	// AnyChange is the prior for a question about which nothing is known, not even the direction of the change.
	AnyChange = newRates(
		mix(0.35, only(never), 0.35, only(always), 0.3, flaky),
		rises(0.12, only(never), only(always)), falls(0.12, only(never), only(always)),
		rises(0.14, only(never), sometimes), falls(0.14, only(never), sometimes),
		rises(0.1, seldom, only(always)), falls(0.1, seldom, only(always)),
		rises(0.14, seldom, flaky), falls(0.14, seldom, flaky),
	)
	// Break is the prior for a failure in a task or a test that is expected to pass. Most often it always fails from then on.
	Break = newRates(usual, rises(0.75, usual, only(always)), rises(0.25, usual, flaky))
	// Fix is the prior for a pass in a task or a test that was failing.
	Fix = newRates(only(always), falls(1, usual, only(always)))
	// Flakiness is the prior for a task or a test that has come to fail now and then.
	Flakiness = newRates(usual, rises(1, usual, flaky))
)

var (
	// flaky spreads its weight evenly over the rates from 5% to 95%. A rarer failure takes too many runs to trace.
	flaky = spread(0.05, func(float64) float64 { return 1 })
	// sometimes and seldom are like flaky, but favour low rates more and more, since nobody keeps a test that mostly fails.
	sometimes = spread(0.05, func(rate float64) float64 { return 1 / (rate + 1) })
	seldom    = spread(0.05, func(rate float64) float64 { return 1 / (rate + 0.15) })
	// usual is the rate of something that is expected to pass. If it is flaky, its rate is more often low than high.
	usual = mix(0.8, only(never), 0.2, spread(0.004, func(rate float64) float64 { return (1 - rate) / (rate + 0.01) }), 0, perRate{})
)

// only puts all weight on one rate of the grid.
func only(index int) (p perRate) {
	p[index] = 1
	return p
}

// spread divides all weight among the rates from a low one up to 95%, in proportion to a density.
func spread(low float64, density func(rate float64) float64) (p perRate) {
	const high = 0.95
	var sum float64
	for i := never + 1; i < always; i++ {
		if grid[i] >= low && grid[i] <= high {
			// Each rate of the grid gets the weight of the rates that are nearer to it than to its neighbours.
			p[i] = density(grid[i]) * (grid[i+1] - grid[i-1])
			sum += p[i]
		}
	}
	for i := range p {
		p[i] /= sum
	}
	return p
}

// mix returns a weighted sum of three distributions.
func mix(shareA float64, a perRate, shareB float64, b perRate, shareC float64, c perRate) (p perRate) {
	for i := range p {
		p[i] = shareA*a[i] + shareB*b[i] + shareC*c[i]
	}
	return p
}

// matters reports whether a rise is large enough to count as a change. Without such a limit, no number of runs
// could show that nothing changed. The odds of a failure must grow at least fourfold.
func matters(low, high float64) bool {
	const leastOddsRatio, leastDifference = 4, 0.04
	return high*(1-low) >= leastOddsRatio*low*(1-high) && high-low >= leastDifference
}

// rises returns the steps from a low rate to a high one, which together have some share of the probability.
func rises(share float64, low, high perRate) (steps []step) {
	var sum float64
	for from := range low {
		for to := range high {
			if probability := low[from] * high[to]; probability > 0 && matters(grid[from], grid[to]) {
				steps = append(steps, step{uint8(from), uint8(to), probability})
				sum += probability
			}
		}
	}
	for i := range steps {
		steps[i].probability *= share / sum
	}
	return steps
}

// falls is like rises, for the steps from the high rate to the low one.
func falls(share float64, low, high perRate) []step {
	steps := rises(share, low, high)
	for i, s := range steps {
		steps[i].from, steps[i].to = s.to, s.from
	}
	return steps
}

func newRates(steady perRate, steps ...[]step) *Rates {
	return &Rates{steady: steady, steps: slices.Concat(steps...)}
}

// UnchangedShare is the prior probability that nothing changed, for a question that goes with AnyChange.
const UnchangedShare = 0.08
