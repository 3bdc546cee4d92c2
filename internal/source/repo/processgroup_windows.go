package repo

import (
	"os"
	"syscall"
)

// inOwnProcessGroup prevents the console's Ctrl-C from reaching a child process.
func inOwnProcessGroup(attributes *syscall.SysProcAttr) {
	attributes.CreationFlags |= syscall.CREATE_NEW_PROCESS_GROUP
}

// terminateProcessGroup ends only the first process, since Windows has no signal for a group.
func terminateProcessGroup(leader *os.Process) error { return leader.Kill() }
