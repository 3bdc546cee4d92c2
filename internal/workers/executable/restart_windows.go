package executable

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Restart runs the program at Path with the same arguments, and exits with its exit code. It returns only if that fails.
func (s *Self) Restart() error {
	next := exec.Command(s.Path, os.Args[1:]...)
	next.Stdin, next.Stdout, next.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := next.Run()
	if next.ProcessState == nil {
		return err
	}
	os.Exit(next.ProcessState.ExitCode())
	return nil
}

// Replace puts another file in the program's place. Windows lets a running program be renamed, but not overwritten.
func (s *Self) Replace(with string) error {
	aside := fmt.Sprintf("%s.%d.old", s.Path, os.Getpid())
	if err := errors.Join(s.Close(), os.Rename(s.Path, aside)); err != nil {
		return err
	}
	if err := os.Rename(with, s.Path); err != nil {
		return errors.Join(err, os.Rename(aside, s.Path))
	}
	return nil
}
