package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// withSizes makes 20 commits with a file that holds a size, and returns the one from which that is 1,200 in place of 1,000.
func (p *project) withSizes() (step types.CommitID) {
	for i := range 20 {
		commit := p.Commit(fmt.Sprint("change ", i), map[string]string{"size": fmt.Sprint("size ", 1000+200*min(1, i/13), "\n"), "other": fmt.Sprint(i)})
		if i == 13 {
			step = commit
		}
	}
	return step
}

// expectOfBisect runs bisect, and checks its exit status and that it prints a text. It returns the standard output.
func (p *project) expectOfBisect(status int, text string, args ...string) string {
	p.t.Helper()
	proc := p.start("bisect", args...)
	got := exitCodeOf(proc.Wait())
	if got != status || !strings.Contains(proc.stdout.String()+proc.stderr.String(), text) {
		p.t.Fatalf("%q exited with %d, want %d and %q\n%s", args, got, status, text, proc.stdout.String())
	}
	return proc.stdout.String()
}

func TestBisectFindsAStepInANumberOneRunAtATime(t *testing.T) {
	p := newProject(t)
	step := p.withSizes()
	// A run fails if another is under way.
	args := []string{"--slots", "4", "--measure", `size (\d+)`, "--", `mkdir "$SHARED/busy" || { echo x >>"$SHARED/clashes"; exit 1; }; cat size; rmdir "$SHARED/busy"`}
	p.expectOfBisect(0, "The number rose by 20%, from 1,000 to 1,200 (the medians of ", args...)
	assert.Equal(t, "the runs side by side", len(p.lines("clashes")), 0)

	var found struct {
		Found         bool
		Change        string
		Commits       []types.CommitID
		Before, After float64
	}
	assert.Equal(t, "parsing", json.Unmarshal([]byte(p.expectOfBisect(0, "Nothing new to run", append([]string{"--json"}, args...)...)), &found), nil)
	assert.Equal(t, "the answer", fmt.Sprint(found), fmt.Sprintf("{true rose [%s] 1000 1200}", step))

	p.expectOfBisect(1, "no one commit changes it by 50% or more", append([]string{"--min-change", "50%"}, args...)...)
}

func TestBisectSaysWhyItHasNoNumber(t *testing.T) {
	p := newProject(t)
	p.withSizes()
	p.expectOfBisect(2, "--measure finds no numbers to compare: no line of the output matches", "--measure", `weight (\d+)`, "--", "cat", "size")
	p.expectOfBisect(2, "--measure must be time, memory, or a regular expression", "--measure", "secs", "--", "true")
	p.expectOfBisect(2, "--min-change must be a percentage", "--measure", "time", "--min-change", "5", "--", "true")
	p.expectOfBisect(2, "--min-change needs --measure", "--min-change", "5%", "--", "true")
}
