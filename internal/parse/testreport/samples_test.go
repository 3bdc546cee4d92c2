package testreport

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/samples"
)

// TestSamples reads the reports of other projects, whose index gives their counts.
func TestSamples(t *testing.T) {
	folder := samples.Path(t, "test-reports")
	index := csv.NewReader(strings.NewReader(readFile(t, filepath.Join(folder, "index.tsv"))))
	index.Comma = '\t'
	rows, err := index.ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("the index has %d rows, error %v", len(rows), err)
	}
	for _, row := range rows[1:] {
		t.Run(row[0], func(t *testing.T) {
			report, format, err := Read(strings.NewReader(readFile(t, filepath.Join(folder, row[0]))), Options{})
			if err != nil {
				t.Fatal(err)
			}
			counts := report.Count()
			got := fmt.Sprint(format, " ", len(report.Cases), counts.Passed, counts.Failed, counts.Skipped)
			if want := strings.Join(row[1:6], " "); got != want {
				t.Errorf("format, tests, passed, failed and skipped are %s, want %s", got, want)
			}
			if want := strings.Contains(row[8], "the run is a failure"); want != (len(report.Errors) > 0) {
				t.Errorf("the errors are %q, but the index says %q", report.Errors, row[8])
			}
		})
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
