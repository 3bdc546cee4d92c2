// Package revert holds the record of a revert, and the rules for when a culprit is reverted and when its revert is
// taken back. Package reverter acts on them.
package revert

import (
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// Mode says how a revert reaches its branch.
type Mode string

const (
	// Propose pushes a branch with the revert, and opens a pull request if there is a git host.
	Propose Mode = "propose"
	// Land puts the revert at the front of the merge queue.
	Land Mode = "land"
)

// State says how far a revert has come.
type State string

// A revert goes through Testing, unless a person has asked for it, then Ready, and then Proposed or Queued. It can
// end from any of those.
const (
	// Testing means that the failing task runs on the reverted files.
	Testing State = "testing"
	// Ready is the stored intent to propose or queue it. That may already have happened, in part or in full.
	Ready    State = "ready"
	Proposed State = "proposed"
	Queued   State = "queued"

	Landed State = "landed"
	// Withdrawn means that the revert is not needed after all, or that a person has taken it back.
	Withdrawn State = "withdrawn"
	// Declined means that a rule, a conflict, a failure or the host has stopped it.
	Declined State = "declined"
)

// Key identifies a revert. A commit has at most one record, which is what keeps it from being reverted twice.
type Key struct {
	Repo types.Repo `json:"repo"`
	// Commit is the commit to undo.
	Commit types.CommitID `json:"commit"`
}

// Revert is the stored record of a revert.
type Revert struct {
	Key
	// Branch is the full name of the branch on which the commit is undone.
	Branch types.Ref `json:"branch"`
	Mode   Mode      `json:"mode"`
	// By is types.TheScheduler unless a person has asked for it.
	By      types.Actor `json:"by"`
	Created time.Time   `json:"created"`
	// Task and Tests are what the commit has broken, as in its culprit. They are empty if a person has asked.
	Task  types.TaskName   `json:"task,omitempty"`
	Tests []types.TestName `json:"tests,omitempty"`

	// Head is the commit that undoes Commit. It is made from Onto, Reason and Created.
	Head   types.CommitID `json:"head,omitempty"`
	Onto   types.CommitID `json:"onto,omitempty"`
	Reason string         `json:"reason,omitempty"`

	State State `json:"state"`
	// Detail says why it has ended, or why it has no pull request.
	Detail string `json:"detail,omitempty"`
	// Jobs are the try jobs that test Head, and Submissions counts how often they were started.
	Jobs        []types.JobID `json:"jobs,omitempty"`
	Submissions int           `json:"submissions,omitempty"`
	// Released is when it became Ready.
	Released time.Time          `json:"released,omitzero"`
	Entry    mergequeue.EntryID `json:"entry,omitempty"`
	// PullRequest is the number of its pull request, or zero, and URL is that one's page.
	PullRequest int64  `json:"pull_request,omitempty"`
	URL         string `json:"url,omitempty"`
}

// BranchPrefix begins the name of each branch that holds a proposed revert.
const BranchPrefix = "scheduler/revert-"

// ProposalRef returns the branch to which the revert is pushed if it is proposed.
func (r Revert) ProposalRef() types.Ref {
	return types.Ref("refs/heads/" + BranchPrefix + r.Commit.Short())
}

// Open reports whether the revert has not ended.
func (r Revert) Open() bool { return r.State != Landed && r.State != Withdrawn && r.State != Declined }

// Automatic reports whether the service has started the revert by itself.
func (r Revert) Automatic() bool { return r.By == types.TheScheduler }

// Ended returns the revert in one of the states that no other follows.
func (r Revert) Ended(state State, detail string) Revert {
	r.State, r.Detail = state, fmt.Sprintf("%.2000s", detail)
	return r
}

// Summary says in a sentence, without its full stop, how the revert stands.
func (r Revert) Summary() string {
	subject, branch := "the revert of "+r.Commit.Short(), mergequeue.ShortRef(r.Branch)
	text := map[State]string{
		Testing:   subject + " is being tested",
		Ready:     subject + " is about to be " + map[Mode]string{Propose: "proposed", Land: "queued"}[r.Mode],
		Proposed:  subject + " is proposed on the branch " + mergequeue.ShortRef(r.ProposalRef()),
		Queued:    subject + " is in the merge queue of " + branch,
		Landed:    subject + " has landed on " + branch,
		Withdrawn: subject + " was withdrawn",
		Declined:  r.Commit.Short() + " is not reverted",
	}[r.State]
	if r.Detail != "" {
		text += ": " + r.Detail
	}
	return text
}
