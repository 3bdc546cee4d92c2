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
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

const heldBuild = `
tasks:
  build: {command: '` + note + `; ` + held + `; seq 20000 | tee out', outputs: [out]}
  test: {command: '[ -s out ]', dependencies: [build]}`

func TestTheServiceOutlastsAFullDisk(t *testing.T) {
	p := newProject(t)
	disk := filepath.Dir(p.data)
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		t.Skip("no small disk can be mounted here:", err)
	}
	t.Cleanup(func() { assert.Equal(t, "unmounting", syscall.Unmount(disk, syscall.MNT_DETACH), nil) })
	first := p.Commit("first", files{"tasks.yaml": heldBuild})
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]", p.Dir))
	proctest.Eventually(t, "it runs", func() bool { return len(p.lines("runs")) == 1 })
	filler := filepath.Join(disk, "filler")
	assert.Equal(t, "the disk is full", errors.Is(os.WriteFile(filler, make([]byte, 33<<20), 0o600), syscall.ENOSPC), true)
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	second := p.Commit("second", files{"more": "files"})
	s.await(func(l logLine) bool { return strings.Contains(l.Error, "disk is full") })
	time.Sleep(3 * time.Second)
	assert.Equal(t, "readiness", s.get("/readyz"), http.StatusServiceUnavailable)
	assert.Equal(t, "making room", os.Remove(filler), nil)
	for _, commit := range []types.CommitID{first, second} {
		s.await(func(l logLine) bool { return l.Commit == commit && l.Task == "test" && l.Status == "SUCCESS" })
	}
	s.expect(0, "status", "pass")
	s.stop()
}

func TestTheServiceOutlastsAStoreThatIsAwayForAMinute(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute")
	}
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": heldBuild})
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]", p.Dir))
	proctest.Eventually(t, "it runs", func() bool { return len(p.lines("runs")) == 1 })
	other := assert.Must(sql.Open("sqlite", filepath.Join(p.data, "scheduler.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)"))
	defer other.Close()
	lock, began := assert.Must(other.BeginTx(t.Context(), nil)), time.Now()
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	second := p.Commit("second", files{"more": "files"})
	s.await(func(l logLine) bool { return strings.Contains(l.Error, "database is locked") })
	time.Sleep(time.Minute - time.Since(began))
	assert.Equal(t, "readiness, and the runs meanwhile", []int{s.get("/readyz"), len(p.lines("runs"))}, []int{http.StatusServiceUnavailable, 1})
	assert.Equal(t, "unlocking", lock.Rollback(), nil)
	s.await(func(l logLine) bool { return l.Commit == second && l.Task == "test" && l.Status == "SUCCESS" })
	assert.Equal(t, "runs: the first's result was kept", len(p.lines("runs")), 2)
	s.stop()
}
