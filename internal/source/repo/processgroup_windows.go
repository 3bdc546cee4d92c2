package repo

import "syscall"

// inOwnProcessGroup prevents the console's Ctrl-C from reaching a child process.
func inOwnProcessGroup(attributes *syscall.SysProcAttr) {
	attributes.CreationFlags |= syscall.CREATE_NEW_PROCESS_GROUP
}
