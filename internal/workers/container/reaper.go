package container

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// reaper is a shell that removes a pod's containers if this process dies. It waits for the end of a pipe, the lifeline.
//
// Each call that creates a container also holds the lifeline, as its unused standard input. So the reaper waits for a
// call that outlives this process, and no container can appear after it has done its work.
type reaper struct {
	shell    *exec.Cmd
	lifeline *os.File
}

func (e *Engine) startReaper(containers []string) (*reaper, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	// A line on the pipe dismisses the reaper. The last try is for a container that was just being started.
	const script = `trap '' HUP INT TERM; read -r line || "$@" || "$@" || { sleep 1; "$@"; }`
	removal := e.command(context.Background(), e.removalArgs(containers...)...)
	shell := exec.Command("/bin/sh", append([]string{"-c", script, "scheduler-reaper"}, removal.Args...)...)
	shell.Stdin, shell.Env, shell.Dir, shell.SysProcAttr = reader, removal.Env, removal.Dir, detached()
	if err := shell.Start(); err != nil {
		_ = writer.Close() // Nothing was written.
		return nil, fmt.Errorf("start the process that removes the containers after a crash: %w", err)
	}
	return &reaper{shell: shell, lifeline: writer}, nil
}

// dismiss ends the reaper without letting it remove anything.
func (r *reaper) dismiss() {
	// These fail only if somebody has killed the reaper.
	_, _ = r.lifeline.WriteString("\n")
	_ = r.lifeline.Close()
	_ = r.shell.Wait()
}

// release lets the reaper try to remove the containers, and does not wait for it.
func (r *reaper) release() {
	_ = r.lifeline.Close() // Nothing was written.
	go func() { _ = r.shell.Wait() }()
}
