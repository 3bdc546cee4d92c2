package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

type fixture struct {
	*Supervisor
	t    *testing.T
	dir  string
	pids string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	dir := t.TempDir()
	f := &fixture{Supervisor: NewSupervisor(dir), t: t, dir: dir, pids: filepath.Join(dir, "pids")}
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) command(argv ...string) Command {
	return Command{
		Argv: argv, Dir: f.dir, Log: filepath.Join(f.t.TempDir(), "log"), Grace: 100 * time.Millisecond,
		Env: []string{"PATH=bin:" + os.Getenv("PATH"), "PIDS=" + f.pids},
	}
}

func (f *fixture) run(ctx context.Context, c Command) (Exit, string) {
	f.t.Helper()
	exit, err := f.Run(ctx, c)
	if err != nil {
		f.t.Fatal(err)
	}
	log, _ := os.ReadFile(c.Log)
	return exit, string(log)
}

func TestHowCommandsEnd(t *testing.T) {
	f := newFixture(t)
	gittest.WriteFiles(t, f.dir, gittest.Files{"bin/tool": "#!/bin/sh\necho tool $1", "plain": "text"})
	if err := os.WriteFile(filepath.Join(f.dir, "bare"), []byte("echo bare $1"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		argv        []string
		code        int
		log, detail string
	}{
		{[]string{"sh", "-c", "echo a; echo b >&2; echo c >/dev/stderr; cat; exit 7"}, 7, "a\nb\nc\n", ""},
		{[]string{"sh", "-c", "kill -9 $$"}, 137, "", "signal 9"},
		{[]string{"sh", "-c", "kill 0"}, 143, "", "signal 15"},
		{[]string{"sh", "-c", "yes | head -n 1"}, 0, "y\n", ""},
		{[]string{"tool", "\xff"}, 0, "tool \xff\n", ""},
		{[]string{"./bare", "x"}, 0, "bare x\n", ""},
		{[]string{"absent"}, 127, "", `cannot run "absent"`},
		{[]string{"./absent"}, 127, "", `cannot run "./absent"`},
		{[]string{"./plain"}, 126, "", "permission denied"},
	} {
		exit, log := f.run(t.Context(), f.command(c.argv...))
		if exit.Ending != Exited || exit.Code != c.code || log != c.log || !strings.Contains(exit.Detail, c.detail) {
			t.Errorf("%q: got %+v and the log %q", c.argv, exit, log)
		}
	}
}

func TestALongLogIsWhole(t *testing.T) {
	f := newFixture(t)
	_, log := f.run(t.Context(), f.command("seq", "200000"))
	if lines := strings.Fields(log); len(lines) != 200000 || lines[199999] != "200000" {
		t.Errorf("%d lines", len(lines))
	}
}

func TestPitfallNoProcessOutlivesItsTask(t *testing.T) {
	proctest.NeedLinux(t)
	for name, c := range map[string]struct {
		then  string
		limit func(*Command)
		want  Ending
	}{
		"exit":     {"exit 0", func(*Command) {}, Exited},
		"cancel":   {"wait", func(*Command) {}, Stopped},
		"time-out": {"wait", func(c *Command) { c.Timeout = 2 * time.Second }, TimedOut},
		"silence":  {"wait", func(c *Command) { c.IOTimeout = 2 * time.Second }, Silent},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			command := f.command("sh", "-c", proctest.StubbornTree+c.then)
			c.limit(&command)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan Exit, 1)
			go func() {
				exit, _ := f.Run(ctx, command)
				ended <- exit
			}()
			pids := proctest.PIDs(t, f.pids, 3)
			if c.want == Stopped {
				cancel()
			}
			if exit, alive := <-ended, proctest.Alive(pids); exit.Ending != c.want || len(alive) > 0 {
				t.Errorf("got %+v, with %v still alive", exit, alive)
			}
			if exit, _ := f.run(t.Context(), f.command("true")); exit.Ending != Exited || exit.Code != 0 {
				t.Errorf("the next command ended as %+v", exit)
			}
		})
	}
}

func TestTermComesBeforeKill(t *testing.T) {
	f := newFixture(t)
	command := f.command("sh", "-c", `trap 'echo cleaned up; exit 0' TERM; echo $$ >"$PIDS"; while :; do sleep 0.05; done 2>/dev/null`)
	command.Grace = time.Hour
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		proctest.PIDs(t, f.pids, 1)
	}()
	if exit, log := f.run(ctx, command); exit.Ending != Stopped || log != "cleaned up\n" {
		t.Errorf("got %+v and the log %q", exit, log)
	}
}

func TestACommandWithASilenceLimitEndsAsItExits(t *testing.T) {
	f := newFixture(t)
	command := f.command("seq", "30")
	command.IOTimeout = time.Minute
	if exit, _ := f.run(t.Context(), command); exit.Ending != Exited || exit.Code != 0 {
		t.Errorf("got %+v", exit)
	}
}

func TestOutputPutsOffTheSilenceLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		command := &Command{Log: filepath.Join(t.TempDir(), "log"), IOTimeout: 2 * time.Second}
		log := assert.Must(new(supervisor).openLog(command))
		processes := &tree{exited: make(chan struct{})}
		// This plays a command that prints for 3 seconds. The fake clock stands still while a goroutine
		// reads a pipe, so each line comes through a pipe of its own, which is copied to its end.
		go func() {
			defer close(processes.exited)
			for range 30 {
				reader, writer, err := os.Pipe()
				assert.Equal(t, "a pipe", err, nil)
				assert.Must(writer.WriteString("line\n"))
				assert.Equal(t, "closing its input", writer.Close(), nil)
				log.copyPipe(&pipe{reader: reader}, nil)
				assert.Equal(t, "closing its output", reader.Close(), nil)
				time.Sleep(100 * time.Millisecond)
			}
		}()
		assert.Equal(t, "the ending", new(supervisor).await(command, processes, log), Exited)
		assert.Equal(t, "closing the log", errors.Join(log.stdout.writer.Close(), log.close()), nil)
	})
}

func TestALogThatCannotBeWrittenEndsTheCommand(t *testing.T) {
	proctest.NeedLinux(t)
	f := newFixture(t)
	command := f.command("yes")
	command.Log = "/dev/full"
	if exit, err := f.Run(t.Context(), command); err != nil || exit.Ending != Broken || !strings.Contains(exit.Detail, "no space") {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestACommandThatKillsItsSupervisorIsEndedToo(t *testing.T) {
	proctest.NeedLinux(t)
	f := newFixture(t)
	_, err := f.Run(t.Context(), f.command("sh", "-c", `(setsid sleep 600 & echo $! >>"$PIDS"); echo $$ >>"$PIDS"; kill -9 $PPID; exec sleep 600`))
	if alive := proctest.Alive(proctest.PIDs(t, f.pids, 2)); err == nil || len(alive) > 0 {
		t.Errorf("got the error %v, with %v still alive", err, alive)
	}
	if exit, _ := f.run(t.Context(), f.command("true")); exit.Ending != Exited || exit.Code != 0 {
		t.Errorf("the next command ended as %+v", exit)
	}
}

func TestKillStraysLeavesOtherFoldersAlone(t *testing.T) {
	proctest.NeedLinux(t)
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	killed := make(chan int, 1)
	go func() {
		defer cancel()
		proctest.PIDs(t, f.pids, 1)
		killed <- KillStrays(f.dir[:len(f.dir)-1])
	}()
	if exit, _ := f.run(ctx, f.command("sh", "-c", `echo $$ >"$PIDS"; exec sleep 600`)); exit.Ending != Stopped || <-killed != 0 {
		t.Errorf("got %+v", exit)
	}
}

func TestALogIsCutAtItsLimitAndKeepsItsEnd(t *testing.T) {
	f := newFixture(t)
	_, whole := f.run(t.Context(), f.command("seq", "200000"))
	const cut = "\n[scheduler: the log is cut here, at its limit of %s; its end follows when the task ends]\n[scheduler: %d bytes are left out]\n"
	for limit, want := range map[int]string{
		len(whole):     whole,
		len(whole) - 1: whole[:len(whole)-1] + fmt.Sprintf(cut, "1.2 MiB", 0) + "\n",
		1000:           whole[:1000] + fmt.Sprintf(cut, "1000 B", len(whole)-1000-KeptTailBytes) + whole[len(whole)-KeptTailBytes:],
	} {
		c := f.command("seq", "200000")
		c.MaxLogBytes = int64(limit)
		if exit, log := f.run(t.Context(), c); log != want || exit.Ending != Exited || exit.Code != 0 {
			t.Errorf("at %d: %+v, and %d bytes for %d", limit, exit, len(log), len(want))
		}
	}
}

func TestTheEndOfACutLogSurvivesItsSupervisor(t *testing.T) {
	f := newFixture(t)
	c := f.command("sh", "-c", `seq 200000; echo end; until grep -q end tail; do sleep 0.01; done; kill -9 $PPID`)
	c.MaxLogBytes, c.TailFile = 1000, filepath.Join(f.dir, "tail")
	_, err := f.Run(t.Context(), c)
	log := string(assert.Must(os.ReadFile(c.Log)))
	if _, tail, _ := strings.Cut(log, "left out]\n"); err == nil || len(tail) != KeptTailBytes || !strings.HasSuffix(tail, "\n200000\nend\n") {
		t.Errorf("got the error %v, and a log that ends in %q", err, log[len(log)-100:])
	}
}
