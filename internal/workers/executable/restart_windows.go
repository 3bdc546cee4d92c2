package executable

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Restart runs the program that is now at the path, with the same arguments, and exits as that does. It returns only an error.
func (s *Self) Restart() error {
	next := exec.Command(s.Path, os.Args[1:]...)
	next.Stdin, next.Stdout, next.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := next.Run(); next.ProcessState == nil {
		return err
	}
	os.Exit(next.ProcessState.ExitCode())
	return nil
}

// Replace puts another file in the program's place. A running one cannot be written over, only moved aside.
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
