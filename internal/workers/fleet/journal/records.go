package journal

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/workers/fleet/tasklog"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// The JSON names in this file are part of the stored format.

// Task is the stored record of a task. It leaves out the request, which holds secrets.
type Task struct {
	types.TaskResult
	lifecycle.Process
	// Values holds the values that the task has published.
	Values lifecycle.Values `json:"values,omitempty"`
	// Commands holds the commands that clients have sent to the task, oldest first.
	Commands []string `json:"commands,omitempty"`

	// Resources is the share of its machine's capacity that the task uses.
	Resources types.Resources `json:"resources,omitzero"`
	// Checkout is the commit that the task's worker may ask a pack for, or nil.
	Checkout *types.RepoState `json:"checkout,omitempty"`
	// Stopping says why the task is to be stopped. It is empty until somebody asks for that.
	Stopping types.Reason `json:"stopping,omitempty"`
	// Guest is set if the task runs on a guest worker.
	Guest Invitation `json:"guest,omitzero"`
	// Traced is set if the task's trace is sampled.
	Traced bool `json:"traced,omitempty"`
	// MaxLogBytes is the size at which the task's log is cut, or zero for the default.
	MaxLogBytes int64 `json:"max_log_bytes,omitempty"`
	// LogGaps describes the parts that are missing from the stored log.
	LogGaps tasklog.Gaps `json:"log,omitzero"`
}

// Version rises with every change to the phases, values or commands. It is derived from the
// record, and so means the same after a restart.
func (t *Task) Version() int64 {
	return int64(len(t.Transitions)+len(t.Commands)) + t.Values.Version()
}

// Invitation says which guest worker may run a task.
type Invitation struct {
	// Key is the hash of the task's credential.
	Key  types.Fingerprint `json:"key"`
	Pool types.Pool        `json:"pool"`
	// Runner is the hash of the key of the guest that has claimed the task. No other guest
	// ever gets the task, or speaks for it.
	Runner types.Fingerprint `json:"runner,omitempty"`
	// Timeout is how long the guest may be silent before it counts as lost.
	Timeout time.Duration `json:"timeout"`
	// HasServices is set if the guest's executor runs services beside the task, and so must review its result.
	HasServices bool `json:"has_services,omitempty"`
	// HasSecrets is set if the logs of those services may hold the task's secrets.
	HasSecrets bool `json:"has_secrets,omitempty"`
}

// Machine is the stored record of a machine. It lets the next service plan with the machine
// before its worker has called again.
type Machine struct {
	ID         types.MachineID  `json:"id"`
	Dimensions types.Dimensions `json:"dimensions"`
	// Slots and Resources are the machine's capacity.
	Slots     int64           `json:"slots,omitempty"`
	Resources types.Resources `json:"resources"`
	// Abilities says which tasks the worker can run as they are meant.
	Abilities workerproto.Abilities `json:"abilities,omitzero"`
	Membership
}

// Membership is a machine's standing in the fleet.
type Membership struct {
	// Key is the hash of a remote worker's key. It is empty for the embedded worker.
	Key types.Fingerprint `json:"key,omitempty"`
	// Version is that of the worker's program.
	Version string `json:"version,omitempty"`
	// Timeout is how long the worker may be silent before it counts as lost.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Quarantine is nil unless the machine is quarantined.
	Quarantine *Quarantine `json:"quarantine,omitempty"`
	// Order is restart or terminate, if somebody has asked for that.
	Order workerproto.Action `json:"order,omitempty"`
	// Offline is set from when the worker is lost or leaves until its next handshake.
	Offline  bool      `json:"offline,omitempty"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Quarantine keeps tasks off a machine. One is replaced and never changed, because a write
// may be reading it outside the fleet's lock.
type Quarantine struct {
	By     types.Actor `json:"by"`
	Reason string      `json:"reason,omitempty"`
	// Until is when an automatic quarantine ends. It is zero for one that a person has ordered.
	Until time.Time `json:"until,omitzero"`
	// Refunds are the failed tasks that are blamed on the machine rather than on their commits.
	Refunds []types.TaskID `json:"refunds,omitempty"`
}

// IsAutomatic reports whether there is a quarantine, and it ends by itself.
func (q *Quarantine) IsAutomatic() bool { return q != nil && !q.Until.IsZero() }

func (q *Quarantine) String() string {
	if q.Reason == "" {
		return "by " + string(q.By)
	}
	return fmt.Sprintf("by %s: %s", q.By, q.Reason)
}

// Hash returns the fingerprint that is stored in place of a key or a credential.
func Hash(text string) types.Fingerprint {
	return types.Fingerprint(fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
}

// Timestamp cuts a time to the precision that every store can keep.
func Timestamp(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// Now returns the present as a Timestamp.
func Now() time.Time { return Timestamp(time.Now()) }
