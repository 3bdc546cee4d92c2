//go:build !linux

package repo

import "syscall"

// endWithService has no effect on this system. A git process that outlives the service runs until it is done.
func endWithService() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
