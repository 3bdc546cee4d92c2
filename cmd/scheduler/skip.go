package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
)

func skipCommand() *cobra.Command {
	group := newRemoteCommand(&cobra.Command{Use: "skip", Short: "List, add or delete the rules that keep tasks from starting"}, listSkipRules).cmd
	remove := newRemoteCommand(&cobra.Command{
		Use: "delete NAME", Aliases: []string{"remove", "rm"}, Short: "Delete a skip rule", Args: wantArgs(1, 1, "one rule's name"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		done, err := r.DeleteSkipRule(ctx, &pb.DeleteSkipRuleRequest{Name: args[0]})
		return r.show(done, err, func(t *table) { t.line("The skip rule %q is deleted.", args[0]) })
	}).completeArgs(ruleNames)
	group.AddCommand(addSkipRuleCommand(), remove.cmd, newRemoteCommand(&cobra.Command{Use: "list", Short: "List the skip rules"}, listSkipRules).cmd)
	return group
}

func listSkipRules(ctx context.Context, r *remoteCommand, _ []string) error {
	found, err := r.ListSkipRules(ctx, &pb.ListSkipRulesRequest{})
	return r.show(found, err, func(t *table) { printSkipRules(t, found.SkipRules) })
}

func printSkipRules(t *table, rules []*pb.SkipRule) {
	printList(t, rules, "There are no skip rules.", "NAME|TASKS|COMMITS|ADDED BY|EXPIRES|REASON", func(rule *pb.SkipRule) []string {
		commits := strings.Join(mapToStrings(rule.Commits, shortCommit), " ")
		if len(rule.Commits) > 3 {
			commits = format.Count(len(rule.Commits), "commit")
		}
		return []string{rule.Name, cmp.Or(strings.Join(rule.TaskPatterns, " "), "all"), cmp.Or(commits, "all"), rule.AddedBy, cmp.Or(ago(rule.Expires), "never"), rule.Description}
	})
}

func addSkipRuleCommand() *cobra.Command {
	request := &pb.AddSkipRuleRequest{}
	var lifetime string
	r := newRemoteCommand(&cobra.Command{
		Use: "add NAME", Short: "Add a skip rule", Args: wantArgs(1, 1, "one name for the rule"),
		Long:    "A skip rule keeps the tasks that match --task from starting at the commits of --commit.\nGive at least one of the two. Without --task it covers every task, and without --commit every commit.",
		Example: "  scheduler skip add phones --task '^Test-Android' --for 2h --reason 'the lab is moving'\n  scheduler skip add bad-merge --commit 3f2a..9c1f",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Name, request.Repo = args[0], r.repo
		if r.cmd.Flags().Changed("for") {
			d, err := document.ParseDuration(lifetime)
			if err != nil {
				return fmt.Errorf("--for %w", err)
			}
			request.Expires = timestamppb.New(time.Now().Add(d))
		}
		added, err := r.AddSkipRule(ctx, request)
		if err == nil && added.MatchedTasks == 0 {
			printNote("warning: the rule matches no task of any head")
		}
		return r.show(added, err, func(t *table) { printSkipRules(t, []*pb.SkipRule{added.SkipRule}) })
	}).withRepoFlag("(default: all of them)")
	flags := r.cmd.Flags()
	flags.StringArrayVar(&request.TaskPatterns, "task", nil, "a regular `expression` that matches any part of a task's name; may be repeated")
	flags.StringArrayVar(&request.Commits, "commit", nil, "a `hash`, or GOOD..BAD for the commits after GOOD up to BAD; may be repeated")
	flags.StringVar(&lifetime, "for", "", "delete the rule after this `time`, such as 2h or 7d")
	flags.StringVar(&request.Description, "reason", "", "a `text` that is kept with the rule")
	r.completeFlag("task", taskNames)
	return r.cmd
}
