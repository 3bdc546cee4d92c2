//go:build unix && !linux

package process

import (
	"os"
	"syscall"
	"time"
)

func ownProgram() (string, error) { return os.Executable() }

func claimDescendants(string) {}

// killGroup kills the processes that the leader left in its process group. They are not our children, so we cannot wait
// for them. One may be a filter that holds the end of the output, so they get a moment to finish.
func killGroup(leader int) {
	for giveUp := time.Now().Add(filterSilence); syscall.Kill(-leader, 0) == nil && time.Now().Before(giveUp); {
		time.Sleep(10 * time.Millisecond)
	}
	_ = syscall.Kill(-leader, syscall.SIGKILL) // The group is usually empty.
}

// terminate asks the processes to end, and wakes any that are stopped so that they can.
func (t *tree) terminate() {
	t.signal(syscall.SIGTERM)
	t.signal(syscall.SIGCONT)
}

func (t *tree) signal(signal syscall.Signal) { _ = syscall.Kill(-t.leader, signal) }

// KillStrays finds nothing on this system. A supervisor still ends its command when the service dies.
func KillStrays(string) int { return 0 }
