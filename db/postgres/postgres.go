// Package postgres is the store on PostgreSQL, which several instances of the service can share. The store that
// [Open] returns is also a [db.CollectionStore].
//
// Its tables and queries are those of the SQLite store. Every name and message is kept as bytes, because PostgreSQL's
// text can hold neither NUL nor invalid UTF-8, and because its order would depend on the database's locale.
//
// Each write is a single statement, which calls a function in the database (schema.sql). The server does not begin a
// statement until it has all of it, so a process that is paused or cut off during a write holds no lock for others to
// wait on. A write also costs only one round trip.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/sqlread"
)

const (
	defaultSchema = "scheduler"

	// Queries get only some of the connections, so that a write or a renewal of the lease never waits behind them.
	maxConnections     = 10
	maxReadConnections = 6

	connectTimeout = 10 * time.Second
	// callTimeout ends a call to a server that has stopped answering without closing the connection.
	callTimeout = time.Minute
)

// Options says where a store is.
type Options struct {
	// URL is a connection string, such as postgres://user:password@host/database. It may hold a password, and so is
	// never part of an error.
	URL string
	// Schema holds the store's tables, and keeps several schedulers apart in one database. The default is "scheduler".
	Schema string
}

// String names the store, without the user and the password.
func (o Options) String() string {
	config, err := o.parse()
	if err != nil {
		return "postgres"
	}
	server := config.ConnConfig
	address := net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))
	return fmt.Sprintf("postgres://%s/%s#%s", address, cmp.Or(server.Database, server.User), o.schema())
}

func (o Options) schema() string { return cmp.Or(o.Schema, defaultSchema) }

// schemaName matches the names that mean the same with and without quotes.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

func (o Options) parse() (*pgxpool.Config, error) {
	if !schemaName.MatchString(o.schema()) {
		return nil, errors.New("its schema must be named by up to 63 of the characters a-z, 0-9 and _")
	}
	config, err := pgxpool.ParseConfig(o.URL)
	// The library's error is dropped, because it repeats the URL, and cannot find the password in a malformed one.
	if err != nil || o.URL == "" {
		return nil, errors.New("its URL is not valid; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters as %XX, and check the files that it names")
	}
	config.MaxConns = max(config.MaxConns, maxConnections)
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.ConnConfig.RuntimeParams["application_name"] = cmp.Or(config.ConnConfig.RuntimeParams["application_name"], "scheduler")
	return config, nil
}

type store struct {
	// Reader serves the queries. It borrows its connections from the pool below.
	sqlread.Reader
	pool *pgxpool.Pool
	name string
	// schema is quoted, and so ready to be put in a statement.
	schema string
	fence  fence
}

// Open opens a store, whose schema and tables it creates or upgrades as needed. The database must exist.
func Open(ctx context.Context, options Options) (db.DB, error) {
	s := &store{name: options.String(), schema: pgx.Identifier{options.schema()}.Sanitize()}
	config, err := options.parse()
	if err == nil {
		s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	}
	if err != nil {
		return nil, s.wrapError("open", err)
	}
	s.Reader = sqlread.Reader{
		Pool: stdlib.OpenDBFromPool(s.pool), Call: s.call, Stream: s.stream,
		Snapshot: &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		Dialect: &sqlread.Dialect{
			TablePrefix: s.schema + ".", IsRequest: "request", OneOf: "= ANY (?)",
			Text: func(text string) sqlread.Argument { return []byte(text) },
			List: func(texts []string) sqlread.Argument { return toBytes(texts) },
		},
	}
	s.Pool.SetMaxOpenConns(maxReadConnections)
	if err := s.migrate(ctx, options.schema()); err != nil {
		return nil, errors.Join(s.wrapError("open", err), s.Close())
	}
	return s, nil
}

// call runs the statements of one method, within a time limit.
func (s *store) call(ctx context.Context, action string, statements func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.stream(ctx, action, statements)
}

// stream runs statements once the outcome of every earlier write is final.
func (s *store) stream(ctx context.Context, action string, statements func(context.Context) error) error {
	err := s.settle(ctx)
	if err == nil {
		err = statements(ctx)
	}
	return s.wrapError(action, err)
}

func (s *store) Close() error {
	err := s.Pool.Close()
	s.pool.Close()
	return s.wrapError("close", err)
}

// wrapError adds the action and the store's name to an error. It returns nil for nil.
func (s *store) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the store %s: %w", action, s.name, err)
}

func toBytes[T ~string](all []T) [][]byte {
	converted := make([][]byte, len(all))
	for i, item := range all {
		converted[i] = []byte(item)
	}
	return converted
}
