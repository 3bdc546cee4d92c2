package web

import (
	"fmt"
	"net/http"
	"net/url"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

// These bound the hidden fields of the form that claims a break. A failure with more tests is claimed as a whole.
const (
	maxClaimedTasks = 100
	maxClaimedTests = 50
)

// claimForms handles the home page's forms that add and withdraw claims.
type claimForms struct{ api pb.ClaimServiceHandler }

// claimFields returns the hidden fields that say what a break consists of: "task", and "test TASK" for each task's tests.
func claimFields(b format.Break) url.Values {
	fields := url.Values{}
	for _, f := range b.Failures[:min(len(b.Failures), maxClaimedTasks)] {
		fields.Add("task", f.Task)
		if len(f.Tests) <= maxClaimedTests {
			fields["test "+f.Task] = f.Tests
		}
	}
	return fields
}

func (p claimForms) add(r *request) error {
	tasks := r.http.Form["task"]
	if len(tasks) == 0 || len(tasks) > maxClaimedTasks {
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the form must name from 1 to %d tasks", maxClaimedTasks))
	}
	// Some of the failures may have been fixed since the page was made. That is an error only if no claim is made.
	var refusals []error
	for _, task := range tasks {
		_, err := p.api.AddClaim(r.ctx, &pb.AddClaimRequest{
			Repo: r.Field("repo"), Branch: r.Field("branch"), Task: task, Tests: r.http.Form["test "+task], Message: r.Field("message"),
		})
		if err == nil {
			continue
		}
		if status, _ := r.pages.options.DescribeError(err); status != http.StatusNotFound {
			return err
		}
		refusals = append(refusals, err)
	}
	if len(refusals) == len(tasks) {
		return refusals[0]
	}
	return r.redirect(link("/", "repo", r.Field("repo"), "branch", r.Field("branch")))
}

func (p claimForms) withdraw(r *request) error {
	done, err := p.api.DeleteClaim(r.ctx, &pb.DeleteClaimRequest{Id: r.Field("id")})
	if err != nil {
		return err
	}
	return r.redirect(link("/", "repo", done.Claim.Repo, "branch", done.Claim.Branch))
}
