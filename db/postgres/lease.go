package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/storage/lease"
)

var _ lease.Store = (*store)(nil)

// This file is the store's half of the lease. Package lease explains the whole, and fence.go how writes are fenced.
//
// The table "lease" says who holds the lease and when it was renewed, by the database's clock. The table "leader" says
// whose writes are accepted. They are separate so that a renewal never waits for a large batch.
//
// One statement changes both. Of two standbys that try at once, the second waits for the first one's lock on the lease.
// PostgreSQL then checks its condition again, on the changed row, and finds a fresh lease.
//
// An instance that does not know the store's format cannot write, and so can neither take the lease nor keep it.
const takeLease = `
	WITH taken AS (
		UPDATE %[1]s.lease SET holder_id = $1, holder = $2, renewed = clock_timestamp()
		WHERE (holder_id IN ('', $1) OR renewed < clock_timestamp() - $3::bigint * interval '1 microsecond')
			AND (SELECT version FROM %[1]s.scheduler_format) <= $4
		RETURNING true
	), fenced AS (
		UPDATE %[1]s.leader SET id = $1, generation = CASE WHEN id = $1 THEN generation ELSE 0 END WHERE EXISTS (SELECT FROM taken)
	)
	SELECT EXISTS (SELECT FROM taken), version > $4, holder_id, holder FROM %[1]s.lease, %[1]s.scheduler_format`

func (s *store) TakeLease(ctx context.Context, as lease.Holder, life time.Duration) (holder lease.Holder, _ error) {
	for {
		var taken, isUpgraded bool
		var holderID string
		var description []byte
		row := s.leases.QueryRow(ctx, fmt.Sprintf(takeLease, s.schema), as.ID, describe(as), life.Microseconds(), len(migrations))
		err := row.Scan(&taken, &isUpgraded, &holderID, &description)
		switch {
		case err != nil:
			return holder, s.wrapError("take the lease of", err)
		case taken:
			s.fence.lead(as.ID)
			return as, nil
		// The holder is read as it was when the statement began. If that would have let us take the lease, another
		// instance has just done so, and the next try reads its name.
		case holderID != "" && holderID != as.ID:
			err = json.Unmarshal(description, &holder)
			return holder, s.wrapError("read the lease of", err)
		case isUpgraded:
			return holder, s.wrapError("take the lease of", errUpgraded)
		}
	}
}

func describe(holder lease.Holder) []byte {
	description, _ := json.Marshal(holder) // strings cannot fail
	return description
}

func (s *store) RenewLease(ctx context.Context, as lease.Holder) error {
	const renew = `UPDATE %[1]s.lease SET holder = $2, renewed = clock_timestamp()
		WHERE holder_id = $1 AND (SELECT version FROM %[1]s.scheduler_format) <= $3`
	result, err := s.leases.Exec(ctx, fmt.Sprintf(renew, s.schema), as.ID, describe(as), len(migrations))
	if err == nil && result.RowsAffected() == 0 {
		err = lease.ErrLost
	}
	return s.wrapError("renew the lease of", err)
}

func (s *store) FreeLease(ctx context.Context, as lease.Holder) error {
	_, err := s.leases.Exec(ctx, "UPDATE "+s.schema+".lease SET holder_id = '' WHERE holder_id = $1", as.ID)
	return s.wrapError("free the lease of", err)
}
