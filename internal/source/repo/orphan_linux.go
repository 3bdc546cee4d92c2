package repo

import "syscall"

// endWithService keeps a git from writing on in the data folder after a kill -9 of the service.
func endWithService() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
