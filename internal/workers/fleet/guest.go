package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

// A guest is a worker that another executor has started for one task, as in a pod.
// Its key is its credential, a dot, and a secret of its own. It is on no list of machines, and gets no other task.

// invitation is part of a task's stored record.
type invitation struct {
	Key  types.Fingerprint `json:"key"`
	Pool types.Pool        `json:"pool"`
	// Runner is the key of the one that has claimed the task. No other ever gets it, or speaks for it.
	Runner  types.Fingerprint `json:"runner,omitempty"`
	Timeout time.Duration     `json:"timeout"`
}

// SetGuestTimeouts says how long each pool's guests may be silent, where that is not the default.
func (e *Executor) SetGuestTimeouts(timeouts map[types.Pool]time.Duration) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.guestTimeouts = timeouts
}

// Invite has a task wait for a guest with the credential. For a task that is known already, that is empty.
func (e *Executor) Invite(ctx context.Context, request *types.TaskRequest) (credential string, _ error) {
	_, err := e.begin(ctx, request, func(t *task) {
		pool := request.Dimensions.Pool()
		credential = access.GuestPrefix + strings.ToLower(rand.Text())
		t.Guest = invitation{Key: hashOf(credential), Pool: pool, Timeout: cmp.Or(e.guestTimeouts[pool], defaultTimeout)}
		t.Enter(lifecycle.Queued, now())
		e.addGuest(t)
		e.expireLater(t, "its runner did not start in")
	})
	return credential, err
}

func (e *Executor) addGuest(t *task) *machine {
	m := &machine{tasks: map[types.TaskID]*task{}, guestOf: t, enrolment: enrolment{Key: t.Guest.Key, Timeout: t.Guest.Timeout}}
	m.ID, e.guests[m.Key] = t.Machine, m
	return m
}

// dismissGuest follows the end of a task.
func (e *Executor) dismissGuest(t *task) {
	if m := e.guests[t.Guest.Key]; m != nil {
		delete(e.guests, m.Key)
		m.Offline = true
		clear(m.tasks)
		t.expiry.stop()
		m.deadline.stop()
		m.wake()
	}
}

// Withdraw undoes Invite, unless the task has been claimed.
func (e *Executor) Withdraw(id types.TaskID) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if t := e.tasks[id]; t != nil && t.Status == types.TaskPending {
		e.dismissGuest(t)
		delete(e.tasks, id)
		e.journal.undo(id)
		e.announce(t)
	}
}

// Settle ends a task whose guest cannot say how, unless it has ended.
func (e *Executor) Settle(id types.TaskID, result types.TaskResult) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	// A pod may be gone because the next leader has taken its result.
	_, sure := e.Leads()
	if t := e.tasks[id]; t != nil && t.isGuests() && sure {
		e.finish(t, result)
	}
}

func (t *task) isGuests() bool { return t.Guest.Key != "" }

// Invited lists a pool's unfinished tasks that are for guests.
func (e *Executor) Invited(pool types.Pool) (waiting []types.PendingTask, claimed []types.TaskID) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, m := range e.guests {
		if t := m.guestOf; t.Guest.Pool == pool && t.Status == types.TaskPending {
			waiting = append(waiting, types.PendingTask{ID: t.id, Dimensions: t.request.Dimensions, Resources: t.Resources})
		} else if t.Guest.Pool == pool {
			claimed = append(claimed, t.id)
		}
	}
	slices.SortFunc(waiting, func(a, b types.PendingTask) int { return cmp.Compare(a.ID, b.ID) })
	return waiting, claimed
}

// WatchInvited is Watch for a pool's tasks that are for guests.
func (e *Executor) WatchInvited(ctx context.Context, pool types.Pool, hint func(types.TaskID) bool) error {
	return subscribe(ctx, &e.mutex, e.watchers, &watcher{pool, hint}, func() {})
}

// TaskOfGuest returns the unfinished task that a credential is for, or "".
func (e *Executor) TaskOfGuest(credential string) types.TaskID {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if m := e.guests[hashOf(credential)]; m != nil {
		return m.guestOf.id
	}
	return ""
}

// guestFor returns the guest whose credential a key begins with, or nil.
func (e *Executor) guestFor(key string) *machine {
	credential, _, _ := strings.Cut(key, ".")
	return e.guests[hashOf(credential)]
}

// welcomeGuest lets the first runner that comes claim the task.
func (e *Executor) welcomeGuest(r *pb.HandshakeRequest, answer *pb.HandshakeResponse) error {
	m := e.guestFor(r.Worker.Key)
	if m == nil {
		return refusal(connect.CodePermissionDenied, "a task's credential is good for that task alone")
	}
	t := m.guestOf
	if t.Guest.Runner == "" {
		t.Guest.Runner, m.ID = hashOf(r.Worker.Key), types.MachineID(r.Worker.Name)
		e.match(t, m)
	} else if t.Guest.Runner != hashOf(r.Worker.Key) {
		return refusal(connect.CodeFailedPrecondition, "another runner has claimed task %s", t.id)
	}
	m.session = r.Session
	e.hear(m)
	// The image and the pod's template have set the variables on purpose.
	answer.Pools = []*pb.WorkerPool{{Name: string(t.Guest.Pool), PassEnv: []string{"*"}}}
	answer.ConfigVersion, answer.Heartbeat = e.configVersion, durationpb.New(m.heartbeat())
	return nil
}
