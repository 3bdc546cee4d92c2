package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/testreport"
)

// maxListedFailures is how many failed tests "validate --report" names.
const maxListedFailures = 20

// reportCounts is the output of "validate --report --json".
type reportCounts struct {
	Format     testreport.Format `json:"format"`
	Tests      int               `json:"tests"`
	Passed     int               `json:"passed"`
	Failed     int               `json:"failed"`
	Skipped    int               `json:"skipped"`
	Flaky      int               `json:"flaky"`
	Incomplete bool              `json:"incomplete"`
	// OtherFailures is not called "errors", because that key lists the problems of a file that is not valid.
	OtherFailures []otherFailure `json:"other_failures"`
}

// otherFailure is a failure outside any test.
type otherFailure struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// validateReport reads a test report, and prints what it holds.
func validateReport(path string, asJSON bool) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("read the report: %w", err)
	}
	defer file.Close()
	report, reportFormat, err := testreport.Read(file, testreport.Options{})
	if problem, ok := errors.AsType[*testreport.ContentError](err); ok {
		return document.Problems{{File: path, Line: max(1, problem.Line), Cause: problem.Cause}}
	}
	if err != nil {
		return fmt.Errorf("read the report: %w", err)
	}
	counts := countReport(report, reportFormat)
	if asJSON {
		return printJSON(os.Stdout, counts)
	}
	_, err = fmt.Print(describeReport(path, counts, report.Cases))
	return err
}

func countReport(report testresult.Report, reportFormat testreport.Format) reportCounts {
	cases := report.Count()
	// JUnit XML presents a failure outside any test as a test with an error, and its runners count it as one.
	if reportFormat == testreport.JUnit {
		cases.Failed += len(report.Errors)
	}
	counts := reportCounts{
		Format:        reportFormat,
		Tests:         cases.Passed + cases.Failed + cases.Skipped,
		Passed:        cases.Passed,
		Failed:        cases.Failed,
		Skipped:       cases.Skipped,
		Flaky:         cases.Flaky,
		Incomplete:    report.Incomplete,
		OtherFailures: []otherFailure{},
	}
	for _, failure := range report.Errors {
		counts.OtherFailures = append(counts.OtherFailures, otherFailure(failure))
	}
	return counts
}

func describeReport(path string, counts reportCounts, cases []testresult.Case) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s is a valid %s report: %s, %d passed", path, counts.Format, format.Count(counts.Tests, "test"), counts.Passed)
	if counts.Flaky > 0 {
		fmt.Fprintf(&text, " (%d flaky)", counts.Flaky)
	}
	fmt.Fprintf(&text, ", %d failed, %d skipped\n", counts.Failed, counts.Skipped)
	failed := 0
	for _, test := range cases {
		if !test.Status.IsFailure() {
			continue
		}
		failed++
		if failed <= maxListedFailures {
			fmt.Fprintf(&text, "failed: %s\n", test.Name)
		}
	}
	if failed > maxListedFailures {
		fmt.Fprintf(&text, "failed: %d more\n", failed-maxListedFailures)
	}
	for _, failure := range counts.OtherFailures {
		fmt.Fprintf(&text, "failed outside any test: %s\n", failure.Name)
		for line := range strings.Lines(failure.Message) {
			fmt.Fprintf(&text, "    %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	if counts.Incomplete {
		text.WriteString("The run is incomplete, so some tests may never have started.\n")
	}
	return text.String()
}
