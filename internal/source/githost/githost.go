// Package githost describes what the service needs of a git host, such as GitHub or Gitea. Each package below this one
// implements Host for one kind of host, and githosttest holds the tests that all of them must pass.
//
// A "change" is what GitHub and Gitea call a pull request, and GitLab a merge request. Commits never pass through a
// Host: they are fetched and pushed with git.
package githost

import (
	"context"
	"net/http"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Host is one repository at a git host. It is safe for concurrent use.
//
// A method makes its calls once, and leaves retries to its caller. Every failed call gives an *Error. A method that
// writes can be repeated after a lost answer without doing its work twice.
type Host interface {
	// Change reads a change as it is now.
	Change(context.Context, Number) (Change, error)
	// ChangeAt returns the change whose head a ref holds, such as 7 for "refs/pull/7/head". It makes no call.
	ChangeAt(types.Ref) (number Number, found bool)
	// ChangeThatBrought returns the landed change that brought a commit to its target. The error is of the kind
	// NotFound if there is none, as for a commit that was pushed directly.
	ChangeThatBrought(context.Context, types.CommitID) (Number, error)
	// Approval says whether the host's rules for reviews hold for exactly the change's Head. An approval of an earlier
	// commit does not count. It fails if the rules cannot be read, and never guesses that there are none.
	Approval(context.Context, Change) (Approval, error)

	// Requests returns the requests that were made at or after a time on the host's clock, oldest first, whoever
	// made them. It may also return earlier ones, and may leave out those on changes that are no longer open. A comment
	// that has been edited is no request, since others than its author can edit it.
	Requests(ctx context.Context, since time.Time) ([]Request, error)
	// RetargetedAt returns when a change last got another target, on the host's clock, or the zero time if it never did.
	RetargetedAt(context.Context, Number) (time.Time, error)
	// CanWrite reports whether a user may write to the repository. A user whom the host does not know may not.
	CanWrite(context.Context, User) (bool, error)

	// SetStatus sets the status with that context on a commit. It shortens or leaves out what the host cannot show.
	SetStatus(context.Context, Status) error
	// SetComment creates the comment with that key on a change, or edits it if it exists. A comment by somebody else is
	// never taken for it. A host that cannot edit adds a new comment, unless its latest with that key says the same.
	SetComment(context.Context, Number, Comment) error
	// Propose opens a change, or returns the open change that already has that branch or commit. On Gerrit, the
	// change's head is a copy of the proposal's.
	Propose(context.Context, Proposal) (Change, error)
	// MarkLanded is called after a change has been pushed to its target. It makes the host show the change as merged,
	// or, where the host cannot, closes it with a link to the commit. It never moves the target. It leaves a change
	// open whose head has moved, because that has commits which did not land.
	MarkLanded(context.Context, Landing) error

	// ParseHook checks that a webhook's request was made with the secret, and reads it. It makes no call. The error is
	// ErrBadSignature if the check fails or the secret is empty. An event of no interest gives the zero Hint.
	ParseHook(secret string, header http.Header, body []byte) (Hint, error)
	// CheckRights finds out, without changing anything, whether the credentials suffice for some needs. The first
	// result is always for RightRead. If that has failed, it is the only one.
	CheckRights(context.Context, Needs) []RightCheck
}

// BranchRules is a Host that can tell what a branch requires without being asked about one change.
type BranchRules interface {
	// RequiresApproval reports whether a change needs an approval to land on a branch, given without "refs/heads/".
	RequiresApproval(ctx context.Context, branch string) (bool, error)
}

// Number identifies a change within its repository.
type Number int64

// User is the name by which the host knows an account.
type User string

// State says whether a change is open.
type State string

// The states of a change.
const (
	Open   State = "open"
	Merged State = "merged"
	// Closed is a change that was closed without being merged.
	Closed State = "closed"
)

// Change is a pull request, a merge request, or a change on Gerrit.
type Change struct {
	Number Number
	Head   types.CommitID
	// Ref is where Head can be fetched from the repository itself, even if the change comes from a fork.
	Ref types.Ref
	// Target is the branch that the change is for, without "refs/heads/".
	Target string
	Title  string
	Author User
	// URL is the change's page.
	URL   string
	State State
	// Draft is set if the author has marked the change as not ready.
	Draft bool
	// Stranger is set if the change comes from a fork, or if its author may not write to the repository.
	Stranger bool
}

// Approval says whether a change has the reviews that it needs.
type Approval struct {
	Holds bool
	// Missing says what is lacking unless Holds is set, as in "it has 1 of the 2 approvals that main requires".
	Missing string
}

// Proposal is a change to open, such as a revert.
type Proposal struct {
	// Branch, without "refs/heads/", has been pushed with Head as its newest commit.
	Branch string
	Head   types.CommitID
	// Target is the branch that the change is for, without "refs/heads/".
	Target      string
	Title       string
	Description Text
}

// Landing says how a change has reached its target.
type Landing struct {
	Number Number
	// Head is the commit of the change that was queued.
	Head types.CommitID
	// Commit is the commit on the target that completes the change: its merge, its squashed commit, or the last of
	// its rebased commits.
	Commit types.CommitID
}
