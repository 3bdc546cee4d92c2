package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// startOnTerminal starts a program on a terminal, and copies what it prints to its stdout.
// It returns a channel that is closed once the program has exited and all of that is copied.
func startOnTerminal(t *testing.T, proc *child) <-chan struct{} {
	terminal := assert.Must(pty.StartWithSize(proc.Cmd, &pty.Winsize{Rows: 24, Cols: 80}))
	t.Cleanup(func() { _ = terminal.Close() })
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&proc.stdout, terminal) // reading fails once the program has exited
	}()
	return copied
}

func TestProgressIsLiveOnATerminalAndUsersTextStaysText(t *testing.T) {
	p := newProject(t)
	p.Commit("first", nil)
	p.Commit("a \x1b]0;title\x07subject\x1b[2J", files{"broken": ""})
	proc := p.command("run", "--", `until [ -e "$SHARED/go" ]; do sleep 0.01; done; printf '\033[2Jold\rthe \033[31mlog\n'; [ ! -e broken ]`)
	proc.Env = append(proc.Env, "TERM=xterm", "NO_COLOR=")
	copied := startOnTerminal(t, proc)
	proctest.Eventually(t, "the running task shows", func() bool { return strings.Contains(proc.stdout.String(), "1 running, 0 finished") })
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	assert.Equal(t, "exit status", exitCodeOf(proc.Wait()), 1)
	<-copied
	for text, want := range map[string]bool{
		"\x1b[2K": true, "\x1b[31mFAIL\x1b[0m": true, "a subject\r\n": true, " the log\r\n": true,
		"\x1b[2J": false, "title": false, "start command": false,
	} {
		if strings.Contains(proc.stdout.String(), text) != want {
			t.Errorf("the output has %q: %v\n%q", text, !want, proc.stdout.String())
		}
	}
}
