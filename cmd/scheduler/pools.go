package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

func poolsCommand() *cobra.Command {
	return newRemoteCommand(&cobra.Command{
		Use: "pools", Short: "List the pools, with their backlogs and waits",
	}, func(ctx context.Context, r *remoteCommand, _ []string) error {
		found, err := r.ListPools(ctx, &pb.ListPoolsRequest{})
		return r.show(found, err, func(t *table) {
			for i, pool := range found.Pools {
				if i > 0 {
					t.row()
				}
				printPool(t, pool)
			}
		})
	}).cmd
}

func printPool(t *table, pool *pb.Pool) {
	t.line("%s: %s, %d idle; %d running, %d waiting", pool.Name, format.Count(int(pool.Machines), "machine"), pool.IdleMachines, pool.Running, pool.Waiting)
	if p := pool.Pause; p != nil {
		t.row(describePause(p))
	}
	if pool.Error != "" {
		t.line("In trouble: %s", pool.Error)
	}
	if pool.Quota != nil {
		t.line("Its quota is full: %s", format.Quota(pool.Quota))
	}
	printList(t, pool.Demands, "No task asks for it.", "MACHINES|RUNNING|WAITING|LONGEST WAIT|MEDIAN WAIT|TASKS ASK FOR", func(d *pb.Demand) []string {
		row := []string{fmt.Sprint(d.Machines), fmt.Sprint(d.Running), fmt.Sprint(d.Waiting), "", "", format.Requirements(d)}
		if d.LongestWaitSeconds > 0 {
			row[3] = formatSeconds(d.LongestWaitSeconds)
		}
		if d.MedianWaitSeconds != nil {
			row[4] = formatSeconds(*d.MedianWaitSeconds)
		}
		if d.Obstacle != "" {
			row[5] += " (" + d.Obstacle + ")"
		}
		return row
	})
}

func pauseCommand() *cobra.Command {
	var reason string
	r := newRemoteCommand(&cobra.Command{
		Use: "pause POOL", Short: "Start no more tasks in a pool", Args: wantArgs(1, 1, "one pool"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		done, err := r.PausePool(ctx, &pb.PausePoolRequest{Pool: args[0], Reason: reason})
		return r.show(done, err, func(t *table) { t.line("Pool %s is paused. Tasks that have started run on.", args[0]) })
	}).completeArgs(poolNames)
	r.cmd.Flags().StringVar(&reason, "reason", "", "a `text` that is shown with the paused pool")
	return r.cmd
}

func resumeCommand() *cobra.Command {
	return newRemoteCommand(&cobra.Command{
		Use: "resume POOL", Short: "Let a paused pool start tasks again", Args: wantArgs(1, 1, "one pool"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		done, err := r.ResumePool(ctx, &pb.ResumePoolRequest{Pool: args[0]})
		return r.show(done, err, func(t *table) { t.line("Pool %s is running.", args[0]) })
	}).completeArgs(poolNames).cmd
}
