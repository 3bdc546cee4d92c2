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

// skipExitCode is the exit code with which a command says that it cannot test a commit, as for "git bisect run".
const skipExitCode = 125

// interpreter matches the programs whose first argument is a script.
var interpreter = regexp.MustCompile(`^((ba|da|k|z)?sh|python[\d.]*|node|ruby|perl|php)$`)

// CommandTasks returns the tasks file for "scheduler run -- COMMAND". Its one task, "command", runs argv among a
// commit's files. A single argument that looks like shell syntax, and names no file, is run by sh.
//
// A result also depends on the environment variables that are passed on, and on the user's script if that is not
// committed. A hash of both is part of the task's definition, so changing either discards the earlier results.
func CommandTasks(ctx context.Context, argv []string, timeout time.Duration, c *config.Config) (*repowatch.TasksFile, error) {
	task := &spec.Task{
		Name: "command", Command: slices.Clone(argv), Inputs: spec.WholeTree(), Timeout: timeout,
		Dimensions: types.Dimensions{types.Dimension("pool:" + c.Pools[0].Name)}, SkipExitCodes: []int{skipExitCode},
	}
	surroundings := sha256.New()
	_, _ = fmt.Fprintf(surroundings, "%q", worker.PassedEnv(c.Pools[0].PassEnv)) // Writing to a hash cannot fail.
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

// placeScript turns the path of a script, as the user gave it, into the path at which a task finds that script. If
// the script is committed at HEAD, the result is relative, so each commit runs its own version. Otherwise every
// commit runs the user's file, and that file's bytes are written to content.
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
