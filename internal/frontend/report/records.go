package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// These put the API's records into words, for the pages and the command line alike.

// Ago says how long ago a time was, or how far off it is.
func Ago(t time.Time) string {
	switch ahead := time.Until(t); {
	case ahead > 0:
		// What was set to two hours a moment ago is not one hour off.
		return humanize.Time(t.Add(ahead / 50))
	case ahead > -time.Minute:
		return "just now"
	}
	return humanize.Time(t)
}

// Number writes a score, or a term of one, to three decimals at most.
func Number(value float64) string {
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

// Took says how long a task ran, or has so far.
func Took(t *pb.Task) string {
	switch {
	case t.ReusedFrom != "":
		return "reused"
	case t.Started == nil:
		return ""
	case t.Finished == nil:
		return Elapsed(time.Since(t.Started.AsTime()))
	}
	return Elapsed(t.Finished.AsTime().Sub(t.Started.AsTime()))
}

// Span writes a time that may be far below a second.
func Span(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return Elapsed(d)
}

// Quota says how a pool waits for its quota.
func Quota(q *pb.QuotaBackoff) string {
	ceilings := types.Resources{MilliCPU: q.MilliCpuCeiling, MemoryBytes: q.MemoryBytesCeiling}
	return planner.DescribeBlock(q.Refusal, time.Until(q.NextTry.AsTime()), ceilings, q.BlocksAll)
}

// Asks says what a demand wants of a machine, beyond its pool.
func Asks(d *pb.Demand) string {
	wants := slices.DeleteFunc(slices.Clone(d.Dimensions), func(d string) bool { return strings.HasPrefix(d, "pool:") })
	if resources := planner.DescribeResources(types.Resources{MilliCPU: d.MilliCpu, MemoryBytes: d.MemoryBytes}); resources != "" {
		wants = append(wants, resources)
	}
	return cmp.Or(strings.Join(wants, ", "), "any machine")
}

// Break is the failures that have one cause, or that have none yet.
type Break struct {
	// Culprit is nil while the search goes on.
	Culprit  *pb.Culprit
	Failures []*pb.Failure
}

// Breaks groups failures by their culprits, since one commit often breaks many tasks. Those without an answer come last.
func Breaks(failures []*pb.Failure) (all []Break) {
	key := func(c *pb.Culprit) string {
		if c.GetKind() == string(planner.CulpritBeforeWindow) {
			return "1"
		} else if c == nil {
			return "2"
		}
		return fmt.Sprint("0", c.Commits)
	}
	for _, f := range failures {
		i := slices.IndexFunc(all, func(b Break) bool { return key(b.Culprit) == key(f.Culprit) })
		if i < 0 {
			i, all = len(all), append(all, Break{Culprit: f.Culprit})
		}
		all[i].Failures = append(all[i].Failures, f)
	}
	slices.SortStableFunc(all, func(a, b Break) int { return cmp.Compare(key(a.Culprit)[0], key(b.Culprit)[0]) })
	return all
}

// HeadVerdict says in a sentence how a head stands.
func HeadVerdict(h *pb.Head) string {
	switch jobs := Count(int(h.Jobs), "job"); {
	case h.Error != "":
		return "It cannot be tested."
	case len(h.FailingJobs) > 0:
		return fmt.Sprintf("Not passing: %d of %s.", len(h.FailingJobs), jobs)
	case h.PassedJobs == h.Jobs:
		return "Every job passes at the head."
	default:
		return fmt.Sprintf("Passed at the head so far: %d of %s.", h.PassedJobs, jobs)
	}
}

// UnfinishedJobs returns the head's failing jobs that its failures do not account for.
func UnfinishedJobs(h *pb.Head) []*pb.Job {
	return slices.DeleteFunc(slices.Clone(h.FailingJobs), func(job *pb.Job) bool {
		return len(h.Failures) > 0 && (job.Status != string(types.JobMishap) || slices.ContainsFunc(h.Failures, func(f *pb.Failure) bool { return f.Task == job.Name }))
	})
}
