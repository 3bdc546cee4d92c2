package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/report"
)

// names returns what the service offers for the shell to complete.
type names func(context.Context, *remote) []string

// completion offers nothing if the service does not answer at once.
func (r *remote) completion(offer names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		if r.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		// Names come from commits, and some shells expand what they are offered.
		unfit := func(name string) bool {
			return !strings.HasPrefix(name, begun) || report.Clean(name) != name || strings.ContainsAny(name, "$`;&|<>()\\'\"")
		}
		return slices.DeleteFunc(offer(ctx, r), unfit), cobra.ShellCompDirectiveNoFileComp
	}
}

func (r *remote) completeArgs(offer names) *remote {
	r.cmd.ValidArgsFunction = r.completion(offer)
	return r
}

func (r *remote) completeFlag(flag string, offer names) {
	_ = r.cmd.RegisterFlagCompletionFunc(flag, r.completion(offer)) // the flag exists, and has no other
}

func fixed(words ...string) names { return func(context.Context, *remote) []string { return words } }

func each[T any](items []T, name func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}

// In these, an error leaves the answer nil, whose lists are empty.

func taskNames(ctx context.Context, r *remote) []string {
	c, _ := r.GetCommit(ctx, &pb.GetCommitRequest{Repo: r.repo, Commit: r.commit})
	return c.GetTasks()
}

func jobNames(ctx context.Context, r *remote) []string {
	c, _ := r.GetCommit(ctx, &pb.GetCommitRequest{Repo: r.repo, Commit: r.commit})
	return c.GetJobs()
}

func taskAndJobNames(ctx context.Context, r *remote) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(taskNames(ctx, r), jobNames(ctx, r)...))))
}

func repoNames(ctx context.Context, r *remote) []string {
	status, _ := r.GetStatus(ctx, &pb.GetStatusRequest{})
	return each(status.GetRepos(), (*pb.Repo).GetName)
}

func branchNames(ctx context.Context, r *remote) (all []string) {
	status, _ := r.GetStatus(ctx, &pb.GetStatusRequest{Repo: r.repo})
	for _, repo := range status.GetRepos() {
		all = append(all, each(repo.Heads, (*pb.Head).GetBranch)...)
	}
	return all
}

func poolNames(ctx context.Context, r *remote) []string {
	pools, _ := r.ListPools(ctx, &pb.ListPoolsRequest{})
	return each(pools.GetPools(), (*pb.Pool).GetName)
}

func ruleNames(ctx context.Context, r *remote) []string {
	rules, _ := r.ListSkipRules(ctx, &pb.ListSkipRulesRequest{})
	return each(rules.GetSkipRules(), (*pb.SkipRule).GetName)
}

func machineNames(ctx context.Context, r *remote) []string {
	machines, _ := r.ListMachines(ctx, &pb.ListMachinesRequest{PageSize: 1000})
	return each(machines.GetMachines(), (*pb.Machine).GetId)
}
