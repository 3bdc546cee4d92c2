// Package repo keeps a mirror of a git repository, and reads commits, files and trees from it. It runs the git
// program, so that users' credentials and protocols work as they do in their own shells. Only Mirror.Push writes to
// the repository itself.
//
// An Origin is the repository that is watched. A Mirror is the service's bare clone of it, which also copies a
// commit's files into the content store, and makes commits that merge or revert a change. A Replica is a remote
// worker's copy of a mirror, for tasks that need a real checkout. The submodules and the Git LFS files of checkouts are
// kept in a machine's Externals; parts.go explains how they get there.
package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// repositoryVariables are removed from git's environment, because they would point it at another repository than the
// one that we name. They are set when the program is run from a git hook, for example.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_QUARANTINE_PATH", "GIT_ATTR_SOURCE",
}

var urlCredentials = regexp.MustCompile(`(?i)(https?://)[^/@\s]+@`)

// WithoutCredentials removes the user and the password from every HTTP or HTTPS URL in a text.
func WithoutCredentials(text string) string { return urlCredentials.ReplaceAllString(text, "$1") }

// git runs the git program.
type git struct {
	// options are the arguments that come before the subcommand. They say which repository to use.
	options []string
	// variables are added to the environment, each as "NAME=VALUE".
	variables []string
	// withheld names variables of this process that git does not get.
	withheld []string
}

func gitIn(dir string) git { return git{options: []string{"-C", dir}} }

func gitOfBare(dir string) git { return git{options: []string{"--git-dir", dir}} }

// withVariables returns a git that also has some environment variables, each given as "NAME=VALUE".
func (g git) withVariables(variables ...string) git {
	g.variables = slices.Concat(g.variables, variables)
	return g
}

// with returns a git that also has some settings, each given as "KEY=VALUE".
func (g git) with(settings ...string) git {
	for _, setting := range settings {
		g.options = append(slices.Clip(g.options), "-c", setting)
	}
	return g
}

// command returns a git command that runs no hooks, never prompts, and leaves no maintenance running in the
// background.
func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	settings := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.options, settings, args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name) || slices.Contains(g.withheld, name)
	})
	cmd.Env = slices.Concat(cmd.Env, []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0"}, g.variables)
	// On TERM, git removes its lock files and ends its helpers.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	cmd.SysProcAttr = endWithService()
	return cmd
}

// run runs a subcommand, and returns its output without the final newline.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	return g.runWithInput(ctx, nil, args...)
}

func (g git) runWithInput(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var out strings.Builder
	if err := g.pipe(ctx, input, &out, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

func (g git) pipe(ctx context.Context, input io.Reader, output io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := g.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, &stderr
	if err := cmd.Run(); err != nil {
		message := strings.Join(strings.Fields(WithoutCredentials(stderr.String())), " ")
		return &gitError{command: args[0], message: message, cause: cmp.Or(ctx.Err(), err)}
	}
	return nil
}

// gitError is the failure of a git command.
type gitError struct {
	// command is the subcommand, such as "fetch".
	command string
	// message is git's standard error, on one line and without credentials.
	message string
	cause   error
}

func (e *gitError) Error() string {
	return fmt.Sprintf("git %s: %s", e.command, cmp.Or(e.message, e.cause.Error()))
}

func (e *gitError) Unwrap() error { return e.cause }

// answeredNo reports whether git has exited with 1. Many subcommands use that for an answer, and 128 for a failure.
func answeredNo(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	return exited && exit.ExitCode() == 1
}
