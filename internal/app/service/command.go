package service

import (
	"cmp"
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
	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// skipExitCode is the exit code with which a command says that it cannot test a commit, as for "git bisect run".
const skipExitCode = 125

// interpreter matches the programs whose first argument is a script.
var interpreter = regexp.MustCompile(`^((ba|da|k|z)?sh|python[\d.]*|node|ruby|perl|php)$`)

// interpreterOption matches the common options that come before a script, as in "bash -e" and "python -u".
var interpreterOption = regexp.MustCompile(`^-([euvwxB]+|[euvx]*o)$`)

// Command is the task that "scheduler run -- COMMAND" describes by its flags and arguments.
type Command struct {
	// Name is the task's name. The default is "command".
	Name    types.TaskName
	Argv    []string
	Timeout time.Duration
	// Reports and Rerun are as the keys of a tasks file.
	Reports []string
	Rerun   string
	// Measures are the numbers to read from each run.
	Measures []spec.Measure
}

// CommandTasks returns the tasks file for "scheduler run -- COMMAND". Its one task runs argv among a
// commit's files. A single argument that looks like shell syntax, and names no file, is run by sh.
//
// A result also depends on the environment variables that are passed on, and on the user's script if that is not
// committed. A hash of both is part of the task's definition, so changing either discards the earlier results.
func CommandTasks(ctx context.Context, command Command, c *config.Config) (*repowatch.TasksFile, error) {
	argv := command.Argv
	task := &spec.Task{
		Name: cmp.Or(command.Name, "command"), Command: slices.Clone(argv), Inputs: spec.WholeTree(), Timeout: command.Timeout, Measures: command.Measures,
		Dimensions: types.Dimensions{types.Dimension("pool:" + c.Pools[0].Name)}, SkipExitCodes: []int{skipExitCode},
	}
	for _, pattern := range command.Reports {
		if err := task.AddReport(pattern); err != nil {
			return nil, fmt.Errorf("--report: %w", err)
		}
	}
	if command.Rerun != "" {
		task.Rerun = &spec.Rerun{Script: command.Rerun}
	}
	surroundings := sha256.New()
	_, _ = fmt.Fprintf(surroundings, "%q", worker.PassedEnv(c.Pools[0].PassEnv)) // Writing to a hash cannot fail.
	origin, err := repo.Locate(ctx, c.Repos[0].URL)
	if err != nil {
		return nil, err
	}
	script := scriptArgument(argv)
	switch {
	case len(argv) == 1 && strings.ContainsAny(argv[0], " \t\n;&|<>") && !isFile(argv[0]):
		task.Command, task.Script = nil, argv[0]
	case script > 0 || strings.Contains(argv[0], "/"):
		task.Command, err = placeScript(ctx, argv, script, origin, surroundings, c.ContainersOf(c.Pools[0]).AreNeededBy(task))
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
	return &repowatch.TasksFile{File: file, Warnings: commandWarnings(task, origin.WorkTree)}, nil
}

// scriptArgument returns the index of the argument that an interpreter would take as its script, or 0 if the program
// is no interpreter.
func scriptArgument(argv []string) int {
	if !interpreter.MatchString(filepath.Base(argv[0])) {
		return 0
	}
	for i := 1; i < len(argv); i++ {
		if !interpreterOption.MatchString(argv[i]) {
			return i
		}
		if strings.HasSuffix(argv[i], "o") {
			i++ // the name of the option, such as "pipefail"
		}
	}
	return 0
}

// commandWarnings names the ways in which the command could pass at a commit that is broken.
func commandWarnings(task *spec.Task, workTree string) (warnings document.Problems) {
	warn := func(line int, cause string) {
		warnings = append(warnings, document.Problem{File: string(task.Name), Line: line, Cause: cause})
	}
	if found := cmp.Or(shell.IgnoredFailure(task.Script), shell.IgnoredFailureIn(task.Command)); found.Line > 0 {
		warn(found.Line, found.Warning("the task"))
	}
	args := append([]string{task.Script}, task.Command...)
	if slices.Contains(args, copyAndRun) {
		args = slices.Delete(args, 0, slices.Index(args, copyAndRun)+3) // up to the file that is copied
	}
	if workTree != "" && slices.ContainsFunc(args, func(arg string) bool { return mentionsFolder(arg, workTree) }) {
		warn(1, fmt.Sprintf("this uses your working tree, %s, which is the same for every commit; the commit's files are in the folder that the command starts in", workTree))
	}
	return warnings
}

// mentionsFolder reports whether an argument has the absolute path of a folder, or leads into it through a link.
func mentionsFolder(arg, folder string) bool {
	mention := regexp.MustCompile(`(^|[^\w./-])` + regexp.QuoteMeta(strings.ToValidUTF8(folder, "")) + `($|[^\w.-])`)
	resolved, err := filepath.EvalSymlinks(arg)
	return mention.MatchString(arg) || err == nil && mention.MatchString(resolved)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// copyAndRun is a script for sh. It copies the file $1 to the path $2, and then runs its other arguments. If it
// cannot copy the file, as when a commit has a folder of that name, it exits with skipExitCode.
const copyAndRun = `{ mkdir -p "$(dirname "$2")" && rm -f "$2" && cp -p "$1" "$2"; } || exit 125; shift 2; exec "$@"`

// placeScript returns the command with which a task runs the user's script, whose path is argv[i].
//
// If the path is relative and the script is committed at HEAD, each commit runs its own version. Otherwise every
// commit runs the user's file, and that file's bytes are written to content. A file inside the working tree is first
// copied to the same place among the commit's files. Scripts often find the files to test from their own location,
// and would otherwise test the working tree at every commit. For a task in a container, the command itself holds the file.
func placeScript(ctx context.Context, argv []string, i int, origin repo.Origin, content io.Writer, inContainer bool) ([]string, error) {
	command, path := slices.Clone(argv), argv[i]
	if !isFile(path) || inContainer && systemPath.MatchString(path) && origin.PathAmongSources(ctx, path) == "" {
		return command, nil
	}
	if !filepath.IsAbs(path) {
		if inTree := origin.PathInHead(ctx, path); inTree != "" {
			command[i] = "./" + inTree
			return command, nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := io.Copy(content, file); err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	inTree := origin.PathAmongSources(ctx, absolute)
	if inContainer {
		command[i] = "./" + cmp.Or(inTree, carriedFolder+"/"+filepath.Base(absolute))
		return carryScript(command, i, absolute)
	}
	if inTree == "" {
		command[i] = absolute
		return command, nil
	}
	command[i] = "./" + inTree
	return slices.Concat([]string{"sh", "-c", copyAndRun, "sh", absolute, command[i]}, command), nil
}
