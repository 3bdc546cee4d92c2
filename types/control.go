package types

import "time"

// Actor is who made a change: an e-mail address, "token:NAME", "local:USER", or the service itself.
type Actor string

// TheScheduler is the actor of what the service does by itself.
const TheScheduler Actor = "scheduler"

// SkipRule keeps tasks from running. It matches a task if one of its patterns
// matches the name and it lists the commit; an empty list matches everything.
type SkipRule struct {
	Name        string `json:"name"`
	AddedBy     Actor  `json:"added_by,omitempty"`
	Description string `json:"description,omitempty"`
	// TaskPatterns are unanchored RE2 expressions.
	TaskPatterns []string   `json:"task_patterns,omitempty"`
	Commits      []CommitID `json:"commits,omitempty"`
	Added        time.Time  `json:"added,omitzero"`
	Expires      time.Time  `json:"expires,omitzero"`
}

// Pause keeps a pool from starting tasks.
type Pause struct {
	By     Actor     `json:"by"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

// Action is a kind of change.
type Action string

// The actions that are recorded.
const (
	ActionTrigger        Action = "trigger"
	ActionTry            Action = "try"
	ActionCancel         Action = "cancel"
	ActionAddSkipRule    Action = "add_skip_rule"
	ActionDeleteSkipRule Action = "delete_skip_rule"
	ActionPause          Action = "pause"
	ActionResume         Action = "resume"
	ActionCreateToken    Action = "create_token"
	ActionRevokeToken    Action = "revoke_token"
	ActionSend           Action = "send"
	ActionQuarantine     Action = "quarantine"
	ActionRelease        Action = "release"
	ActionRestart        Action = "restart"
	ActionTerminate      Action = "terminate"
)

// Change records that somebody did something.
type Change struct {
	Time    time.Time `json:"time"`
	By      Actor     `json:"by"`
	Action  Action    `json:"action"`
	Subject string    `json:"subject"`
}

// Role says what a caller may do.
type Role string

// The roles. An editor is also a viewer. A worker is neither.
const (
	RoleViewer Role = "viewer"
	RoleEditor Role = "editor"
	RoleWorker Role = "worker"
)

// Token is what is kept of a credential.
type Token struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Pools bind a worker's token.
	Pools []Pool `json:"pools,omitempty"`
	// Hash is the SHA-256 of the secret.
	Hash      Fingerprint `json:"hash"`
	CreatedBy Actor       `json:"created_by"`
	Created   time.Time   `json:"created"`
	Expires   time.Time   `json:"expires,omitzero"`
}
