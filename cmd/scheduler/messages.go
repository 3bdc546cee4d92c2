package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/workers/worker"
)

// These commands pass messages between a running task and its users. The task publishes values with "report", which
// users follow with "watch". Users queue commands with "send", which the task reads with "receive".

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report KEY VALUE...", Short: "Publish a value, such as the task's progress", Args: wantArgs(2, -1, "a key and a value"),
		Long:    `Report sets a value, which the task's page and "scheduler watch" show at once.`,
		Example: "  scheduler report progress 40%",
		RunE: func(cmd *cobra.Command, args []string) error {
			return worker.Report(cmd.Context(), args[0], strings.Join(args[1:], " "))
		},
	}
	cmd.Flags().SetInterspersed(false) // a value may begin with a dash
	return cmd
}

func receiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "receive", Short: "Print the next command that the task was sent", Args: cobra.NoArgs,
		Long: `Receive prints the next command from "scheduler send". Each is delivered once, in order.
It waits until one arrives. With --timeout it exits with 1 if none does in time.`,
		Example: `  while command=$(scheduler receive) && [ "$command" != stop ]; do ...; done`,
	}
	timeout := cmd.Flags().String("timeout", "", "wait at most this `time`, such as 30s; 0 does not wait")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		wait := time.Duration(-1) // no limit
		if *timeout == "0" || *timeout == "0s" {
			wait = 0
		} else if *timeout != "" {
			wait, err = document.ParseDuration(*timeout)
			if err != nil {
				return fmt.Errorf("--timeout %w", err)
			}
		}
		command, found, err := worker.Receive(cmd.Context(), wait)
		if err != nil {
			return err
		}
		if !found {
			return exitFailure
		}
		_, err = fmt.Println(command)
		return err
	}
	return cmd
}

func sendCommand() *cobra.Command {
	return newRemoteCommand(&cobra.Command{
		Use: "send TASK TEXT...", Short: "Send a command to a running task", Args: wantArgs(2, -1, "a task's name or ID, and a text"),
		Long:    `Send queues one line of text, which the task reads with "scheduler receive". Put -- before a text that starts with a dash.`,
		Example: "  scheduler send soak stop",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		id, err := r.findAttempt(ctx, args[0], false, "")
		if err != nil {
			return err
		}
		sent, err := r.SendCommand(ctx, &pb.SendCommandRequest{TaskId: id, Text: strings.Join(args[1:], " ")})
		return r.show(sent, err, func(t *table) { t.line("Command %d is sent to task %s.", sent.Number, id) })
	}).withCommit(commitFlagUsage).completeArgs(taskNames).cmd
}

func watchCommand() *cobra.Command {
	r := newRemoteCommand(&cobra.Command{
		Use: "watch TASK [KEY]", Short: "Follow a task's process, and the values that it publishes", Args: wantArgs(1, 2, "a task's name or ID, and at most one key"),
		Long: `Watch prints each phase of a task on the service's own workers, and each new value from
"scheduler report", until the task exits. With KEY it prints just that key's values.
With --json each new state is an object on a line.`,
		Example: "  scheduler watch soak\n  scheduler watch soak progress",
	}, func(ctx context.Context, r *remoteCommand, args []string) (err error) {
		request := &pb.WatchTaskRequest{Key: strings.Join(args[1:], ""), AfterVersion: new(int64)}
		request.TaskId, err = r.findAttempt(ctx, args[0], true, "")
		if err != nil {
			return err
		}
		for last := new(pb.WatchTaskResponse); last.Ending == "" && err == nil; {
			var next *pb.WatchTaskResponse
			err = r.withRetries(ctx, func() (err error) {
				next, err = r.WatchTask(ctx, request)
				return err
			})
			if err == nil && (next.Version > last.Version || next.Ending != "") {
				err = r.show(next, nil, func(t *table) { printTaskChanges(t, last, next, request.Key != "") })
				last = next
				request.AfterVersion = &next.Version
			}
		}
		return err
	}).withCommit(commitFlagUsage).completeArgs(taskNames)
	r.noTimeout = true
	return r.cmd
}

// printTaskChanges prints the phases and values that are in next but not in last. The exit comes last, after the final
// values.
func printTaskChanges(t *table, last, next *pb.WatchTaskResponse, onlyValues bool) {
	var lines []string
	seen := len(last.Transitions)
	if next.Ending != "" {
		// An attempt that died with the service has lost its earlier phases, so its list may have shrunk. Print its exit
		// anyway.
		seen = min(seen, len(next.Transitions)-1)
	}
	for _, transition := range next.Transitions[min(seen, len(next.Transitions)):] {
		lines = append(lines, fmt.Sprintf("%s (+%s)", transition.Phase, format.PreciseElapsed(transition.Time.AsTime().Sub(next.Transitions[0].Time.AsTime()))))
	}
	var exit []string
	if onlyValues {
		lines = nil
	} else if n := len(lines); n > 0 && next.Ending != "" {
		exit = []string{lines[n-1] + ": " + strings.ReplaceAll(next.Ending, "_", " ")}
		lines = lines[:n-1]
	}
	for _, v := range next.Values {
		switch {
		case slices.ContainsFunc(last.Values, func(old *pb.TaskValue) bool { return old.Version == v.Version }):
			// This value has been printed already.
		case onlyValues:
			lines = append(lines, v.Value)
		default:
			lines = append(lines, v.Key+" = "+v.Value)
		}
	}
	for _, line := range append(lines, exit...) {
		t.row(line)
	}
}
