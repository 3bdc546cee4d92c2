package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

const gatedBuild = `
tasks:
  build: {command: '` + recordRun + `; ` + waitForGate + `; seq 20000 | tee out', outputs: [out]}
  test: {command: '[ -s out ]', dependencies: [build]}`

// awaitStoreOutage waits until the service has failed on the store, has retried and failed again, and reports that it is not ready.
func (s *server) awaitStoreOutage(errorText string) {
	s.t.Helper()
	proctest.Eventually(s.t, "the store has failed twice", func() bool {
		failures := 0
		for _, line := range s.log() {
			if strings.HasPrefix(line.Msg, "the store failed") && strings.Contains(line.Error, errorText) {
				failures++
			}
		}
		return failures >= 2
	})
	proctest.Eventually(s.t, "the service is not ready", func() bool { return s.get("/readyz") == http.StatusServiceUnavailable })
}

func TestTheServiceOutlastsAFullDisk(t *testing.T) {
	p := newProject(t)
	disk := filepath.Dir(p.data)
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		t.Skip("no small disk can be mounted here:", err)
	}
	t.Cleanup(func() { assert.Equal(t, "unmounting", syscall.Unmount(disk, syscall.MNT_DETACH), nil) })
	first := p.Commit("first", files{"tasks.yaml": gatedBuild})
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]", p.Dir))
	proctest.Eventually(t, "it runs", func() bool { return len(p.lines("runs")) == 1 })
	filler := filepath.Join(disk, "filler")
	assert.Equal(t, "the disk is full", errors.Is(os.WriteFile(filler, make([]byte, 33<<20), 0o600), syscall.ENOSPC), true)
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	second := p.Commit("second", files{"more": "files"})
	s.awaitStoreOutage("disk is full")
	assert.Equal(t, "making room", os.Remove(filler), nil)
	for _, commit := range []types.CommitID{first, second} {
		s.await(func(l logLine) bool { return l.Commit == commit && l.Task == "test" && l.Status == "SUCCESS" })
	}
	s.expect(0, "status", "pass")
	s.stop()
}

// SQLite waits ten seconds for a lock before it fails a write, so this test makes writes fail at once, with triggers.
// TestALongStoreOutageLosesAndRepeatsNothing, in the package loop, has a store that is locked for minutes on a fake clock.
func TestTheServiceOutlastsAStoreThatRefusesWrites(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": gatedBuild})
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]", p.Dir))
	proctest.Eventually(t, "it runs", func() bool { return len(p.lines("runs")) == 1 })
	store := assert.Must(sql.Open("sqlite", filepath.Join(p.data, "scheduler.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)"))
	defer store.Close()
	var refuse, allow string
	for _, table := range []string{"tasks", "jobs", "state"} {
		for _, change := range []string{"INSERT", "UPDATE"} {
			refuse += fmt.Sprintf("CREATE TRIGGER refuse_%[1]s_%[2]s BEFORE %[2]s ON %[1]s BEGIN SELECT RAISE(ABORT, 'no writes'); END;", table, change)
			allow += fmt.Sprintf("DROP TRIGGER refuse_%s_%s;", table, change)
		}
	}
	assert.Must(store.ExecContext(t.Context(), "BEGIN IMMEDIATE;"+refuse+"COMMIT"))
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	second := p.Commit("second", files{"more": "files"})
	s.awaitStoreOutage("no writes")
	assert.Equal(t, "the runs meanwhile", len(p.lines("runs")), 1)
	assert.Must(store.ExecContext(t.Context(), "BEGIN IMMEDIATE;"+allow+"COMMIT"))
	s.await(func(l logLine) bool { return l.Commit == second && l.Task == "test" && l.Status == "SUCCESS" })
	assert.Equal(t, "runs: the first's result was kept", len(p.lines("runs")), 2)
	s.stop()
}

// The lock is released as soon as one write has given up on it.
func TestTheServiceOutlastsALockedStore(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": gatedBuild})
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]", p.Dir))
	proctest.Eventually(t, "it runs", func() bool { return len(p.lines("runs")) == 1 })
	other := assert.Must(sql.Open("sqlite", filepath.Join(p.data, "scheduler.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)"))
	defer other.Close()
	lock := assert.Must(other.BeginTx(t.Context(), nil))
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	second := p.Commit("second", files{"more": "files"})
	s.await(func(l logLine) bool { return strings.Contains(l.Error, "database is locked") })
	assert.Equal(t, "the runs meanwhile", len(p.lines("runs")), 1)
	assert.Equal(t, "unlocking", lock.Rollback(), nil)
	s.await(func(l logLine) bool { return l.Commit == second && l.Task == "test" && l.Status == "SUCCESS" })
	assert.Equal(t, "runs: the first's result was kept", len(p.lines("runs")), 2)
	s.stop()
}
