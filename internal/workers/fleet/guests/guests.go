// Package guests keeps track of guest workers. A guest is a worker that another executor starts
// for one task, such as the runner in a Kubernetes pod.
//
// The executor asks for an invitation, and passes its credential to the guest. The guest's key is
// that credential, a dot, and a secret that the guest makes up. The first guest to complete a
// handshake claims the task, and from then on only its key counts. So a container that is started
// twice cannot run the task twice. The credential stops working once the task's result is stored.
//
// Everything here needs the fleet's lock.
package guests

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet/alarm"
	"github.com/scheduler/scheduler/internal/workers/fleet/journal"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

// ErrNotInvited is the answer to a guest whose credential is not that of an unfinished task.
var ErrNotInvited = errors.New("a task's credential is good for that task alone")

// Registry holds the invitations.
type Registry struct {
	clock *alarm.Clock
	// byCredential is keyed by the hash of the credential.
	byCredential map[types.Fingerprint]*guest
	// timeouts says how long each pool's guests may be silent, where that is not the default.
	timeouts  map[types.Pool]time.Duration
	reviewers map[types.Pool]Reviewer
}

// Reviewer completes the result that a guest has reported, with what only its executor knows. Call it without the lock.
type Reviewer func(context.Context, types.TaskID, types.TaskResult) (types.TaskResult, error)

type guest struct {
	task    *tasks.Task
	machine *machines.Machine
	// expiry rings if no guest has claimed the task in the time that its request allows.
	expiry alarm.Alarm
}

// NewRegistry returns a registry without invitations.
func NewRegistry(clock *alarm.Clock) *Registry {
	return &Registry{clock: clock, byCredential: map[types.Fingerprint]*guest{}, reviewers: map[types.Pool]Reviewer{}}
}

// SetTimeouts says how long each pool's guests may be silent. It applies to later invitations.
func (r *Registry) SetTimeouts(timeouts map[types.Pool]time.Duration) { r.timeouts = timeouts }

// SetReviewer says who reviews the results of a pool's tasks that have services.
func (r *Registry) SetReviewer(pool types.Pool, review Reviewer) { r.reviewers[pool] = review }

// ReviewerOf returns who must review a task's result, or nil if nobody need do so.
func (r *Registry) ReviewerOf(t *tasks.Task) Reviewer {
	invitation := t.Current().Guest
	if !invitation.HasServices {
		return nil
	}
	return r.reviewers[invitation.Pool]
}

// Invite makes a new task wait for a guest, and returns the guest's credential.
// It calls expired, with the task's result, if no guest comes in time.
func (r *Registry) Invite(t *tasks.Task, expired func(types.TaskResult)) (credential string) {
	pool := t.Request().Dimensions.Pool()
	credential = access.GuestPrefix + strings.ToLower(rand.Text())
	t.SetInvitation(journal.Invitation{Key: journal.Hash(credential), Pool: pool, Timeout: cmp.Or(r.timeouts[pool], machines.DefaultTimeout)})
	g := r.add(t)
	if limit := t.Request().Expiration; limit > 0 {
		r.clock.Set(&g.expiry, limit, func() {
			expired(lifecycle.Mishap(types.ReasonExpired, fmt.Sprint("its runner did not start in ", limit)))
		})
	}
	return credential
}

// Restore recreates the invitation of a task that an earlier service had sent to a guest.
func (r *Registry) Restore(t *tasks.Task) *machines.Machine { return r.add(t).machine }

func (r *Registry) add(t *tasks.Task) *guest {
	record := t.Current()
	g := &guest{task: t, machine: machines.NewGuest(record.Machine, record.Guest)}
	r.byCredential[record.Guest.Key] = g
	return g
}

// Dismiss ends a task's invitation, and has its guest terminate.
func (r *Registry) Dismiss(t *tasks.Task) {
	key := t.Current().Guest.Key
	if g := r.byCredential[key]; g != nil {
		delete(r.byCredential, key)
		g.expiry.Stop()
		g.machine.DismissGuest()
	}
}

// Close stops the guests' alarms, and wakes their polls.
func (r *Registry) Close() {
	for _, g := range r.byCredential {
		g.machine.Close()
	}
}

// MachineOf returns the machine of a task's guest, or nil if the guest has been dismissed.
func (r *Registry) MachineOf(t *tasks.Task) *machines.Machine {
	if g := r.byCredential[t.Current().Guest.Key]; g != nil {
		return g.machine
	}
	return nil
}

// TaskOf returns the unfinished task that a credential is for, or "".
func (r *Registry) TaskOf(credential string) types.TaskID {
	if g := r.byCredential[journal.Hash(credential)]; g != nil {
		return g.task.ID()
	}
	return ""
}

func (r *Registry) byKey(key string) *guest {
	credential, _, _ := strings.Cut(key, ".")
	return r.byCredential[journal.Hash(credential)]
}

// IsInvited reports whether a worker's key begins with the credential of an unfinished task.
func (r *Registry) IsInvited(key string) bool { return r.byKey(key) != nil }

// Authenticate returns the machine of the guest that has claimed a task with this key, or nil.
func (r *Registry) Authenticate(key string) *machines.Machine {
	if g := r.byKey(key); g != nil && g.task.Current().Guest.Runner == journal.Hash(key) {
		return g.machine
	}
	return nil
}

// Claim gives a task to the guest with this key, unless another guest has claimed it. The same
// guest may claim it again, as after a restart of the service.
func (r *Registry) Claim(key string) (*tasks.Task, *machines.Machine, error) {
	g := r.byKey(key)
	if g == nil {
		return nil, nil, ErrNotInvited
	}
	invitation := g.task.Current().Guest
	switch {
	case invitation.Runner == "" && g.task.HasEnded():
		return nil, nil, ErrNotInvited
	case invitation.Runner == "":
		invitation.Runner = journal.Hash(key)
		g.task.SetInvitation(invitation)
		g.expiry.Stop()
	case invitation.Runner != journal.Hash(key):
		return nil, nil, fmt.Errorf("another runner has claimed task %s", g.task.ID())
	}
	return g.task, g.machine, nil
}

// List returns a pool's tasks that wait for a guest, in order of ID, and the tasks that a guest has claimed.
func (r *Registry) List(pool types.Pool) (waiting []types.PendingTask, claimed []types.TaskID) {
	for _, g := range r.byCredential {
		record := g.task.Current()
		switch {
		case record.Guest.Pool != pool:
		case record.Guest.Runner == "":
			waiting = append(waiting, types.PendingTask{ID: g.task.ID(), Dimensions: g.task.Request().Dimensions, Resources: record.Resources})
		default:
			claimed = append(claimed, g.task.ID())
		}
	}
	slices.SortFunc(waiting, func(a, b types.PendingTask) int { return cmp.Compare(a.ID, b.ID) })
	return waiting, claimed
}
