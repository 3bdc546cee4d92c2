//go:build !linux

package container

import (
	"io/fs"
	"syscall"
)

// Open refuses every other system than Linux, so these are never called.

func detached() *syscall.SysProcAttr { return nil }

func ownerOf(fs.FileInfo) owner { return owner{} }
