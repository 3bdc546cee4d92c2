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

// completer returns the words that the shell may offer for an argument or a flag.
type completer func(context.Context, *remoteCommand) []string

// completion adapts a completer to cobra. It offers nothing if the service does not answer within two seconds.
func (r *remoteCommand) completion(offer completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if r.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		r.chooseRepo(ctx)
		// Names come from untrusted commits, and some shells evaluate what they are offered, so names with shell syntax
		// are left out.
		unusable := func(name string) bool {
			return !strings.HasPrefix(name, prefix) || report.Clean(name) != name || strings.ContainsAny(name, "$`;&|<>()\\'\"")
		}
		return slices.DeleteFunc(offer(ctx, r), unusable), cobra.ShellCompDirectiveNoFileComp
	}
}

func (r *remoteCommand) completeArgs(offer completer) *remoteCommand {
	r.cmd.ValidArgsFunction = r.completion(offer)
	return r
}

func (r *remoteCommand) completeFlag(flag string, offer completer) {
	_ = r.cmd.RegisterFlagCompletionFunc(flag, r.completion(offer)) // it fails only for an unknown flag, or one that has a completer
}

func fixedWords(words ...string) completer {
	return func(context.Context, *remoteCommand) []string { return words }
}

// The completers below ignore errors. A failed call returns a nil response, whose getters return empty lists.

func taskNames(ctx context.Context, r *remoteCommand) []string {
	c, _ := r.GetCommit(ctx, &pb.GetCommitRequest{Repo: r.repo, Commit: r.commit})
	return c.GetTasks()
}

func jobNames(ctx context.Context, r *remoteCommand) []string {
	c, _ := r.GetCommit(ctx, &pb.GetCommitRequest{Repo: r.repo, Commit: r.commit})
	return c.GetJobs()
}

func taskAndJobNames(ctx context.Context, r *remoteCommand) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(taskNames(ctx, r), jobNames(ctx, r)...))))
}

func repoNames(ctx context.Context, r *remoteCommand) []string {
	status, _ := r.GetStatus(ctx, &pb.GetStatusRequest{})
	return mapToStrings(status.GetRepos(), presentURL)
}

func branchNames(ctx context.Context, r *remoteCommand) (all []string) {
	status, _ := r.GetStatus(ctx, &pb.GetStatusRequest{Repo: r.repo})
	for _, repo := range status.GetRepos() {
		all = append(all, mapToStrings(repo.Heads, (*pb.Head).GetBranch)...)
	}
	return all
}

func poolNames(ctx context.Context, r *remoteCommand) []string {
	pools, _ := r.ListPools(ctx, &pb.ListPoolsRequest{})
	return mapToStrings(pools.GetPools(), (*pb.Pool).GetName)
}

func ruleNames(ctx context.Context, r *remoteCommand) []string {
	rules, _ := r.ListSkipRules(ctx, &pb.ListSkipRulesRequest{})
	return mapToStrings(rules.GetSkipRules(), (*pb.SkipRule).GetName)
}

func machineNames(ctx context.Context, r *remoteCommand) []string {
	machines, _ := r.ListMachines(ctx, &pb.ListMachinesRequest{PageSize: 1000})
	return mapToStrings(machines.GetMachines(), (*pb.Machine).GetId)
}
