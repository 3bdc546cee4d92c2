package loop

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/types"
)

// errSessionEnded tells a caller that its request has not run, and can be sent to the next session.
var errSessionEnded = errors.New("the session has ended")

// request is an operation on its way through the loop.
type request struct {
	call interface{ execute(*session) }
	// isChange is set if the reply has to wait for the next write.
	isChange bool
	needs    prerequisites
	// done receives nil once the call has run and its changes are stored.
	done chan error
	// claimed is set by the session when it runs the request, or by the caller when it gives up, whichever is first.
	claimed atomic.Bool
}

// claim reports whether nobody has claimed the request before. So a request that has timed out never runs later.
func (r *request) claim() bool { return r.claimed.CompareAndSwap(false, true) }

// prerequisites holds the extra conditions for running a request. Every request also waits for the snapshots that were
// published before it.
type prerequisites struct {
	// repos are waited for even if git is slow to provide their snapshots.
	repos []types.Repo
	// recordsAt, if set, names a commit whose stored records are read first. They are put into records.
	recordsAt types.RepoState
	records   *persist.Records
}

// inbox holds the requests that a session has taken and not yet answered. They wait here, without blocking the loop,
// until new commits are loaded and records are read.
type inbox struct {
	events *event.Queue
	writer *persist.Writer
	repos  *repos.Repos
	// waiting are the requests that have not run, in order of arrival.
	waiting []*waitingRequest
	// unstored are the changes that have run, and are answered after the next write.
	unstored []*request
}

type waitingRequest struct {
	*request
	barrier repos.Barrier
	// read is set if the request needs records. fetched is set once they have arrived.
	read    *persist.Read
	fetched *persist.Records
}

func (in *inbox) add(r *request) {
	w := &waitingRequest{request: r, barrier: in.repos.Barrier()}
	in.waiting = append(in.waiting, w)
	if r.needs.records == nil {
		return
	}
	events := in.events
	read := in.writer.BeginRead(r.needs.recordsAt.Repo, []types.CommitID{r.needs.recordsAt.Commit})
	w.read = read
	events.Go(func() {
		records, err := read.Fetch(events.Context())
		events.Post(event.RequestRecordsRead{Read: read, Records: records, Err: err})
	})
}

// recordsRead returns the store's error, if there was one. The request then fails with the session. To pass it on
// to the next session could make that one fail in the same way.
func (in *inbox) recordsRead(e event.RequestRecordsRead) error {
	i := slices.IndexFunc(in.waiting, func(w *waitingRequest) bool { return w.read == e.Read })
	w := in.waiting[i]
	if e.Err != nil {
		in.waiting = slices.Delete(in.waiting, i, i+1)
		w.done <- storeFailed()
		return e.Err
	}
	w.fetched = &e.Records
	return nil
}

// isReady also keeps the requests that need one repository's records in order, even if their reads end in another
// order. They are requests to try a change, each of which cancels the version that was asked for before.
func (in *inbox) isReady(w *waitingRequest) bool {
	if w.read != nil {
		first := slices.IndexFunc(in.waiting, func(other *waitingRequest) bool { return other.needs.recordsAt.Repo == w.needs.recordsAt.Repo })
		if w.fetched == nil || in.waiting[first] != w {
			return false
		}
	}
	return in.repos.Passed(w.barrier, w.needs.repos)
}

func (in *inbox) hasReady() bool { return slices.ContainsFunc(in.waiting, in.isReady) }

// runNext runs the oldest request that is ready. There must be one, and all changes must have been written.
func (in *inbox) runNext(s *session) {
	i := slices.IndexFunc(in.waiting, in.isReady)
	w := in.waiting[i]
	in.waiting = slices.Delete(in.waiting, i, i+1)
	if w.read != nil {
		*w.needs.records = in.writer.FinishRead(w.read, *w.fetched)
	}
	if !w.claim() {
		return
	}
	w.call.execute(s)
	if w.isChange {
		in.unstored = append(in.unstored, w.request)
	} else {
		w.done <- nil
	}
}

// stored answers the changes that the last write has stored.
func (in *inbox) stored() {
	for _, r := range in.unstored {
		r.done <- nil
	}
	in.unstored = nil
}

// dismiss answers the remaining requests when the session has ended.
func (in *inbox) dismiss() {
	for _, w := range in.waiting {
		w.done <- errSessionEnded
	}
	for _, r := range in.unstored {
		r.done <- storeFailed()
	}
	in.waiting, in.unstored = nil, nil
}

func storeFailed() error {
	return requesterror.Errorf(ErrUnavailable, "the store failed meanwhile; look whether the request took effect before you repeat it")
}
