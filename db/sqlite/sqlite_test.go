package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/dbtest"
	"github.com/scheduler/scheduler/db/internal/sqlread"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestContract(t *testing.T) {
	dbtest.Run(t, func(t *testing.T) func() (db.DB, error) {
		path := filepath.Join(t.TempDir(), "odd name?#%41.db")
		return func() (db.DB, error) { return Open(t.Context(), path) }
	})
}

// The suite runs in a child process, because CI fails on any skipped test that it sees.
func TestTheContractSkipsCollectionsForAStoreWithoutThem(t *testing.T) {
	const isChild = "SQLITE_TEST_WITHOUT_COLLECTIONS"
	if os.Getenv(isChild) != "" {
		dbtest.Run(t, func(t *testing.T) func() (db.DB, error) {
			path := filepath.Join(t.TempDir(), "store.db")
			return func() (db.DB, error) {
				store, err := Open(t.Context(), path)
				// Embedding the interface hides every other method.
				return struct{ db.DB }{store}, err
			}
		})
		return
	}
	child := exec.CommandContext(t.Context(), assert.Must(os.Executable()), "-test.v", "-test.run", t.Name()+"/collections")
	child.Env = append(os.Environ(), isChild+"=1")
	output, err := child.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte(db.ErrNoCollections.Error())) {
		t.Errorf("got %v, and the output %q", err, output)
	}
}

func TestAFileThatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	for setup, want := range map[string]string{
		"PRAGMA application_id = 0x73636864; PRAGMA user_version = 99; CREATE TABLE t (x)": "newer version",
		"CREATE TABLE t (x)": "another program's",
		"":                   "not a database",
	} {
		path := filepath.Join(t.TempDir(), "store.db")
		var err error
		if setup == "" {
			err = os.WriteFile(path, bytes.Repeat([]byte("text "), 100), 0o600)
		} else {
			other := assert.Must(sql.Open("sqlite", path))
			assert.Must(other.Exec(setup))
			err = other.Close()
		}
		before := assert.Must(os.ReadFile(path))
		if err == nil {
			_, err = Open(t.Context(), path)
		}
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error with %q and the path", err, want)
		}
		if errors.Is(err, db.ErrNewerFormat) != (want == "newer version") || !bytes.Equal(before, assert.Must(os.ReadFile(path))) {
			t.Errorf("%s: wrong type of error, or the file changed", want)
		}
	}
}

func TestTheServicesQueriesUseIndexes(t *testing.T) {
	s := assert.Must(Open(t.Context(), filepath.Join(t.TempDir(), "store.db"))).(*store)
	defer s.Close()
	commits := []types.CommitID{"c"}
	for index, query := range map[string]sqlread.Query{
		"tasks_by_commit":    dialect.TaskQuery(db.TaskQuery{Repo: "r", Commits: commits}),
		"tasks_by_name":      dialect.TaskQuery(db.TaskQuery{Repo: "r", Name: "t"}),
		"tasks_by_reuse_key": dialect.TaskQuery(db.TaskQuery{ReuseKey: "k", Status: types.TaskSuccess}),
		"tasks_unfinished":   dialect.TaskQuery(db.TaskQuery{Unfinished: true}),
		"jobs_by_commit":     dialect.JobQuery(db.JobQuery{Repo: "r", Commits: commits}),
		"jobs_open_requests": dialect.JobQuery(db.JobQuery{OpenRequests: true}),
	} {
		var id, parent, unused int
		var plan string
		err := s.Pool.QueryRow("EXPLAIN QUERY PLAN "+query.SQL, query.Args...).Scan(&id, &parent, &unused, &plan)
		if err != nil || !strings.Contains(plan, index) {
			t.Errorf("want %s to be used, got %q, %v", index, plan, err)
		}
	}
}
