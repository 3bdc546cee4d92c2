package e2e

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/postgres"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func postgresAt(server *postgrestest.Server) storeServer {
	return storeServer{
		settings: func(name string) string { return "{postgres: {url: {env: DATABASE_URL}, schema: " + name + "}}" },
		open: func(ctx context.Context, name string) (db.DB, error) {
			return postgres.Open(ctx, postgres.Options{URL: server.URL, Schema: name})
		},
		env: []string{"DATABASE_URL=" + server.URL},
	}
}

func TestInstancesThatSharePostgres(t *testing.T) {
	t.Parallel()
	testInstances(t, postgresAt(postgrestest.Start(t)), map[string]func(*testing.T, storeServer){
		"the database crashes while a task ends": func(t *testing.T, _ storeServer) { testDatabaseCrash(t) },
	})
}

// testDatabaseCrash also checks the commands that use the store beside the service, and that none prints the password.
func testDatabaseCrash(t *testing.T) {
	database := postgrestest.Start(t)
	g := newInstanceGroup(t, postgresAt(database), remoteAndShared, chain)
	only := g.instance("only")
	g.worker(only)
	g.awaitRuns(1)
	database.Crash()
	gittest.WriteFiles(t, g.dir, files{"go": ""})
	only.await("cannot renew the lease", 1)
	database.Recover(t)
	proctest.Eventually(t, "the service answers", func() bool { return only.status("/readyz") == 200 })
	only.await("the lease is renewed again", 1)
	proctest.Eventually(t, "all have passed", func() bool { return slices.Equal(g.tasks(only).outcomes(), chainPasses) })
	assert.Equal(t, "runs of the long task", len(g.runs()), 1)

	printed := string(assert.Must(os.ReadFile(only.logFile)))
	for want, args := range map[string][]string{
		"answers queries, and takes a write": {"doctor", "--config", "config.yaml", "--data", "only"},
		"backup.db: tasks 3":                 {"store", "copy", "config.yaml", "backup.db"},
		"#other: tasks 3":                    {"store", "copy", database.URL + "#" + g.storeName, database.URL + "#other"},
	} {
		command := g.start(args...)
		_ = command.Wait() // doctor also finds fault with other parts of this set-up
		text := command.stdout.String() + string(assert.Must(os.ReadFile(command.logFile)))
		printed += text
		if !strings.Contains(command.stdout.String(), want) {
			t.Errorf("%q printed no %q:\n%s", args, want, text)
		}
	}
	assert.Equal(t, "the password is printed", strings.Contains(printed, postgrestest.Password), false)
}
