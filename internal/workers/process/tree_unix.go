//go:build unix

package process

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
)

type handle struct{ leader int }

func (t *tree) ask() {
	t.signal(syscall.SIGTERM)
	t.signal(syscall.SIGCONT)
}

func (t *tree) kill() { t.signal(syscall.SIGKILL) }

func exitOf(status syscall.WaitStatus, usage *syscall.Rusage) Exit {
	exit := Exit{Code: status.ExitStatus(), PeakMemoryBytes: int64(usage.Maxrss)} //nolint:unconvert // it has 32 bits on some systems
	if runtime.GOOS != "darwin" {
		exit.PeakMemoryBytes <<= 10
	}
	if status.Signaled() {
		exit.Code, exit.Detail = 128+int(status.Signal()), fmt.Sprintf("ended by signal %d (%s)", status.Signal(), status.Signal())
	}
	return exit
}

func watchTree(leader int) *tree {
	t := &tree{handle: handle{leader}, exited: make(chan struct{}), gone: make(chan struct{})}
	go func() {
		// After the leader, a look that does not block tells at once whether anything is left.
		for options, awaited := 0, leader; ; {
			var status syscall.WaitStatus
			var usage syscall.Rusage
			pid, err := syscall.Wait4(-1, &status, options, &usage)
			switch {
			case errors.Is(err, syscall.EINTR):
			case err == nil && pid > 0 && pid == awaited:
				t.exit, options, awaited = exitOf(status, &usage), syscall.WNOHANG, 0 // its ID may be used again
			case err != nil:
				sweepGroup(leader)
				close(t.gone)
				if options != 0 {
					close(t.exited)
				}
				return
			case pid == 0:
				options = 0
				close(t.exited)
			}
		}
	}()
	return t
}
