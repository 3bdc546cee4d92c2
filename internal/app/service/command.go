package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// cannotTest is the exit code with which "git bisect run" skips a commit.
const cannotTest = 125

var interpreter = regexp.MustCompile(`^((ba|da|k|z)?sh|python[\d.]*|node|ruby|perl|php)$`)

// CommandTasks returns a tasks file with one task, "command", that runs argv in
// a commit's files. A lone argument that is no file is a script for sh.
//
// The task's definition includes the variables that are passed on and a script
// that no commit holds, so that changing either discards the earlier results.
func CommandTasks(ctx context.Context, argv []string, timeout time.Duration, c *config.Config) (*repowatch.TasksFile, error) {
	task := &spec.Task{
		Name: "command", Command: slices.Clone(argv), Inputs: spec.WholeTree(), Timeout: timeout,
		Dimensions: types.Dimensions{types.Dimension("pool:" + c.Pools[0].Name)}, SkipExitCodes: []int{cannotTest},
	}
	surroundings := sha256.New()
	_, _ = fmt.Fprintf(surroundings, "%q", worker.Passed(c.Pools[0].PassEnv)) // a hash takes every write
	var err error
	switch {
	case len(argv) == 1 && strings.ContainsAny(argv[0], " \t\n;&|<>") && !isFile(argv[0]):
		task.Command, task.Script = nil, argv[0]
	case len(argv) > 1 && interpreter.MatchString(filepath.Base(argv[0])):
		task.Command[1], err = placeScript(ctx, argv[1], c.Repos[0].URL, surroundings)
	case strings.Contains(argv[0], "/"):
		task.Command[0], err = placeScript(ctx, argv[0], c.Repos[0].URL, surroundings)
	}
	if err != nil {
		return nil, err
	}
	task.Tags = map[string]string{"surroundings": fmt.Sprintf("%x", surroundings.Sum(nil))}
	file, err := spec.Link([]*spec.Task{task}, nil)
	if err != nil {
		return nil, err
	}
	file.MarkExternal()
	return &repowatch.TasksFile{File: file}, nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// placeScript returns the path under which a task finds a script that the user
// named from here. If HEAD has it, each commit's own is run. Otherwise it is this
// one, whose content is then copied to content.
func placeScript(ctx context.Context, path, repoURL string, content io.Writer) (string, error) {
	if !isFile(path) {
		return path, nil
	}
	origin, err := repo.Locate(ctx, repoURL)
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(path) {
		if inTree := origin.PathInHead(ctx, path); inTree != "" {
			return "./" + inTree, nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if _, err := io.Copy(content, file); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
