package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

// BenchmarkDispatch runs /bin/true 3,000 times, 16 at once, with each program in turn.
func BenchmarkDispatch(b *testing.B) {
	const tasks, commits = 100, 30
	p, file := &project{Repo: gittest.New(b), t: b}, "tasks:\n"
	for i := range tasks {
		file += fmt.Sprintf("  t%d: {command: [/bin/true], inputs: []}\n", i)
	}
	for i := range commits {
		p.Commit("commit", files{"tasks.yaml": file, "number": fmt.Sprint(i)})
	}
	times := map[string]time.Duration{}
	for b.Loop() {
		p.data = filepath.Join(b.TempDir(), "data")
		for name, command := range map[string]*exec.Cmd{
			"scheduler": p.command("run", "--commits", fmt.Sprint(commits), "--slots", "16", "--until", "done").Cmd,
			"xargs":     exec.Command("xargs", "-P16", "-n1", "/bin/true"),
			"parallel":  exec.Command("parallel", "-j16", "/bin/true"),
		} {
			if name == "parallel" && command.Err != nil {
				continue
			}
			command.Stdin = strings.NewReader(strings.Repeat("x\n", tasks*commits))
			began := time.Now()
			assert.Equal(b, name, command.Run(), nil)
			times[name] += time.Since(began)
		}
		assert.Equal(b, "stored tasks", len(p.finishedTasks()), tasks*commits)
	}
	for name, took := range times {
		b.ReportMetric(float64(b.N*tasks*commits)/took.Seconds(), name+"-tasks/s")
	}
}
