//go:build unix

package executable

import (
	"os"
	"syscall"
)

// Restart becomes the program that is now at the path, with the same arguments. It returns only an error.
func (s *Self) Restart() error { return syscall.Exec(s.Path, os.Args, os.Environ()) }

// Replace puts another file in the program's place, in one step.
func (s *Self) Replace(with string) error { return os.Rename(with, s.Path) }
