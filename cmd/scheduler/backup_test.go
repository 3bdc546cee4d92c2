package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// The service moves from SQLite to PostgreSQL with a shared folder, and from there back to SQLite.
func TestABackupOfARunningServiceIsRestoredElsewhere(t *testing.T) {
	p := newProject(t)
	database := postgrestest.Start(t)
	first := p.Commit("first", files{"tasks.yaml": `tasks: {test: {command: 'echo said-$(cat name); cat name >> $SHARED/runs; if [ -e slow -a $SCHEDULER_ATTEMPT = 0 ]; then sleep 600; fi'}}`, "name": "first\n"})
	archive, configFile := filepath.Join(p.shared, "ci.tar.zst"), filepath.Join(p.shared, "config.yaml")
	expect := func(wantStatus int, want string, args ...string) {
		t.Helper()
		out, err := exec.Command("scheduler", args...).CombinedOutput()
		if exitCodeOf(err) != wantStatus || !strings.Contains(string(out), want) {
			t.Fatalf("%q: want %d and %q, got %v and\n%s", args, wantStatus, want, err, out)
		}
	}
	onSQLite := fmt.Sprintf("repos: [{url: %q, poll_interval: 50ms}]\n", p.Dir)
	s := p.serve(onSQLite)
	s.awaitPass(first)
	slow := p.Commit("slow", files{"slow": "", "name": "slow\n"})
	proctest.Eventually(t, "the slow task runs", func() bool { return slices.Contains(p.lines("runs"), "slow") })
	expect(2, "no service has used", "backup", "--data", p.data+"-mistyped", archive)
	expect(0, `"tasks":2,"jobs":2,"skip_rules":0`, "backup", "--json", "--data", p.data, archive)
	expect(2, "in use by another scheduler", "restore", "--data", p.data, archive)
	s.stop()
	expect(2, "nothing is ever overwritten", "restore", "--data", p.data, archive)
	expect(0, "Compacted from", "store", "compact", p.data)

	p.data = filepath.Join(t.TempDir(), "data")
	gittest.WriteFiles(t, p.shared, files{"cut": string(assert.Must(os.ReadFile(archive))[:100]), "url": database.URL})
	expect(2, "cut off", "restore", "--data", p.data, filepath.Join(p.shared, "cut"))
	_, err := os.Stat(p.data)
	assert.Equal(t, "the folder is not made for a bad archive", os.IsNotExist(err), true)

	onPostgres := onSQLite + fmt.Sprintf("store: {postgres: {url: {file: %q}}}\nshared_data: %q\n", filepath.Join(p.shared, "url"), t.TempDir())
	for _, config := range []string{onPostgres, onSQLite} {
		p.data = filepath.Join(t.TempDir(), "data")
		gittest.WriteFiles(t, p.shared, files{"config.yaml": config})
		expect(0, "Restored the state of", "restore", "--config", configFile, "--data", p.data, archive)
		s = p.serve(config)
		if config == onPostgres {
			s.awaitPass(slow)
			expect(2, "keeps its records in postgres://", "backup", "--data", p.data, archive)
		}
		s.awaitPass(p.Commit("later", files{"name": fmt.Sprintln(len(p.lines("runs"))), "tasks.yaml": `tasks: {test: {command: 'cat name >> $SHARED/runs'}}`}))
		s.expect(0, "logs test --commit "+string(first), "said-first")
		expect(0, "Backed up", "backup", "--config", configFile, "--data", p.data, archive)
		s.stop()
	}
	assert.Equal(t, "runs", p.lines("runs"), []string{"first", "slow", "slow", "3", "4"})
}
