package githost

import (
	"regexp"
	"strings"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Action is what a request asks for.
type Action string

// The actions of a request.
const (
	Land   Action = "land"
	Cancel Action = "cancel"
)

// RequestID identifies a request within its repository. It is the same each time that the request is read.
type RequestID string

// Request asks to queue a change, or to take it out of the queue. It is a comment or, on Gerrit, a vote on a label.
type Request struct {
	ID     RequestID
	Change Number
	Action Action
	Author User
	// Time is on the host's clock.
	Time time.Time
	// Head is the commit that a request to land was made for: the one that the comment names, or else the change's head
	// at that time. It is empty if the host cannot tell. Without it, an author could push other code between a
	// maintainer's request and our reading of it.
	Head CommitPrefix
}

// CommitPrefix is a commit's hash, or the beginning of one, in lower case.
type CommitPrefix string

// MinPrefixLength is how many digits name a commit. A commit that shares fewer with another is quick to make.
const MinPrefixLength = 12

// Matches reports whether the prefix names a commit. One that is too short names none.
func (p CommitPrefix) Matches(commit types.CommitID) bool {
	return len(p) >= MinPrefixLength && strings.HasPrefix(string(commit), string(p))
}

var commandPattern = regexp.MustCompile(`^/land(?:[ \t]+(?:(cancel)|([0-9a-f]{4,64})))?$`)

// ParseCommand reads a comment whose first line is "/land", "/land COMMIT" or "/land cancel". A command that is quoted,
// or stands within a sentence or on a later line, is only talk about one.
func ParseCommand(comment string) (action Action, head CommitPrefix, found bool) {
	line, _, _ := strings.Cut(strings.TrimSpace(comment), "\n")
	parts := commandPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(line)))
	switch {
	case parts == nil:
		return "", "", false
	case parts[1] != "":
		return Cancel, "", true
	}
	return Land, CommitPrefix(parts[2]), true
}

// Hint is what a webhook says may have changed. Apart from Rerun it only brings the next poll forward, so nothing is
// lost with it, and nothing happens twice if it is repeated.
type Hint struct {
	// Refs is set if a branch or the head of a change may have moved.
	Refs bool
	// Change, unless it is zero, is a change whose state, comments or reviews may have changed.
	Change Number
	// Rerun is set if somebody has pressed the host's button to run a status's jobs again.
	Rerun *Rerun
}

// Rerun asks to run the jobs behind a status again.
type Rerun struct {
	Commit types.CommitID
	// Context is empty if all of the commit's statuses are meant.
	Context string
	// Token is the Status.RerunToken of that status. Without a Context, it is the ref of the commit's change, if any.
	Token string
	By    User
}
