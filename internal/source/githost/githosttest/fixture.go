// Package githosttest holds the tests that every githost.Host must pass. A host's own test calls Run with a way to
// make a Fixture, on the real host where it can be run, and otherwise on a stand-in that follows its documentation.
package githosttest

import (
	"net/http"
	"testing"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// The users that every fixture has. The host under test acts as a further account, which has all rights.
const (
	// Writer and Reviewer may write to the repository, and approve changes.
	Writer   githost.User = "writer"
	Reviewer githost.User = "reviewer"
	// Stranger may read the repository and comment, and opens changes from a fork if the host has forks.
	Stranger githost.User = "stranger"
)

// Target is the branch that every fixture's repository has.
const Target = "main"

// Fixture is a fresh repository at a host, and does there what people would. A method returns once the host shows
// its effect, and fails the test if it cannot do its work.
type Fixture interface {
	// Host returns a new client with all rights.
	Host() githost.Host
	// HostWithBadToken returns a client whose credentials the host does not accept.
	HostWithBadToken() githost.Host
	// HostThatOnlyReads returns a client that may read the repository, and nothing else.
	HostThatOnlyReads() githost.Host

	// OpenChange opens a change of one commit for Target.
	OpenChange(author githost.User, title string) (githost.Number, types.CommitID)
	// Push gives a change a new head, as its author.
	Push(githost.Number) types.CommitID
	// Retarget moves a change to Target from another branch.
	Retarget(githost.Number)
	// MarkDraft marks a change as not ready.
	MarkDraft(githost.Number)
	// Close closes a change without merging it.
	Close(githost.Number)
	// PushBranch pushes a branch that is one commit ahead of Target, and does whatever else must come before Propose.
	PushBranch(name string) types.CommitID
	// Land pushes a change to Target with git, as the merge queue does, and returns Target's new head. That is a merge
	// of the change's head or, with squash, a commit that has only Target's old head as its parent.
	Land(change githost.Number, squash bool) types.CommitID

	// RequireApproval makes Target require one approval.
	RequireApproval()
	// Approve approves a change's current head, as far as the host lets that user.
	Approve(githost.Number, githost.User)
	// Ask makes a request in the host's way: by a comment, or by a vote.
	Ask(githost.Number, githost.User, githost.Action)
	// Say writes a comment.
	Say(change githost.Number, author githost.User, body string)

	// Comments returns the bodies of the comments that the host under test has written on a change, oldest first.
	Comments(githost.Number) []string
	// Status returns the State, Description and URL that the host shows for a context on a commit. A host that has no
	// state for Errored shows Failure.
	Status(commit types.CommitID, context string) githost.Status
	// Hook calls act, and returns the webhook's request that the host sends for it, made with the secret. act makes
	// one call of Ask.
	Hook(secret string, act func()) (http.Header, []byte)
}

// Traits say where a host differs from the usual.
type Traits struct {
	// CannotEditComments is set if SetComment adds a comment for each new text.
	CannotEditComments bool
	// HookSecretIsSentPlain is set if a webhook carries the secret itself, rather than a signature of its body.
	HookSecretIsSentPlain bool
	// ProposalIsCopied is set if the head of a proposed change is a copy of the proposal's commit.
	ProposalIsCopied bool
}

// Run runs the tests, each with a fixture of its own.
func Run(t *testing.T, traits Traits, newFixture func(*testing.T) Fixture) {
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			fixture := newFixture(t)
			test.run(&suite{T: t, Fixture: fixture, Traits: traits, host: fixture.Host()})
		})
	}
}
