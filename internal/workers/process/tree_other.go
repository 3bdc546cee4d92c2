//go:build unix && !linux

package process

import (
	"os"
	"syscall"
)

func ownProgram() (string, error) { return os.Executable() }

func claimDescendants(string) {}

// killGroup kills the processes that the leader left in its process group. They are not our children, so we cannot wait
// for them.
func killGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) }

func (t *tree) signal(signal syscall.Signal) { _ = syscall.Kill(-t.leader, signal) }

// KillStrays finds nothing on this system. A supervisor still ends its command when the service dies.
func KillStrays(string) int { return 0 }
