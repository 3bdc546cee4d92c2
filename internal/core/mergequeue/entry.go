// Package mergequeue holds the changes that wait to land on a branch, and decides what is merged and pushed next.
//
// The queue of one target branch is tested as a Line: the target's head, and then one speculative commit for each
// waiting change. The planner chooses the runs on that line, and gives a Verdict. Like the planner, this package has
// no I/O, clock or goroutine, so the service and the simulator drive the same decisions.
package mergequeue

import (
	"time"

	"github.com/scheduler/scheduler/types"
)

// Target is a branch that changes land on.
type Target struct {
	Repo types.Repo `json:"repo"`
	// Branch is the full name, such as refs/heads/main.
	Branch types.Ref `json:"branch"`
}

// EntryID names one stay of a change in a queue. A change that is queued again gets a new one.
type EntryID string

// State says whether an entry still waits, or how it has ended.
type State string

// These are the states of an entry. Only Waiting is followed by another.
const (
	Waiting  State = "waiting"
	Landed   State = "landed"
	Rejected State = "rejected"
	Removed  State = "removed"
)

// Method says how a change is put on top of its target.
type Method string

// These are the methods. All of them keep the change's authors.
const (
	Merge  Method = "merge"
	Squash Method = "squash"
	Rebase Method = "rebase"
)

// Priority orders the waiting entries. A higher one goes first, and equal ones go in the order of their arrival.
type Priority int

// These are the priorities that have a name. Any other number works too.
const (
	Normal Priority = 0
	Urgent Priority = 100
)

// Entry is a change that is, or was, in a queue. It is stored, and holds every value that its speculative commit is
// made from, so that the same commit can be made again after a restart.
type Entry struct {
	ID EntryID `json:"id"`
	Target
	// Ref is where the change came from, and Head is the commit that was approved. No other commit can land.
	Ref  types.Ref      `json:"ref"`
	Head types.CommitID `json:"head"`
	// Name is what the request called the change, such as "fix" or "7". A revert has none.
	Name string `json:"name,omitempty"`
	// Revert is set if Head is a revert that we have made, and that no ref of the remote has. Ref is then a RevertRef.
	Revert *Revert `json:"revert,omitempty"`
	// Commits holds the commits that the change had, and its target lacked, when it was queued: at most MaxCommits,
	// newest first. They show which changes contain each other.
	Commits []types.CommitID `json:"commits,omitempty"`
	// Title is one line that says what the change does.
	Title string `json:"title"`
	// URL is the change's page on its git host, if it has one.
	URL string `json:"url,omitempty"`
	// Untrusted is set if a stranger may have written the change. It keeps the limits of a try job until it has landed.
	Untrusted bool        `json:"untrusted,omitempty"`
	Method    Method      `json:"method"`
	Priority  Priority    `json:"priority,omitempty"`
	By        types.Actor `json:"by"`
	Enqueued  time.Time   `json:"enqueued"`
	// HostRequest identifies the comment or the vote at the git host that has queued the change, if one has.
	HostRequest string `json:"host_request,omitempty"`
	// Arrival orders the waiting entries of one priority. Enqueued cannot, since a clock may go back.
	Arrival int64 `json:"arrival"`

	// PushedAs is the stored intent to push: the commits of this change that may have been sent to the target. If the
	// target has one of them, the change has landed, whether or not the push was answered.
	PushedAs []types.CommitID `json:"pushed_as,omitempty"`
	// Leaving is why the entry is removed unless it turns out to have landed. It is set if it could not be removed at
	// once, because it was being pushed.
	Leaving string `json:"leaving,omitempty"`

	State State     `json:"state"`
	Ended time.Time `json:"ended,omitzero"`
	// Reason says in a sentence why the entry was rejected or removed, or how it has landed without a push of its own.
	Reason string `json:"reason,omitempty"`
	// Failure is set if a task has rejected the entry.
	Failure *Failure `json:"failure,omitempty"`
	// Conflicts names the files that could not be merged, if that has rejected the entry.
	Conflicts []string `json:"conflicts,omitempty"`
	// LandedAs is the commit of the target that brought the change.
	LandedAs types.CommitID `json:"landed_as,omitempty"`
	// LandedOn is the commit before the change. It is known only if the change had a step, and its push was answered.
	LandedOn types.CommitID `json:"landed_on,omitempty"`
}

// Revert holds all that the commit which undoes another is made from.
type Revert struct {
	// Onto is the commit that the revert is built on, and Commit is the one that it undoes.
	Onto   types.CommitID `json:"onto"`
	Commit types.CommitID `json:"commit"`
	// Reason is the last paragraph of its message.
	Reason string    `json:"reason,omitempty"`
	Time   time.Time `json:"time"`
}

// RevertRef returns the name under which the revert of a commit is queued.
func RevertRef(commit types.CommitID) types.Ref { return types.Ref("refs/reverts/" + commit) }

// Failure is the evidence on which a change was rejected.
type Failure struct {
	Task  types.TaskName   `json:"task"`
	Tests []types.TestName `json:"tests,omitempty"`
	// Attempt is a failed run, whose log shows the failure.
	Attempt    types.TaskID `json:"attempt"`
	Confidence float64      `json:"confidence"`
	// ClashesWith holds the changes together with which it fails, if it is known to pass without them.
	ClashesWith []types.Ref `json:"clashes_with,omitempty"`
}
