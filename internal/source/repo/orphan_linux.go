package repo

import "syscall"

// endWithService makes the kernel end a git process when the service dies, even by kill -9. Otherwise git would go on
// writing in the data folder.
func endWithService() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
