package testresult

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Case is one run of a test, as a report gives it.
type Case struct {
	Test
	Duration time.Duration
	// Message says why the test failed, or why a flaky one failed at first. It is empty for other tests.
	Message string
}

// Error is a failure outside any test, such as a package that does not build or a suite that could not be set up.
type Error struct {
	// Name says what has failed.
	Name    string
	Message string
}

// Report is the content of one or more report files.
type Report struct {
	// Cases are in the order of the files. Two of them can have the same name.
	Cases  []Case
	Errors []Error
	// Incomplete is set if the report shows that the run stopped early, so that some tests may never have started.
	Incomplete bool
}

// Add appends the content of another report.
func (r *Report) Add(other Report) {
	r.Cases = append(r.Cases, other.Cases...)
	r.Errors = append(r.Errors, other.Errors...)
	r.Incomplete = r.Incomplete || other.Incomplete
}

// Counts holds the numbers of cases. Flaky cases are among the passed ones too.
type Counts struct{ Passed, Failed, Skipped, Flaky int }

// Count counts the report's cases.
func (r *Report) Count() (counts Counts) {
	for i := range r.Cases {
		switch status := r.Cases[i].Status; {
		case status.IsFailure():
			counts.Failed++
		case status == Flaky:
			counts.Flaky++
			counts.Passed++
		case status == Passed:
			counts.Passed++
		default:
			counts.Skipped++
		}
	}
	return counts
}

// Merged returns one case for each name, in order of name. Cases with the same name get the sum of their
// durations, and the worst of their statuses, so that a failure of either is not hidden.
//
// Some runners that repeat a failed test list each try as a case of its own, which looks just like two tests with
// one name. Only the exit code tells them apart. So if the command succeeded, a failure that is followed by a pass
// makes a flaky test.
func (r *Report) Merged(commandSucceeded bool) []Case {
	// Sorting indexes is several times quicker than a stable sort of the cases themselves.
	order := make([]int, len(r.Cases))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(strings.Compare(string(r.Cases[a].Name), string(r.Cases[b].Name)), a-b)
	})
	merged := slices.Grow([]Case(nil), len(r.Cases))
	for _, i := range order {
		next := r.Cases[i]
		if len(merged) == 0 || merged[len(merged)-1].Name != next.Name {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		last.Duration += next.Duration
		switch {
		case commandSucceeded && last.Status.IsFailure() && next.Status.IsPass():
			last.Status = Flaky
		case next.Status > last.Status:
			last.Status, last.Message = next.Status, next.Message
		}
	}
	return merged
}
