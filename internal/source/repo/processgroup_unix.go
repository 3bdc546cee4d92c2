//go:build unix

package repo

import "syscall"

// inOwnProcessGroup keeps the terminal's signals, such as that of Ctrl-C, from reaching a child process.
func inOwnProcessGroup(attributes *syscall.SysProcAttr) { attributes.Setpgid = true }
