package service

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/internal/watch"
	"github.com/scheduler/scheduler/types"
)

// cannotTest is the exit code with which "git bisect run" skips a commit.
const cannotTest = 125

// CommandTasks returns a tasks file with one task, "command", that runs argv in a commit's files.
//
// A lone argument that is no file is a script for sh. A program given by a
// relative path that git does not track is taken from here, since no commit has it.
func CommandTasks(ctx context.Context, argv []string, timeout time.Duration, c *config.Config) (*watch.TasksFile, error) {
	task := &spec.Task{
		Name: "command", Command: slices.Clone(argv), Inputs: spec.WholeTree(), Timeout: timeout,
		Dimensions: types.Dimensions{types.Dimension("pool:" + c.Pools[0].Name)}, SkipExitCodes: []int{cannotTest},
	}
	info, err := os.Stat(argv[0])
	switch isFile := err == nil && !info.IsDir(); {
	case !isFile && len(argv) == 1 && strings.ContainsAny(argv[0], " \t\n;&|<>"):
		task.Command, task.Script = nil, argv[0]
	case isFile && strings.Contains(argv[0], "/") && !filepath.IsAbs(argv[0]):
		origin, err := repo.Locate(ctx, c.Repos[0].URL)
		if err != nil {
			return nil, err
		}
		if origin.Local && !origin.HeadHas(ctx, argv[0]) {
			if task.Command[0], err = filepath.Abs(argv[0]); err != nil {
				return nil, err
			}
		}
	}
	file, err := spec.Link([]*spec.Task{task}, nil)
	if err != nil {
		return nil, err
	}
	file.MarkExternal()
	return &watch.TasksFile{File: file}, nil
}
