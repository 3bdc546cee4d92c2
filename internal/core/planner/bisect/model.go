package bisect

// Model turns the results of runs into a belief about where the change is. It must keep nothing between calls.
type Model interface {
	// Weigh is given evidence in which some commit has a prior.
	Weigh(*Evidence) Belief
}

// Belief is what a Model makes of some evidence. Commits are given by their positions. An answer is one commit, or
// several that no run can tell apart, in rising order. An empty answer means that nothing changed.
type Belief interface {
	// Weights returns the probability that the change is at each commit, and that nothing changed.
	Weights() (commits []float64, unchanged float64)
	// Choose returns the allowed commit whose next run tells the most for its cost, or -1 if none can run.
	Choose(allowed func(position int) bool) int
	// Describe says how the task behaves on either side of an answer.
	Describe(answer []int) Change
	// RunsLeft estimates the runs that raise an answer's weight to the wanted one. It returns 0 if it cannot tell.
	RunsLeft(answer []int, weight, wanted float64) int
	// IsOdd reports whether all of a commit's results are unlike those of the two ends. All three must have some.
	IsOdd(position, oldest, newest int) bool
	// CheckOutage asks whether the latest results depend on their time rather than on their commits.
	CheckOutage() Check
	// Confirm asks whether an answer that has the weight may be given.
	Confirm(answer []int) Check
}

// Check is the outcome of a test that the weights alone cannot make.
type Check struct {
	// RunAt lists the commits that need another whole run before the check can pass.
	RunAt []int
	// Outage is set if the check has failed, because the behaviour has changed for a cause that is not a commit.
	Outage bool
}

// Passed reports whether the check has no objection.
func (c Check) Passed() bool { return len(c.RunAt) == 0 && !c.Outage }

// Change describes the behaviour on either side of an answer. If nothing changed, the two sides are the same.
type Change struct {
	Before, After Side
	// Rose is set if the value is higher after the change.
	Rose bool
}

// Side sums up the results on one side of a change.
type Side struct {
	// Value is the failure rate, or the median of the number.
	Value          float64
	Runs, Failures int
}
