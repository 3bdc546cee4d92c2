// Package repo keeps a mirror of a git repository, and reads commits, files and
// trees from it. It runs the git program, so that users' credentials and
// protocols work as they do for them. The repository itself is only read.
package repo

import (
	"bytes"
	"cmp"
	"context"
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

// placeVariables would point git at another repository than the one we name, as they do inside a hook.
var placeVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_QUARANTINE_PATH",
}

var credentials = regexp.MustCompile(`(?i)(https?://)[^/@\s]+@`)

// WithoutCredentials takes the user and the password out of any URLs in a text.
func WithoutCredentials(text string) string { return credentials.ReplaceAllString(text, "$1") }

// git runs git with some leading arguments that say where.
type git []string

func gitIn(dir string) git { return git{"-C", dir} }

func gitOfBare(dir string) git { return git{"--git-dir", dir} }

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	settings := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"}
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g, settings, args)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(placeVariables, name)
	})
	cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0")
	// On TERM, git removes its lock files and ends its helpers.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay, cmd.SysProcAttr = 2*time.Second, endWithService()
	return cmd
}

// run returns what git printed, less the final newline.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, nil, args...)
}

func (g git) feed(ctx context.Context, input io.Reader, args ...string) (string, error) {
	var out strings.Builder
	if err := g.pipe(ctx, input, &out, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(out.String(), "\n"), nil
}

func (g git) pipe(ctx context.Context, input io.Reader, output io.Writer, args ...string) error {
	var complaint bytes.Buffer
	cmd := g.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, &complaint
	if err := cmd.Run(); err != nil {
		said := strings.Join(strings.Fields(WithoutCredentials(complaint.String())), " ")
		return &gitError{command: args[0], said: said, cause: cmp.Or(ctx.Err(), err)}
	}
	return nil
}

type gitError struct {
	command, said string
	cause         error
}

func (e *gitError) Error() string {
	return fmt.Sprintf("git %s: %s", e.command, cmp.Or(e.said, e.cause.Error()))
}

func (e *gitError) Unwrap() error { return e.cause }
