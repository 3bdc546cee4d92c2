package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/sqlread"
	"github.com/scheduler/scheduler/internal/storage/lease"
)

// This file keeps out two kinds of write that come too late. The function begin_write, in schema.sql, checks for both
// while it holds the lock on the row of the table "leader".
//
// The first is a write by a leader that has been replaced. Each write names its sender, and the row names the leader. A
// takeover changes the row under the same lock. So a write either commits before the takeover, and the new leader reads
// it, or comes after it and is refused. A process that never took the lease names nobody and is not fenced, which lets
// commands such as "scheduler token" write while a service runs.
//
// The second is a write of the leader's own that got no answer. Its caller reads the store to learn the outcome. But the
// write may still be on its way, or waiting in the server, and could commit after that read. So each write also carries a
// generation, and an unanswered one starts the next. Before any further call, settle stores the new generation in the row.
// By the same argument as above, the write has then either committed or never will.

// The codes of the errors that schema.sql raises.
const (
	codeNewerFormat   = "SC001"
	codeOtherLeader   = "SC002"
	codeOldGeneration = "SC003"
	codeConflict      = "SC004"
)

// errUpgraded is the answer to an instance that had the store open when a newer one upgraded it.
var errUpgraded = fmt.Errorf("%w: upgrade this instance too", db.ErrNewerFormat)

// fence is what this process puts on its writes.
type fence struct {
	// settling lets one call of settle go to the database at a time. It holds a value while one does.
	settling chan struct{}

	mutex sync.Mutex
	// leaderID is the ID under which this process last took the lease, if it has.
	leaderID   string
	generation int64
	// settled is the highest generation that the database is known to have.
	settled int64
}

func (f *fence) current() (leaderID string, generation int64, isSettled bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.leaderID, f.generation, f.leaderID == "" || f.settled == f.generation
}

func (f *fence) lead(id string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.leaderID = id
}

// giveUp notes that a write of a generation has got no answer.
func (f *fence) giveUp(generation int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.generation = max(f.generation, generation+1)
}

func (f *fence) markSettled(generation int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.settled = max(f.settled, generation)
}

// settle makes the outcome of every unanswered write final.
func (s *store) settle(ctx context.Context) error {
	if _, _, isSettled := s.fence.current(); isSettled {
		return nil
	}
	select {
	case s.fence.settling <- struct{}{}:
		defer func() { <-s.fence.settling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	leaderID, generation, isSettled := s.fence.current()
	if isSettled {
		return nil
	}
	_, err := s.writers.Exec(ctx, "UPDATE "+s.schema+".leader SET generation = greatest(generation, $2) WHERE id = $1", leaderID, generation)
	if err == nil {
		s.fence.markSettled(generation)
	}
	return err
}

// fenced runs a statement that writes, and scans its one result into the given place. The statement's first three
// parameters are those of begin_write, and args are the rest.
func (s *store) fenced(ctx context.Context, statement string, result sqlread.Argument, args ...sqlread.Argument) error {
	for {
		leaderID, generation, _ := s.fence.current()
		err := s.writers.QueryRow(ctx, statement, append([]sqlread.Argument{len(migrations), leaderID, generation}, args...)...).Scan(result)
		if err == nil {
			return nil
		}
		refusal := &pgconn.PgError{}
		errors.As(err, &refusal)
		switch refusal.Code {
		case codeOldGeneration:
			// Another goroutine's write was given up while this one was on its way. Nothing was stored, so it is sent again.
		case codeNewerFormat:
			return errUpgraded
		case codeOtherLeader:
			return lease.ErrLost
		case codeConflict:
			return fmt.Errorf("%s: %w", refusal.Message, db.ErrConflict)
		default:
			s.fence.giveUp(generation)
			return err
		}
	}
}
