package db

import (
	"time"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/types"
)

// State is the scheduler's small records.
type State struct {
	// SkipRules and Tokens are by name.
	SkipRules map[string]*types.SkipRule
	Tokens    map[string]*types.Token
	Pauses    map[types.Pool]*types.Pause
	Streaks   types.Streaks
	Sizes     types.Sizes
	// Histories holds the commits that each repository had when it was last
	// seen, from which a restart learns what a force push has removed since.
	Histories map[types.Repo][]types.CommitID
	// Clocks are by repository and periodic job.
	Clocks map[string]*Clock
	// Changes and Notices are by a key from NewKey.
	Changes map[string]*types.Change
	Notices map[string]*Notice
	// Told holds the failures and culprits that stand and have been announced.
	Told map[string]bool
	// Marks say something of the store itself.
	Marks map[Mark]string
}

// Part names one of a State's maps. The names are part of the stored format.
type Part string

// The parts of a State.
const (
	SkipRules Part = "skip_rule"
	Tokens    Part = "token"
	Pauses    Part = "pause"
	Streaks   Part = "streak"
	Sizes     Part = "size"
	Histories Part = "history"
	Clocks    Part = "clock"
	Changes   Part = "change"
	Notices   Part = "notice"
	Told      Part = "told"
	Marks     Part = "mark"
)

// NewKey returns a key that no other has, and that sorts by time.
func NewKey() string { return uuid.Must(uuid.NewV7()).String() }

// Len counts the entries.
func (s *State) Len() int {
	return len(s.SkipRules) + len(s.Tokens) + len(s.Pauses) + len(s.Streaks) + len(s.Sizes) + len(s.Histories) +
		len(s.Clocks) + len(s.Changes) + len(s.Notices) + len(s.Told) + len(s.Marks)
}

// Clock says how far a periodic job's schedule has been served.
type Clock struct {
	Schedule string    `json:"schedule"`
	Until    time.Time `json:"until"`
}

// Notice is a notification that has yet to be delivered.
type Notice struct {
	// Target stands for a webhook, or for a repository's commit statuses.
	Target string `json:"target"`
	// Subject, if set, lets a later notice with the same one take its place.
	Subject string    `json:"subject,omitempty"`
	Body    string    `json:"body"`
	Created time.Time `json:"created"`
}

// Mark is a key of State.Marks.
type Mark string

const (
	// UnfinishedCopy is set while the store holds only a part of the one that its value names.
	UnfinishedCopy Mark = "unfinished_copy"
	// SessionSalt is one half of the key that protects people's sign-in cookies.
	SessionSalt Mark = "session_salt"
)
