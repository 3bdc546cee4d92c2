package testreport

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

var update = flag.Bool("update", false, "write testdata/want.txt again")

// recorded returns the names of the reports that real runners have written. testdata/README.md says how.
func recorded(t testing.TB, extensions ...string) (names []string) {
	t.Helper()
	for _, extension := range extensions {
		paths, _ := filepath.Glob("testdata/*." + extension)
		if len(paths) == 0 {
			t.Fatalf("testdata has no .%s file", extension)
		}
		for _, path := range paths {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}

func readRecorded(t testing.TB, name string) testresult.Report {
	t.Helper()
	return mustRead(t, readFile(t, filepath.Join("testdata", name)), Options{})
}

func mustRead(t testing.TB, text string, options Options) testresult.Report {
	t.Helper()
	report, _, err := Read(strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func statusWord(status testresult.Status) string {
	if status == testresult.SubtestFailed {
		return "subtest-failed"
	}
	return status.String()
}

// TestRealRunners compares what is read from each recorded report with testdata/want.txt.
func TestRealRunners(t *testing.T) {
	var got strings.Builder
	quote := func(message string) {
		const shownLines = 4
		lines := slices.DeleteFunc(strings.Split(message, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
		for _, line := range lines[:min(len(lines), shownLines)] {
			fmt.Fprintf(&got, "    | %s\n", strings.TrimRight(line, " "))
		}
	}
	for _, name := range recorded(t, "jsonl", "tap", "xml") {
		if strings.Contains(name, "-alone.") {
			continue
		}
		report := readRecorded(t, name)
		fmt.Fprintf(&got, "%s, incomplete: %v\n", name, report.Incomplete)
		for _, c := range report.Cases {
			fmt.Fprintf(&got, "  %s <%s> selector <%s> file <%s>\n", statusWord(c.Status), c.Name, c.Selector, c.File)
			quote(c.Message)
		}
		for _, e := range report.Errors {
			fmt.Fprintf(&got, "  error <%s>\n", e.Name)
			quote(e.Message)
		}
	}
	if *update {
		if err := os.WriteFile("testdata/want.txt", []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(readFile(t, "testdata/want.txt"), got.String()); diff != "" {
		t.Errorf("the reports read differently (-want +got):\n%s", diff)
	}
}

// TestSelectors checks the runs in which record.sh gave a runner one selector. The runner must have run exactly the tests that
// have this selector in the whole suite, and they must have the same names there.
func TestSelectors(t *testing.T) {
	for _, run := range []struct{ suite, alone, selector string }{
		{"go.jsonl", "go-alone.jsonl", "TestDiscount"},
		{"pytest.xml", "pytest-alone.xml", "tests/test_cart.py::TestDiscount::test_rate[a b::c]"},
		{"jest.xml", "jest-alone.xml", "cart totals (net)"},
		{"vitest.xml", "vitest-alone.xml", "cart totals (net)"},
		{"mocha.xml", "mocha-alone.xml", "cart totals (net)"},
		{"mocha-junit.xml", "mocha-junit-alone.xml", "cart totals (net)"},
		{"node.tap", "node-alone.tap", "totals (net)"},
		{"node.tap", "node-subtest-alone.tap", "discount"},
		{"ctest.xml", "ctest-alone.xml", "cart.total"},
		{"googletest.xml", "googletest-alone.xml", "Some/Discount.Rate/1"},
		{"phpunit.xml", "phpunit-alone.xml", `Shop\CartTest::testRate with data set "half"`},
		{"rspec.xml", "rspec-alone.xml", "Cart totals (net)"},
		{"surefire.xml", "surefire-alone.xml", "shop.CartTest#total"},
		{"nextest.xml", "nextest-alone.xml", "cart::total"},
	} {
		t.Run(run.alone, func(t *testing.T) {
			var want, got []testresult.Test
			for _, c := range readRecorded(t, run.suite).Cases {
				if c.Selector == run.selector {
					want = append(want, c.Test)
				}
			}
			for _, c := range readRecorded(t, run.alone).Cases {
				if c.Status != testresult.Skipped {
					got = append(got, c.Test)
				}
			}
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("the selector ran %v, but in the suite it belongs to %v", got, want)
			}
		})
	}
}
