package main

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/types"
)

func machinesCommand() *cobra.Command {
	var pool, state string
	r := newRemoteCommand(&cobra.Command{
		Use: "machines", Short: "List the machines, and what they run; or take one out of service",
	}, func(ctx context.Context, r *remoteCommand, _ []string) error {
		machines, _, err := fetchPages(0, "", func(size int32, token string) ([]*pb.Machine, string, error) {
			page, err := r.ListMachines(ctx, &pb.ListMachinesRequest{Pool: pool, State: state, PageSize: size, PageToken: token})
			return page.GetMachines(), page.GetNextPageToken(), err
		})
		return r.show(&pb.ListMachinesResponse{Machines: machines}, err, func(t *table) {
			heading := "MACHINE|POOL|STATE|TASKS|DIMENSIONS"
			if slices.ContainsFunc(machines, func(m *pb.Machine) bool { return m.Note != "" }) {
				heading += "|NOTE"
			}
			printList(t, machines, "There are no such machines.", heading, func(m *pb.Machine) []string {
				return []string{m.Id, m.Pool, m.State, strconv.Itoa(len(m.Tasks)), strings.Join(m.Dimensions, ", "), m.Note}
			})
		})
	})
	r.cmd.Flags().StringVar(&pool, "pool", "", "only those of this `pool`")
	r.cmd.Flags().StringVar(&state, "state", "", "only those in this `state`: busy, idle, unused (no task fits), quarantined, draining or offline")
	r.completeFlag("pool", poolNames)
	r.completeFlag("state", fixedWords(rpc.MachineStates()...))
	r.cmd.AddCommand(
		machineActionCommand(types.ActionQuarantine, "Stop giving tasks to a worker", "is quarantined. Tasks that have started run on."),
		machineActionCommand(types.ActionRelease, "End a worker's quarantine", "is released."),
		machineActionCommand(types.ActionRestart, "Have a worker finish its tasks, and restart", "restarts once its tasks have ended."),
		machineActionCommand(types.ActionTerminate, "Have a worker finish its tasks, and exit; or forget one that is offline", "leaves once its tasks have ended."),
	)
	return r.cmd
}

// machineActionCommand returns the subcommand for one action. On success it prints the machine's name, followed by
// outcome.
func machineActionCommand(action types.Action, short, outcome string) *cobra.Command {
	var reason string
	r := newRemoteCommand(&cobra.Command{
		Use: string(action) + " MACHINE", Short: short, Args: wantArgs(1, 1, "one machine"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		done, err := r.ManageMachine(ctx, &pb.ManageMachineRequest{Machine: args[0], Action: string(action), Reason: reason})
		return r.show(done, err, func(t *table) { t.line("%s %s", args[0], outcome) })
	}).completeArgs(machineNames)
	r.cmd.Flags().StringVar(&reason, "reason", "", "a `text` that is recorded with the change")
	return r.cmd
}
