package db

import (
	"time"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/types"
)

// State holds the scheduler's small records, which are few enough to be read whole. Each map is one [Part].
type State struct {
	// SkipRules holds the rules that prevent tasks from being scheduled, by name.
	SkipRules map[string]*types.SkipRule
	// Tokens holds the access tokens, by name. Only a hash of each secret is stored.
	Tokens map[string]*types.Token
	// Pauses holds the pools that are paused.
	Pauses  map[types.Pool]*types.Pause
	Streaks types.Streaks
	Sizes   types.Sizes
	// Histories holds the commits that each repository had when it was last seen. After a restart, they show which
	// commits a force push has removed in the meantime.
	Histories map[types.Repo][]types.CommitID
	// Clocks holds the progress of each periodic job, by repository and job name.
	Clocks map[string]*Clock
	// Changes is the audit log of what people have changed, by a key from [NewKey].
	Changes map[string]*types.Change
	// Notices holds the notifications that have not been delivered yet, by a key from [NewKey].
	Notices map[string]*Notice
	// Told holds the current failures and culprits that have been announced, so that none is announced twice.
	Told map[string]bool
	// Marks holds facts about the store itself.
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

// NewKey returns a unique key. Keys sort in the order of the times at which they were made.
func NewKey() string { return uuid.Must(uuid.NewV7()).String() }

// Len counts the entries of all parts.
func (s *State) Len() int {
	return len(s.SkipRules) + len(s.Tokens) + len(s.Pauses) + len(s.Streaks) + len(s.Sizes) + len(s.Histories) +
		len(s.Clocks) + len(s.Changes) + len(s.Notices) + len(s.Told) + len(s.Marks)
}

// Clock records how far the schedule of a periodic job has been followed.
type Clock struct {
	// Schedule is the text of the schedule, by which a change to it is noticed.
	Schedule string `json:"schedule"`
	// Until is the time up to which every run that was due has been dealt with.
	Until time.Time `json:"until"`
}

// Notice is a notification that has yet to be delivered.
type Notice struct {
	// Target identifies where the notification goes: a webhook, or the commit statuses of a repository.
	Target string `json:"target"`
	// Subject, if set, lets a later notice with the same subject replace this one.
	Subject string `json:"subject,omitempty"`
	// Body is the message that is sent to the target.
	Body    string    `json:"body"`
	Created time.Time `json:"created"`
}

// Mark is a key of State.Marks.
type Mark string

const (
	// UnfinishedCopy is set while the store holds only a part of a copy. Its value names the source of the copy.
	UnfinishedCopy Mark = "unfinished_copy"
	// SessionSalt is a random value that goes into the key that protects sign-in cookies.
	SessionSalt Mark = "session_salt"
)
