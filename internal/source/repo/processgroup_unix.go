//go:build unix

package repo

import "syscall"

// inOwnProcessGroup prevents the terminal's signals, such as SIGINT from Ctrl-C, from reaching a child process.
func inOwnProcessGroup(attributes *syscall.SysProcAttr) { attributes.Setpgid = true }
