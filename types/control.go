package types

import "time"

// Actor says who made a change: an e-mail address, "token:NAME", "local:USER", or [TheScheduler].
type Actor string

// TheScheduler is the actor of the changes that the service makes by itself.
const TheScheduler Actor = "scheduler"

// SkipRule prevents tasks from running. It matches a task if one of TaskPatterns matches the task's name,
// and Commits has the task's commit. An empty list matches everything.
type SkipRule struct {
	Name        string `json:"name"`
	AddedBy     Actor  `json:"added_by,omitempty"`
	Description string `json:"description,omitempty"`
	// TaskPatterns are unanchored RE2 regular expressions.
	TaskPatterns []string   `json:"task_patterns,omitempty"`
	Commits      []CommitID `json:"commits,omitempty"`
	// Added is when the rule was made.
	Added time.Time `json:"added,omitzero"`
	// Expires is when the rule stops applying. Zero means never.
	Expires time.Time `json:"expires,omitzero"`
}

// Pause prevents a pool from starting tasks.
type Pause struct {
	By     Actor     `json:"by"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

// Action is a kind of change that a person or a script can make.
type Action string

// The actions that are recorded.
const (
	ActionTrigger        Action = "trigger"
	ActionTry            Action = "try"
	ActionCancel         Action = "cancel"
	ActionAddSkipRule    Action = "add_skip_rule"
	ActionDeleteSkipRule Action = "delete_skip_rule"
	ActionMute           Action = "mute"
	ActionUnmute         Action = "unmute"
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

// Change is an entry in the audit log.
type Change struct {
	Time   time.Time `json:"time"`
	By     Actor     `json:"by"`
	Action Action    `json:"action"`
	// Subject names what was changed, such as a job, a pool or a machine.
	Subject string `json:"subject"`
}

// Role says what a caller may do.
type Role string

// The roles. A viewer may read, and an editor may also make changes. A worker may only make the
// calls of the workers' protocol.
const (
	RoleViewer Role = "viewer"
	RoleEditor Role = "editor"
	RoleWorker Role = "worker"
)

// Token is the stored record of a credential for the API. The secret itself is never stored.
type Token struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Pools are the only pools that a worker with this token may join. An empty list allows all.
	Pools []Pool `json:"pools,omitempty"`
	// Hash is the SHA-256 of the secret.
	Hash      Fingerprint `json:"hash"`
	CreatedBy Actor       `json:"created_by"`
	Created   time.Time   `json:"created"`
	// Expires is when the token stops working. Zero means never.
	Expires time.Time `json:"expires,omitzero"`
}
