// Package score holds the formulas for the value of a run. It has no state.
// docs/scheduling.md gives the same formulas as a table.
//
// The score of a run at a commit is a gain, times the task's priority, times a decay
// for the commit's age. The gain measures how much the result would tell us. Runs for
// the culprit search and for requested jobs do not decay.
//
// No formula returns a negative number, and a run that is worth anything has a
// score above zero, however small its priority is. The ranking relies on this,
// because it compares the logarithms of scores.
package score

import (
	"math"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
)

// FailureBonus is added to the gain of splitting the blamelist of an attempt
// that did not succeed, or of retrying that attempt.
const FailureBonus = 0.75

// The score of a requested task starts at the base for its kind of job, and
// grows by one for each hour that the job has waited.
const (
	TryBase      = 10
	PeriodicBase = 10
	ForcedBase   = 100
	// QueueBase is for a merge queue, whose wait is that of its oldest change.
	QueueBase = 11
)

// QueueSpareGain is the gain of a run that a merge queue can do without. It is just below that of a commit's first
// result, and above that of splitting a passed blamelist.
const QueueSpareGain = 1.99

const (
	// searchBonus is the gain of the next run that a culprit search needs.
	searchBonus = 30
	// confirmationBonus is the same once the search has one commit left.
	confirmationBonus = 20
	// tryRetryFactor lowers the priority of a try job's task with each of its failures.
	tryRetryFactor = 0.75
)

// testedness is the worth of one result that covers n commits. It is 1 for one commit
// and never reaches 2, so two results are always worth more than one.
func testedness(n int) float64 {
	if n == 0 {
		return 0
	}
	return 1 + float64(n-1)/float64(n)
}

// CoverGain is the gain of a first result for n commits. It grows with n, so a
// task that has not run for many commits overtakes one that ran lately.
func CoverGain(n int) float64 { return float64(n) + testedness(n) }

// SplitGain is the gain of taking n commits from a blamelist of m. It is
// highest in the middle, so backfill halves the lists.
func SplitGain(n, m int) float64 { return testedness(n) + testedness(m-n) - testedness(m) }

// IdleGain is the gain of a run that should get only a machine with nothing else to do. It is below that of any backfill.
const IdleGain = 1e-6

// SearchGain is the gain of a run for a culprit search that has the given numbers of runs
// under way and of commits left to suspect. It falls quickly with the runs under way, so
// that one search does not take every machine. Among equal searches it prefers the one
// that is nearest to its end, because the culprit that it finds shortens the others.
func SearchGain(underWay, commits int) float64 {
	return searchBonus/float64((1+underWay)*(1+underWay)) + 1/float64(commits)
}

// ConfirmationGain is the gain of a run that makes sure of a search's last suspect. It is below SearchGain, so that
// under overload one search's confirmations do not hold up the searches that have no suspect to show yet.
func ConfirmationGain(underWay int) float64 {
	return confirmationBonus / float64((1+underWay)*(1+underWay))
}

// Request is the score of a task whose forced, try or periodic job has waited for some time.
func Request(base, priority float64, waited time.Duration) float64 {
	return (base + HoursWaited(waited)) * priority
}

// HoursWaited is the amount that waiting adds to the base of a requested task.
func HoursWaited(waited time.Duration) float64 { return max(0, waited.Hours()) }

// TryPriority is the priority of a try job's task that has already failed some times.
func TryPriority(priority float64, failures int) float64 {
	return priority * math.Pow(tryRetryFactor, float64(failures))
}

// Combine is the priority of a task that two jobs need. It equals 1-(1-a)(1-b), in a
// form that does not round a tiny priority down to zero. The conversion prevents the
// compiler from fusing the multiplication with the subtraction, which would round
// differently on some processors.
func Combine(a, b float64) float64 { return a + b - float64(a*b) }

// Priorities returns the priority of each task, in the order of file.Tasks. It
// combines the priorities of the jobs that need the task and that count. A task
// that no such job needs has priority zero.
func Priorities(file *spec.File, counts func(*spec.Job) bool) []float64 {
	all := make([]float64, len(file.Tasks))
	for i, t := range file.Tasks {
		for _, j := range t.Jobs {
			if counts(j) {
				all[i] = Combine(all[i], j.Priority)
			}
		}
	}
	return all
}

// Decay lowers the score of a run as its commit ages.
type Decay struct {
	// perDay is the share of a score that is left after 24 hours.
	perDay float64
	// rate is -log(perDay).
	rate float64
}

// NewDecay returns the decay that leaves a share of a score after 24 hours. The
// share is in (0, 1], and 1 turns decay off.
func NewDecay(perDay float64) Decay { return Decay{perDay: perDay, rate: -math.Log(perDay)} }

// Apply returns a score after its decay for an age. A commit from the future counts as new.
func (d Decay) Apply(score float64, age time.Duration) float64 {
	return score * math.Pow(d.perDay, max(0, age).Hours()/24)
}

// Rank returns a number that orders runs as their decayed scores do, whatever
// the present time is.
//
// The decayed score of a run is score * perDay^(now - commitTime), with times
// in days. Its logarithm is
//
//	log(score) + rate*commitTime - rate*now
//
// The last term is the same for all runs, so it has no effect on their order,
// and Rank leaves it out. This has two benefits. A rank stays valid as time
// passes, so waiting candidates never have to be sorted again. And it cannot
// underflow: the decayed scores of very old commits all round to zero, while
// their ranks still differ.
//
// A score that does not decay is compared with these by ranking it as if its
// commit had been made just now.
func (d Decay) Rank(score float64, commitTime time.Time) float64 {
	return math.Log(score) + d.logRecency(commitTime)
}

// logRecency is the logarithm of how much less a commit of time t has decayed than one from 1970.
func (d Decay) logRecency(t time.Time) float64 {
	const secondsPerDay = 24 * 60 * 60
	return d.rate * float64(t.Unix()) / secondsPerDay
}
