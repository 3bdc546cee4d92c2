// Package testresult is the model of single tests: what a report says of them (report.go), the compact list of
// which tests an attempt ran (set.go), and which failures are muted (mute.go).
//
// Package testreport reads reports, package teststore keeps their content, and the planner decides what
// they mean for an attempt and for a commit.
package testresult

import (
	"fmt"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Status is how one test ended. The numbers are part of the stored format.
type Status uint8

const (
	// Absent is the status of a test that a list does not have.
	Absent Status = iota
	// Skipped is a test that was listed but gave no result.
	Skipped
	// Passed is a test that passed at the first try.
	Passed
	// Flaky is a test that failed, and then passed when the test runner itself repeated it.
	Flaky
	// SubtestFailed is a test that failed only because one of its subtests did. It counts as failed, but the
	// subtest is the one that is searched for, run again or muted.
	SubtestFailed
	// Failed is a test that failed, had an error, or started and never ended.
	Failed
)

func (s Status) String() string {
	return [...]string{"absent", "skipped", "passed", "flaky", "failed", "failed"}[s]
}

// IsPass reports whether the test passed in the end.
func (s Status) IsPass() bool { return s == Passed || s == Flaky }

// IsFailure reports whether the test failed, by itself or through a subtest.
func (s Status) IsFailure() bool { return s == Failed || s == SubtestFailed }

// Test is what stays the same from one run of a test to the next, unless there is news.
type Test struct {
	Name   types.TestName
	Status Status
	// Selector is the word that makes the test runner run this test. Several tests can share one, as the
	// subtests of a Go test do.
	Selector string
	// File is the test's source file, if the report tells.
	File string
}

// GroupSeparator stands between a test's group, such as its package or class, and its own name.
const GroupSeparator = "::"

// ShortName returns a test's name without its groups.
func ShortName(name types.TestName) string {
	text := string(name)
	// The parameters of a test, and the names of its subtests, may contain anything.
	end := len(text)
	if open := strings.IndexAny(text, "[( "); open > 0 {
		end = open
	}
	if separator := strings.LastIndex(text[:end], GroupSeparator); separator >= 0 {
		return text[separator+len(GroupSeparator):]
	}
	if _, own, found := strings.Cut(text, GroupSeparator); found {
		return own
	}
	return text
}

// Names returns the names of some tests.
func Names(tests []Test) []types.TestName {
	names := make([]types.TestName, len(tests))
	for i, test := range tests {
		names[i] = test.Name
	}
	return names
}

// Describe names some tests for a sentence, as in "TestA", "TestA and TestB" or "TestA, TestB and 5 more tests".
func Describe(names []types.TestName) string {
	const mostShown = 3
	var parts []string
	for _, name := range names[:min(len(names), mostShown)] {
		parts = append(parts, ShortName(name))
	}
	if len(names) > mostShown {
		parts[mostShown-1] = fmt.Sprintf("%d more tests", len(names)-(mostShown-1))
	}
	if len(parts) < 2 {
		return strings.Join(parts, "")
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}

// Selects reports whether a text that a person has typed means a test. It does if it is the test's name, with or
// without some of its leading groups, or if it is such a name of the test's parent. So "TestCart" selects
// "shop::TestCart" and "shop::TestCart/empty", and "test_total" selects "test_cart.py::test_total[2]".
func Selects(text string, name types.TestName) bool {
	for rest, more := string(name), text != ""; more; _, rest, more = strings.Cut(rest, GroupSeparator) {
		if after, found := strings.CutPrefix(rest, text); found && (after == "" || isChild(after)) {
			return true
		}
	}
	return false
}

// isChild reports whether the end of a name, which follows a selected part, names a subtest or a parameter.
// A slash before a separator is part of a path, and the text "shop" must not select the package "shop/cart".
func isChild(end string) bool {
	return end[0] == '[' || end[0] == '/' && !strings.Contains(end, GroupSeparator)
}
