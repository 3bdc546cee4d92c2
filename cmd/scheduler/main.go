// Command scheduler tests a git repository's commits, newest first, and names the one that broke a task.
//
// This package only reads flags and prints results. Each command, or family of commands, has a file, and is added to
// the root in execute. The commands are of three kinds. "run", "bisect", "serve" and "worker" host a service or a worker in this
// process. Clients such as "status" and "trigger" call the API of a running service, and are built with
// newRemoteCommand. Tools such as "validate" and "store copy" work directly on files and stores.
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

// exitStatus is an error that only sets the exit status. The command has already printed the reason.
type exitStatus int

const (
	// exitFailure means that the command did its work and the answer is no, as when a job or a check fails.
	exitFailure exitStatus = 1
	// exitError means that the command could not do its work, as with wrong flags or an invalid file.
	exitError exitStatus = 2
)

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() { os.Exit(execute()) }

// execute runs the command that the arguments name, prints its error if any, and returns the exit status.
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
	group("Run and set up:", runCommand(), bisectCommand(), serveCommand(), workerCommand(), initCommand(), validateCommand(), schemaCommand(), doctorCommand(),
		simulateCommand(), backupCommand(), restoreCommand(), storeCommand(), tokenCommand(), versionCommand())
	group("Ask a running service:", statusCommand(), whyCommand(), logsCommand(), watchCommand(), outputsCommand(), jobsCommand(), tasksCommand(),
		queueCommand(), testsCommand(), measuresCommand(), culpritsCommand(), flakesCommand(), machinesCommand(), poolsCommand(), changesCommand())
	group("Tell a running service:", triggerCommand(), tryCommand(), landCommand(), revertCommand(), cancelCommand(), sendCommand(), skipCommand(), muteCommand(), claimCommand(),
		pauseCommand(), resumeCommand(), fetchCommand())
	group("Within a task:", splitCommand(), reportCommand(), receiveCommand())
	root.AddCommand(runnerCommand())
	err := root.Execute()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if problems, ok := errors.AsType[document.Problems](err); ok && problems.Error() == err.Error() {
		// Each line already begins with its file and line number, as editors expect.
		fmt.Fprintln(os.Stderr, err)
	} else {
		// The error may quote text from an untrusted commit, so terminal escapes are removed.
		fmt.Fprintln(os.Stderr, "scheduler:", strings.Join(mapToStrings(strings.Split(err.Error(), "\n"), report.Clean), "\n"))
	}
	return int(exitError)
}

// signalContext returns a context that ends on SIGINT, SIGTERM or one of the other signals. Its cause is the exit
// status that a shell reports for that signal. A second signal ends the program at once.
func signalContext(parent context.Context, others ...os.Signal) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	for _, other := range others {
		if !signal.Ignored(other) { // nohup ignores SIGHUP, and Notify would undo that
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
