package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Took says how long an attempt ran, or has been running. It is empty for an attempt that has not started.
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

// Quota says why a pool is backing off and for how long, in the words that the planner's explanations use.
func Quota(q *pb.QuotaBackoff) string {
	ceilings := types.Resources{MilliCPU: q.MilliCpuCeiling, MemoryBytes: q.MemoryBytesCeiling}
	return planner.DescribeQuotaWait(q.Refusal, time.Until(q.NextTry.AsTime()), ceilings, q.BlocksAll)
}

// Requirements lists the dimensions and resources that a demand needs of a machine, apart from its pool.
func Requirements(d *pb.Demand) string {
	needs := slices.DeleteFunc(slices.Clone(d.Dimensions), func(d string) bool { return strings.HasPrefix(d, "pool:") })
	if resources := planner.DescribeResources(types.Resources{MilliCPU: d.MilliCpu, MemoryBytes: d.MemoryBytes}); resources != "" {
		needs = append(needs, resources)
	}
	return cmp.Or(strings.Join(needs, ", "), "any machine")
}

// Break is a group of failures that have the same culprit.
type Break struct {
	// Culprit is nil for the failures whose search has no answer yet.
	Culprit  *pb.Culprit
	Failures []*pb.Failure
}

// Breaks groups failures by their culprits, because one commit often breaks many tasks. The groups with known commits
// come first, then one group for the failures that are older than the window, and then one for the failures with no
// culprit.
func Breaks(failures []*pb.Failure) (breaks []Break) {
	// The first byte of a group's key is its rank in that order.
	key := func(c *pb.Culprit) string {
		switch {
		case c == nil:
			return "2"
		case c.Kind == string(planner.CulpritBeforeWindow):
			return "1"
		}
		return fmt.Sprint("0", c.Commits)
	}
	var parts []*pb.Failure
	for _, f := range failures {
		parts = append(parts, splitByCulprit(f)...)
	}
	for _, f := range parts {
		i := slices.IndexFunc(breaks, func(b Break) bool { return key(b.Culprit) == key(f.Culprit) })
		if i < 0 {
			i = len(breaks)
			breaks = append(breaks, Break{Culprit: f.Culprit})
		}
		breaks[i].Failures = append(breaks[i].Failures, f)
	}
	slices.SortStableFunc(breaks, func(a, b Break) int { return cmp.Compare(key(a.Culprit)[0], key(b.Culprit)[0]) })
	return breaks
}

// splitByCulprit returns a failure for each of a failure's culprits, with the tests that this one has broken. The tests
// that have no culprit yet make one more.
func splitByCulprit(f *pb.Failure) (parts []*pb.Failure) {
	if len(f.Tests) == 0 {
		return []*pb.Failure{f}
	}
	left := f.Tests
	part := func(c *pb.Culprit, tests []string) *pb.Failure {
		return &pb.Failure{Task: f.Task, TaskId: f.TaskId, Commit: f.Commit, Culprit: c, Tests: tests}
	}
	for _, c := range f.Culprits {
		isOwn := func(test string) bool { return slices.Contains(c.Tests, test) }
		parts = append(parts, part(c, slices.DeleteFunc(slices.Clone(f.Tests), func(test string) bool { return !isOwn(test) })))
		left = slices.DeleteFunc(slices.Clone(left), isOwn)
	}
	if len(left) > 0 {
		parts = append(parts, part(nil, left))
		parts[len(parts)-1].Suspects = f.Suspects
	}
	return parts
}

// Tests names some tests briefly, as in "TestA, TestB and 5 more tests".
func Tests(names []string) string {
	typed := make([]types.TestName, len(names))
	for i, name := range names {
		typed[i] = types.TestName(name)
	}
	return testresult.Describe(typed)
}

// ShortTestName returns a test's name without its groups.
func ShortTestName(name string) string { return testresult.ShortName(types.TestName(name)) }

// SuiteOf returns a task's name without its shard.
func SuiteOf(task string) string { return string(spec.SuiteOf(types.TaskName(task))) }

// Failing names what fails: a task, or some of its tests.
func Failing(f *pb.Failure) string {
	if len(f.Tests) == 0 {
		return f.Task
	}
	return Tests(f.Tests) + " in " + f.Task
}

// Gist returns the line of a test's message that most likely says what went wrong: pytest's first line of explanation,
// or else the first line that is not blank.
func Gist(message string) string {
	if _, explanation, found := strings.Cut("\n"+message, "\nE "); found {
		message = explanation
	}
	line, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return line
}

// HeadVerdict says how many of a head's jobs pass, and which results stand from earlier commits.
func HeadVerdict(h *pb.Head) string { return countVerdict(h) + standing(h) }

func countVerdict(h *pb.Head) string {
	jobs := Count(int(h.Jobs), "job")
	switch {
	case h.Error != "":
		return "It cannot be tested."
	case len(h.FailingJobs) > 0:
		return fmt.Sprintf("Not passing: %d of %s.", len(h.FailingJobs), jobs)
	case h.PassedJobs == h.Jobs && len(h.AllowedFailures) > 0:
		return "Every job passes at the head, with " + Count(len(h.AllowedFailures), "allowed failure") + "."
	case h.PassedJobs == h.Jobs:
		return "Every job passes at the head."
	}
	return fmt.Sprintf("Passed at the head so far: %d of %s.", h.PassedJobs, jobs)
}

// UnfinishedJobs returns the failing jobs of a head that its failed tasks do not explain. If the head has no failed
// task, it returns every failing job. Otherwise it returns the jobs that ended in a mishap and are not named after a
// failed task.
func UnfinishedJobs(h *pb.Head) []*pb.Job {
	return slices.DeleteFunc(slices.Clone(h.FailingJobs), func(job *pb.Job) bool {
		hasFailedTask := slices.ContainsFunc(h.Failures, func(f *pb.Failure) bool { return f.Task == job.Name })
		// A job may have failed just before the head gave its task allow_failure.
		if job.Status == string(types.JobFailure) && len(h.AllowedFailures) > 0 {
			return true
		}
		return len(h.Failures) > 0 && (job.Status != string(types.JobMishap) || hasFailedTask)
	})
}
