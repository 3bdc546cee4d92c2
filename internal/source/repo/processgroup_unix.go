//go:build unix

package repo

import (
	"os"
	"syscall"
)

// inOwnProcessGroup prevents the terminal's signals, such as SIGINT from Ctrl-C, from reaching a child process.
func inOwnProcessGroup(attributes *syscall.SysProcAttr) { attributes.Setpgid = true }

// terminateProcessGroup asks a process that has its own group to end, together with its children.
func terminateProcessGroup(leader *os.Process) error {
	return syscall.Kill(-leader.Pid, syscall.SIGTERM)
}
