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
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/workers/executable"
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
		SilenceUsage: true, SilenceErrors: true, Version: executable.Version(),
	}
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run and set up:", runCommand(), serveCommand(), workerCommand(), initCommand(), validateCommand(), schemaCommand(), doctorCommand(),
		simulateCommand(), storeCommand(), tokenCommand(), versionCommand())
	group("Ask a running service:", statusCommand(), whyCommand(), logsCommand(), watchCommand(), outputsCommand(), jobsCommand(), tasksCommand(),
		culpritsCommand(), flakesCommand(), machinesCommand(), poolsCommand(), changesCommand())
	group("Tell a running service:", triggerCommand(), tryCommand(), cancelCommand(), sendCommand(), skipCommand(), pauseCommand(), resumeCommand(), fetchCommand())
	group("Within a task:", reportCommand(), receiveCommand())
	root.AddCommand(runnerCommand())
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	if problems, ok := errors.AsType[document.Problems](err); ok && problems.Error() == err.Error() {
		fmt.Fprintln(os.Stderr, err)
	} else {
		// It may repeat what a stranger's commit says.
		fmt.Fprintln(os.Stderr, "scheduler:", strings.Join(each(strings.Split(err.Error(), "\n"), report.Clean), "\n"))
	}
	return int(exitWrong)
}

// untilSignal returns a context that INT, TERM or another signal ends, with the shell's exit
// status for that signal as its cause. A second signal ends the program at once.
func untilSignal(parent context.Context, others ...os.Signal) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	for _, other := range others {
		if !signal.Ignored(other) { // as HUP is under nohup
			signal.Notify(signals, other)
		}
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
