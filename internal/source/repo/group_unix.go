//go:build unix

package repo

import "syscall"

func setApart(attributes *syscall.SysProcAttr) { attributes.Setpgid = true }
