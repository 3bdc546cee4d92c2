package postgres

import (
	"context"
	_ "embed" // for the migrations
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/scheduler/scheduler/db"
)

//go:embed schema.sql
var firstFormat string

// migrations[n] takes the format from version n to n+1. A migration that has been released must never change.
var migrations = []string{firstFormat}

// migrate brings the schema up to the newest format. It refuses one that is another program's or too new, and changes
// nothing in it.
func (s *store) migrate(ctx context.Context, schemaName string) error {
	// Only the migrations themselves may take any length of time.
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return pgx.BeginTxFunc(ctx, s.writers, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// The lock makes instances that start together take turns. The time-out frees it if its holder hangs.
		_, err := tx.Exec(limited, `SELECT set_config('idle_in_transaction_session_timeout', '30s', true), set_config('search_path', $1, true),
			pg_advisory_xact_lock(hashtextextended('scheduler ' || $1, 0))`, s.schema)
		if err != nil {
			return err
		}
		version, err := s.readOrCreateFormat(limited, tx, schemaName)
		if err != nil {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("%w (format %d; this one reads up to %d): upgrade, or use another schema", db.ErrNewerFormat, version, len(migrations))
		}
		for ; version < len(migrations); version++ {
			stamp := fmt.Sprintf("UPDATE scheduler_format SET version = %d;", version+1)
			if _, err := tx.Exec(ctx, migrations[version]+stamp); err != nil {
				return fmt.Errorf("upgrade to format %d: %w", version+1, err)
			}
		}
		return nil
	})
}

// readOrCreateFormat returns the schema's version. It gives a schema that is empty, or does not exist, the version 0.
func (s *store) readOrCreateFormat(ctx context.Context, tx pgx.Tx, schemaName string) (version int, _ error) {
	var exists, isOurs bool
	var tables int
	err := tx.QueryRow(ctx, `SELECT count(n.oid) > 0, count(*) FILTER (WHERE c.relname = 'scheduler_format') > 0, count(c.oid)
		FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1`, schemaName).Scan(&exists, &isOurs, &tables)
	switch {
	case err != nil:
		return 0, err
	case isOurs:
		err = tx.QueryRow(ctx, "SELECT version FROM "+s.schema+".scheduler_format").Scan(&version)
		return version, err
	case tables > 0:
		return 0, fmt.Errorf("the schema %s holds another program's tables; name another schema", s.schema)
	}
	create := "CREATE TABLE scheduler_format (single boolean PRIMARY KEY, version integer NOT NULL); INSERT INTO scheduler_format VALUES (true, 0)"
	// "IF NOT EXISTS" would need the right to create schemas, which a user who has been given one may lack.
	if !exists {
		create = "CREATE SCHEMA " + s.schema + "; " + create
	}
	_, err = tx.Exec(ctx, create)
	return 0, err
}
