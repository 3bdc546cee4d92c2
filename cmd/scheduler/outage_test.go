package main

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestRunEndsInAnOutageAndProbesOnceEachTime(t *testing.T) {
	// The command fails from its second run to its twelfth.
	const command = `echo x >>"$SHARED/runs"; n=$(wc -l <"$SHARED/runs"); [ $n -eq 1 ] || [ $n -gt 12 ]`
	p := newProject(t)
	p.Count(1, 0)
	p.run(0, "--", command)
	p.Commit("harmless", map[string]string{"notes": ""})
	r := p.run(1, "--", command)
	assert.Equal(t, "outages", len(r.Outages), 1)
	assert.Equal(t, "its task", r.Outages[0].Task, "command")
	assert.Equal(t, "culprits", r.Culprits, nil)
	assert.Equal(t, "flakes", r.Flakes, nil)

	for runs := len(p.lines("runs")); runs < 12; runs++ {
		proc := p.start("run", "--", command)
		assert.Equal(t, "exit status", exitCodeOf(proc.Wait()), 1)
		assert.Equal(t, "runs", len(p.lines("runs")), runs+1)
		sentence := "command has had an outage since " + r.Outages[0].Since.UTC().Format("2006-01-02 15:04:05")
		assert.Equal(t, "it says so", strings.Contains(proc.stdout.String(), sentence), true)
	}
	r = p.run(0, "--", command)
	assert.Equal(t, "outages, culprits and flakes", len(r.Outages)+len(r.Culprits)+len(r.Flakes), 0)
}
