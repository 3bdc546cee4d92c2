//go:build unix

package executable

import (
	"os"
	"syscall"
)

// Restart replaces this process with the program at Path, with the same arguments. It returns only if that fails.
func (s *Self) Restart() error { return syscall.Exec(s.Path, os.Args, os.Environ()) }

// Replace puts another file in the program's place, in one step.
func (s *Self) Replace(with string) error { return os.Rename(with, s.Path) }
