// Package postgres is the store on PostgreSQL, which several instances of the service can share. The store that
// [Open] returns is also a [db.CollectionStore].
//
// Its tables and queries are those of the SQLite store. Every name and message is kept as bytes, because PostgreSQL's
// text can hold neither NUL nor invalid UTF-8, and because its order would depend on the database's locale.
//
// Each write is a single statement, which calls a function in the database (schema.sql). The server does not begin a
// statement until it has all of it, so a process that is paused while it sends a write holds no lock for others to wait
// on. A write also costs only one round trip.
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

	// Each kind of call has connections of its own, so that a renewal of the lease never waits behind the others.
	readConnections  = 6
	writeConnections = 2
	leaseConnections = 2

	connectTimeout = 10 * time.Second
	// pingTimeout is how long an idle connection has to show that it still works, before another is taken.
	pingTimeout = time.Second
	// closeTimeout is how long Close waits for connections to a server that does not answer.
	closeTimeout = 3 * time.Second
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

// misplacedAt matches a URL whose password seems to have an "@", "/", "?" or "#" that is not escaped. A part of the password
// would be read as the host or the database, and so be printed in errors.
var misplacedAt = regexp.MustCompile(`^postgres(ql)?://[^@/?#]*[@/?#].*@`)

// sessionSettings is run on each new connection.
//
// The service acts on a write as soon as it is answered, so a crash of the server must not undo it. And the server must
// soon notice a client that is cut off, because it keeps that client's locks and snapshot until then.
const sessionSettings = `SELECT
	CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', false) END,
	set_config('tcp_keepalives_idle', '10', false), set_config('tcp_keepalives_interval', '5', false), set_config('tcp_keepalives_count', '3', false)`

func (o Options) parse() (*pgxpool.Config, error) {
	if !schemaName.MatchString(o.schema()) {
		return nil, errors.New("its schema must be named by up to 63 of the characters a-z, 0-9 and _")
	}
	config, err := pgxpool.ParseConfig(o.URL)
	// The library's error is dropped, because it repeats the URL, and cannot find the password in a malformed one.
	if err != nil || o.URL == "" || misplacedAt.MatchString(o.URL) {
		return nil, errors.New("its URL is not valid; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters as %XX, and check the files that it names")
	}
	config.PingTimeout = pingTimeout
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.ConnConfig.RuntimeParams["application_name"] = cmp.Or(config.ConnConfig.RuntimeParams["application_name"], "scheduler")
	return config, nil
}

type store struct {
	// Reader serves the queries. It borrows its connections from readers.
	sqlread.Reader
	readers, writers, leases *pgxpool.Pool
	name                     string
	// schema is quoted, and so ready to be put in a statement.
	schema string
	// writeStatement is writeBatch for that schema.
	writeStatement string
	fence          fence
}

// Open opens a store, whose schema and tables it creates or upgrades as needed. The database must exist.
func Open(ctx context.Context, options Options) (db.DB, error) {
	s := &store{name: options.String(), schema: pgx.Identifier{options.schema()}.Sanitize()}
	s.writeStatement = fmt.Sprintf(writeBatch, s.schema)
	s.fence.settling = make(chan struct{}, 1)
	config, err := options.parse()
	if err != nil {
		return nil, s.wrapError("open", err)
	}
	newPool := func(size int32, mode pgx.QueryExecMode) *pgxpool.Pool {
		own := config.Copy()
		own.MinConns, own.MinIdleConns, own.MaxConns, own.ConnConfig.DefaultQueryExecMode = 0, 0, size, mode
		pool, _ := pgxpool.NewWithConfig(context.WithoutCancel(ctx), own) // It connects later, and fails only for a size below 1.
		return pool
	}
	// Each query is planned with its values. A plan that is kept for all values may read the whole table to find a rare name.
	s.readers = newPool(readConnections, pgx.QueryExecModeCacheDescribe)
	s.writers = newPool(writeConnections, pgx.QueryExecModeCacheStatement)
	s.leases = newPool(leaseConnections, pgx.QueryExecModeCacheStatement)
	s.Reader = sqlread.Reader{
		Pool: stdlib.OpenDBFromPool(s.readers), Call: s.call, Stream: s.stream,
		Snapshot: &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		Dialect: &sqlread.Dialect{
			TablePrefix: s.schema + ".", IsRequest: "request", OneOf: "= ANY (?)",
			Text: func(text string) sqlread.Argument { return []byte(text) },
			List: func(texts []string) sqlread.Argument { return toBytes(texts) },
		},
	}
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
	closed := make(chan error, 1)
	go func() {
		err := s.Pool.Close()
		for _, pool := range []*pgxpool.Pool{s.readers, s.writers, s.leases} {
			pool.Close()
		}
		closed <- err
	}()
	select {
	case err := <-closed:
		return s.wrapError("close", err)
	case <-time.After(closeTimeout):
		return nil // Nothing is lost, since every write has been answered or given up. The connections close in the background.
	}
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
