package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// findProgram is like exec.LookPath, but uses the command's PATH and folder rather than this process's.
func findProgram(c *Command) (string, error) {
	inDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(c.Dir, path)
	}
	name := c.Argv[0]
	if strings.ContainsAny(name, "/"+string(filepath.Separator)) {
		return inDir(name), nil
	}
	for _, variable := range c.Env {
		if folders, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			for _, folder := range filepath.SplitList(folders) {
				if path, found := findExecutable(inDir(filepath.Join(folder, name))); found {
					return path, nil
				}
			}
		}
	}
	return "", fmt.Errorf("%w in PATH", fs.ErrNotExist)
}

// exitOfSpawn blames the command for a folder or a program that is absent, or a program that cannot be executed, as a
// shell would.
func exitOfSpawn(c *Command, err error) Exit {
	if c.Dir != "" && isNoFolder(c.Dir) {
		return Exit{Code: 1, Detail: fmt.Sprintf("cannot start in the working directory %q: the task has no such folder", c.Dir)}
	}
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

func isNoFolder(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !info.IsDir()
}
