package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

func claimCommand() *cobra.Command {
	group := newRemoteCommand(&cobra.Command{Use: "claim", Short: "List, add or delete the notes that say who is working on a failure"}, listClaims).withRepo().cmd
	group.AddCommand(addClaimCommand(), deleteClaimCommand(), newRemoteCommand(&cobra.Command{Use: "list", Short: "List the claims"}, listClaims).withRepo().cmd)
	return group
}

func listClaims(ctx context.Context, r *remoteCommand, _ []string) error {
	found, err := r.ListClaims(ctx, &pb.ListClaimsRequest{Repo: r.repo})
	return r.show(found, err, func(t *table) { printClaims(t, found.Claims) })
}

func printClaims(t *table, claims []*pb.Claim) {
	where := taskLabels(claims)
	printList(t, claims, "Nobody has claimed a failure.", "FAILURE|BRANCH|WHO|WHEN|MESSAGE", func(c *pb.Claim) []string {
		return []string{where(c.Repo, format.Claimed(c)), c.Branch, c.AddedBy, ago(c.Added), c.Message}
	})
}

func addClaimCommand() *cobra.Command {
	request := &pb.AddClaimRequest{}
	r := newRemoteCommand(&cobra.Command{
		Use: "add TASK", Short: "Note that you are working on a failure", Args: wantArgs(1, 1, "one task's name"),
		Long:    "Others see the note in \"scheduler status\" and on the grid. It lapses once the failure is fixed.",
		Example: "  scheduler claim add unit --test TestCheckout -m 'a fix is in review'",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Task, request.Repo = args[0], r.repo
		added, err := r.AddClaim(ctx, request)
		return r.show(added, err, func(t *table) { printClaims(t, added.Claims) })
	}).withRepo().completeArgs(taskNames)
	flags := r.cmd.Flags()
	flags.StringArrayVar(&request.Tests, "test", nil, "claim only this `test`; it may be repeated (default: all that fails in the task)")
	flags.StringVar(&request.Branch, "branch", "", "the `branch` where it fails (default: the first that has the failure, starting with the main one)")
	flags.StringVarP(&request.Message, "message", "m", "", "a `text` for the others")
	return r.cmd
}

func deleteClaimCommand() *cobra.Command {
	var test, branch string
	r := newRemoteCommand(&cobra.Command{
		Use: "delete TASK", Aliases: []string{"remove", "rm"}, Short: "Withdraw a claim", Args: wantArgs(1, 1, "one task's name"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		all, err := r.ListClaims(ctx, &pb.ListClaimsRequest{Repo: r.repo})
		if err != nil {
			return err
		}
		chosen, err := chooseClaims(all.Claims, args[0], test, branch)
		if err != nil {
			return err
		}
		for _, c := range chosen {
			if _, err := r.DeleteClaim(ctx, &pb.DeleteClaimRequest{Id: c.Id}); err != nil {
				return err
			}
		}
		return r.show(&pb.ListClaimsResponse{Claims: chosen}, nil, func(t *table) {
			for _, c := range chosen {
				t.line("The claim of %s on %s is withdrawn.", c.AddedBy, format.Claimed(c))
			}
		})
	}).withRepo().completeArgs(taskNames)
	r.cmd.Flags().StringVar(&test, "test", "", "a `test` of the claim, if the task has several claims")
	r.cmd.Flags().StringVar(&branch, "branch", "", "the claim's `branch`, if the task has claims on several")
	return r.cmd
}

// chooseClaims returns the claims on a task and its variants. They must be one person's, on one branch, so that
// nobody withdraws another's claim along with their own. test and branch may be empty.
func chooseClaims(all []*pb.Claim, task, test, branch string) ([]*pb.Claim, error) {
	selects := spec.Selector(format.SuiteOf(task))
	chosen := slices.DeleteFunc(slices.Clone(all), func(c *pb.Claim) bool {
		hasTest := slices.ContainsFunc(c.Tests, func(name string) bool { return testresult.Selects(test, types.TestName(name)) })
		return !selects(c.Task) || test != "" && !hasTest || branch != "" && c.Branch != branch
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf(`there is no such claim on %q; "scheduler claim" lists them`, task)
	}
	first := chosen[0]
	if slices.ContainsFunc(chosen, func(c *pb.Claim) bool {
		return c.AddedBy != first.AddedBy || c.Repo != first.Repo || c.Branch != first.Branch
	}) {
		return nil, fmt.Errorf(`%d claims fit, which "scheduler claim" lists; choose with the task's full name, --test, --branch or --repo`, len(chosen))
	}
	return chosen, nil
}
