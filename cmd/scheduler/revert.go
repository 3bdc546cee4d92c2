package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

func revertCommand() *cobra.Command {
	request := &pb.RevertCommitRequest{}
	var land, propose bool
	r := newRemoteCommand(&cobra.Command{
		Use: "revert COMMIT", Short: "Propose or queue the revert of a commit", Args: wantArgs(1, 1, "one commit"),
		Long: `Revert makes a commit that undoes COMMIT. It pushes that to a new branch and opens a pull
request for it, or puts it at the front of the merge queue. The default is to propose it,
unless the repository has "revert: land".`,
		Example: "  scheduler revert 3f2a9c1d --reason 'it breaks the checkout'\n  scheduler revert 3f2a9c1d --land",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Repo, request.Commit = r.repo, args[0]
		if land {
			request.Mode = string(revert.Land)
		} else if propose {
			request.Mode = string(revert.Propose)
		}
		made, err := r.RevertCommit(ctx, request)
		err = r.show(made, err, func(t *table) {
			t.line("%s", format.Revert(made.Revert))
			if page := format.RevertPage(made.Revert); page != "" || made.Revert.Url != "" {
				t.line("%s", cmp.Or(made.Revert.Url, r.Server+page))
			}
		})
		if state := revert.State(made.GetRevert().GetState()); err == nil && (state == revert.Declined || state == revert.Withdrawn) {
			return exitFailure
		}
		return err
	}).withRepo()
	flags := r.cmd.Flags()
	flags.BoolVar(&land, "land", false, "put the revert at the front of the merge queue")
	flags.BoolVar(&propose, "propose", false, "push the revert to a new branch, and open a pull request")
	flags.StringVar(&request.Branch, "into", "", "undo the commit on this `branch`; the default is the main one, or else the first that has it")
	flags.StringVar(&request.Reason, "reason", "", "say why in the revert's message")
	r.cmd.MarkFlagsMutuallyExclusive("land", "propose")
	r.completeFlag("into", branchNames)
	return r.cmd
}
