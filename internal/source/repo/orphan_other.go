//go:build !linux

package repo

import "syscall"

// endWithService can do nothing here: a git that is left behind runs to its end.
func endWithService() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
