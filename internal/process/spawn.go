package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// spawn starts a command in a session of its own, with no input.
func spawn(c *Command, output *os.File) (pid int, err error) {
	defer output.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	program, err := findProgram(c)
	if err != nil {
		return 0, err
	}
	attributes := &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: []uintptr{null.Fd(), output.Fd(), output.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	}
	// A program that was just written is busy while a child of the writer has yet to exec.
	for range 50 {
		if pid, err = syscall.ForkExec(program, c.Argv, attributes); !errors.Is(err, syscall.ETXTBSY) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if errors.Is(err, syscall.ENOEXEC) && isText(program) {
		// A script without "#!" runs as it would from a shell.
		return syscall.ForkExec("/bin/sh", append([]string{"sh", program}, c.Argv[1:]...), attributes)
	}
	return pid, err
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 256)
	n, _ := file.Read(start) // an empty script is one too
	return !strings.Contains(string(start[:n]), "\x00")
}

func findProgram(c *Command) (string, error) {
	inDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(c.Dir, path)
	}
	name := c.Argv[0]
	if strings.Contains(name, "/") {
		return inDir(name), nil
	}
	for _, variable := range c.Env {
		if folders, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			for _, folder := range filepath.SplitList(folders) {
				path := inDir(filepath.Join(folder, name))
				if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
					return path, nil
				}
			}
		}
	}
	return "", fmt.Errorf("%w in PATH", fs.ErrNotExist)
}

// exitOfSpawn blames the command for a program that is absent or cannot be executed, as a shell would.
func exitOfSpawn(c *Command, err error) Exit {
	exit := Exit{Detail: fmt.Sprintf("cannot run %q: %v", c.Argv[0], err)}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		exit.Code = 127
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.ELOOP):
		exit.Code = 126
	default:
		exit.Ending = Broken
	}
	return exit
}
