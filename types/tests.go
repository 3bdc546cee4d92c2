package types

// TestName identifies a test among the tests of one task. It is the test's name in its report. If the report
// puts the test in a group, such as a package, a file or a class, the group and "::" come first.
type TestName string

// ReportsFolder is the folder of an attempt's outputs in which an executor returns the files that match
// [TaskRequest.Reports]. Each file keeps its path below it.
const ReportsFolder = ".scheduler-reports"

// SelectedTest is one of the tests that a partial run is asked to run.
type SelectedTest struct {
	Name TestName `json:"name"`
	// Selector is the word that makes the test runner run this test.
	Selector string `json:"selector"`
}

// TestSummary sums up the test reports of one attempt.
type TestSummary struct {
	// Passed, Failed and Skipped count the cases in the reports.
	Passed  int `json:"passed,omitempty"`
	Failed  int `json:"failed,omitempty"`
	Skipped int `json:"skipped,omitempty"`
	// Flaky counts the passed cases that failed first, and that the test runner itself repeated.
	Flaky int `json:"flaky,omitempty"`
	// Results identifies the stored list of the tests and their statuses. It is empty if no report could be read.
	Results Fingerprint `json:"results,omitempty"`
	// FirstFailures names the first few tests that failed.
	FirstFailures []TestName `json:"first_failures,omitempty"`
	// Errors names the first few things that failed outside any test, such as a package that does not build.
	Errors []string `json:"errors,omitempty"`
	// Incomplete is set if some tests may not have run or may be missing from the list, as after a crash, a
	// time-out, or a report that cannot be read.
	Incomplete bool `json:"incomplete,omitempty"`
	// FewerTests is set if the only reason for Incomplete is that the reports have far fewer tests than earlier ones.
	FewerTests bool `json:"fewer_tests,omitempty"`
	// Warnings are for people. They say, for example, which report could not be read, and why.
	Warnings []string `json:"warnings,omitempty"`

	// Muted names the failed tests that were muted. If no other test failed, the attempt is a success.
	Muted []TestName `json:"muted,omitempty"`
	// MutedLater is set if the attempt had ended as a failure, and a later mute has made it a success.
	MutedLater bool `json:"muted_later,omitempty"`
	// Completes is set for a partial run whose success counts as a pass of the whole task. It is the
	// attempt that ran all the other tests.
	Completes TaskID `json:"completes,omitempty"`
}
