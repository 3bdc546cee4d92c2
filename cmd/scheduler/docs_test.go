package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/check"
	"github.com/scheduler/scheduler/internal/gittest"
)

func TestTheExampleFindsItsRegression(t *testing.T) {
	t.Parallel()
	example := exec.Command("../../examples/find-regression.sh")
	example.Env = append(os.Environ(), "SCHEDULER="+check.Must(exec.LookPath("scheduler")))
	out, err := example.Output()
	for _, want := range []string{"<- culprit: Apply the discount first", "by Example <example@example.com>", "> expected 900"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("want %q, got %v and\n%s", want, err, out)
		}
	}
}

func TestTheManualsExamplesWork(t *testing.T) {
	firstBlock := regexp.MustCompile("(?s)```(?:yaml|json)\n(.*?)```")
	for page, c := range map[string]struct{ command, want string }{
		"docs/tasks-file.md":    {"validate", "3 tasks, 2 jobs"},
		"docs/configuration.md": {"validate --config", "2 repos, 2 pools"},
		"docs/swarming.md":      {"validate --config", "2 pools"},
		"docs/firestore.md":     {"validate --config", "1 pool"},
		"docs/simulation.md":    {"simulate", `culprit of "test": commit ["b"]`},
		"tasks.yaml":            {"validate", "is valid"},
	} {
		text := string(check.Must(os.ReadFile(filepath.Join("../..", page))))
		if block := firstBlock.FindStringSubmatch(text); block != nil {
			text = block[1]
		}
		dir := t.TempDir()
		gittest.WriteFiles(t, dir, files{"example": text})
		out, err := exec.Command("scheduler", append(strings.Fields(c.command), filepath.Join(dir, "example"))...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), c.want) || strings.Contains(string(out), "warning") {
			t.Errorf("%s: want %q, got %v and\n%s", page, c.want, err, out)
		}
	}
}
