// Command scheduler tests a git repository's commits, newest first, and names the one that broke a task.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/document"
)

// exitStatus is an error that has been explained already, and only sets the exit status.
type exitStatus int

const (
	exitFailing exitStatus = 1
	// exitWrong is for a wrong call, file or configuration, and whatever else keeps the program from its job.
	exitWrong exitStatus = 2
)

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() { os.Exit(execute()) }

func execute() int {
	root := &cobra.Command{
		Use:   "scheduler",
		Short: "A CI task scheduler for more commits times tests than machines",
		Long: `scheduler tests a git repository's commits: the newest first, then those that
pin a failure on its culprit, then the rest.

Start with "scheduler run -- make test", or "scheduler init" and "scheduler run".`,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	root.AddCommand(runCommand(), serveCommand(), initCommand(), validateCommand(), simulateCommand(), storeCommand())
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	if problems, ok := errors.AsType[document.Problems](err); ok && problems.Error() == err.Error() {
		fmt.Fprintln(os.Stderr, err)
	} else {
		fmt.Fprintln(os.Stderr, "scheduler:", err)
	}
	return int(exitWrong)
}

// untilSignal returns a context that INT, TERM or HUP ends, with the shell's exit
// status for that signal as its cause. A second signal ends the program at once.
func untilSignal(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		received := <-signals
		signal.Stop(signals)
		cancel(exitStatus(128 + received.(syscall.Signal)))
	}()
	return ctx
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
