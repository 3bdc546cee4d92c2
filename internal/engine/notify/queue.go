package notify

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// maxNoticeAge is how long a notice is tried for.
	maxNoticeAge = 24 * time.Hour
	// maxWaiting is how many notices a target may fall behind by. Beyond that, the oldest is dropped.
	maxWaiting = 10_000
	// maxRefusals is how often a notice is sent although the target says that the request itself is wrong. It is
	// small, because such a notice holds up all those behind it.
	maxRefusals = 5
)

// queue holds the notices of one target.
type queue struct {
	log     *slog.Logger
	deliver func(ctx context.Context, id string, notice *db.Notice) error
	// onAbandoned may be nil.
	onAbandoned func()
	// arrived signals a new notice.
	arrived chan struct{}

	mutex sync.Mutex
	// waiting is in order of ID, which is the order of creation.
	waiting []queuedNotice
	// finished holds the IDs of the notices that were delivered or dropped, and are still in the store.
	finished []string
}

type queuedNotice struct {
	id string
	*db.Notice
}

// add queues a notice. Of two notices with the same subject, such as two statuses of one commit, only the newer stays.
func (q *queue) add(next queuedNotice) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	at, known := slices.BinarySearchFunc(q.waiting, next.id, func(other queuedNotice, id string) int { return cmp.Compare(other.id, id) })
	if known || slices.Contains(q.finished, next.id) {
		return
	}
	q.waiting = slices.Insert(q.waiting, at, next)
	sameSubject := slices.IndexFunc(q.waiting, func(other queuedNotice) bool { return other.Subject == next.Subject && other.id != next.id })
	if next.Subject != "" && sameSubject >= 0 {
		q.removeLocked(min(sameSubject, at))
	} else if len(q.waiting) > maxWaiting {
		q.log.Error("a notification is dropped, since too many wait", "id", q.waiting[0].id, "limit", maxWaiting)
		q.countAbandoned()
		q.removeLocked(0)
	}
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

func (q *queue) removeLocked(i int) {
	q.finished = append(q.finished, q.waiting[i].id)
	q.waiting = slices.Delete(q.waiting, i, i+1)
}

func (q *queue) first() (_ queuedNotice, found bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.waiting) == 0 {
		return queuedNotice{}, false
	}
	return q.waiting[0], true
}

func (q *queue) backlog() (count int, longestWait time.Duration) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.waiting) == 0 {
		return 0, 0
	}
	return len(q.waiting), time.Since(q.waiting[0].Created)
}

func (q *queue) countAbandoned() {
	if q.onAbandoned != nil {
		q.onAbandoned()
	}
}

// finish takes a notice out of the queue, unless a newer one has replaced it already.
func (q *queue) finish(id string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if i := slices.IndexFunc(q.waiting, func(other queuedNotice) bool { return other.id == id }); i >= 0 {
		q.removeLocked(i)
	}
}

func (q *queue) finishedIDs() []string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return slices.Clone(q.finished)
}

// forgetFinished drops the first few finished IDs, once they are deleted from the store.
func (q *queue) forgetFinished(count int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.finished = slices.Delete(q.finished, 0, count)
}

// deliverFirst retries until the first notice is delivered or given up, and returns its ID. It returns "" if ctx
// ends before that.
func (q *queue) deliverFirst(ctx context.Context) string {
	backoff := retry.Policy{First: time.Second, Max: 10 * time.Minute}
	refusals := 0
	for failures := 1; ; failures++ {
		// The first notice is looked up on each try, because a newer one may have replaced it.
		next, _ := q.first()
		err := q.deliver(ctx, next.id, next.Notice)
		if err == nil {
			return next.id
		}
		if ctx.Err() != nil {
			return ""
		}
		response, _ := errors.AsType[responseError](err)
		if response.blamesRequest || githost.Is(err, githost.Denied) || githost.Is(err, githost.NotFound) {
			refusals++
		}
		if retry.IsPermanent(err) || githost.Is(err, githost.Invalid) || refusals == maxRefusals || time.Since(next.Created) > maxNoticeAge {
			q.log.Error("a notification is given up", "id", next.id, "error", err)
			q.countAbandoned()
			return next.id
		}
		wait := max(backoff.Delay(failures), response.retryAfter, time.Until(githost.RetryAt(err)))
		q.log.Warn("cannot deliver a notification", "id", next.id, "error", err, "retry_in", wait.Round(time.Millisecond))
		if !retry.Sleep(ctx, wait) {
			return ""
		}
	}
}
