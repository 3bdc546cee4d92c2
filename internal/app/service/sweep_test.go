package service

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// backdate makes all files and records of a stopped service look older.
func (s *site) backdate(by time.Duration) {
	then := time.Now().Add(-by)
	err := filepath.WalkDir(s.service.Dir.Root(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chtimes(path, then, then)
	})
	assert.Equal(s.t, "backdating the files", err, nil)

	store, _, err := OpenStore(s.ctx, s.options())
	assert.Equal(s.t, "opening the store", err, nil)
	defer store.Close()
	// A record's time of creation cannot be changed, so each is deleted and stored again.
	var deletions db.Batch
	older := db.Batch{Tasks: assert.Must(store.Tasks(s.ctx, db.TaskQuery{})), Jobs: assert.Must(store.Jobs(s.ctx, db.JobQuery{}))}
	for _, task := range older.Tasks {
		deletions.DeleteTasks = append(deletions.DeleteTasks, task.ID)
		task.Created, task.Version = task.Created.Add(-by), 0
	}
	for _, job := range older.Jobs {
		deletions.DeleteJobs = append(deletions.DeleteJobs, job.ID)
		job.Created, job.Version = job.Created.Add(-by), 0
	}
	assert.Equal(s.t, "backdating the records", errors.Join(store.Write(s.ctx, deletions), store.Write(s.ctx, older)), nil)
}

func TestASweepTakesWhatIsOldAndSparesWhatIsInUse(t *testing.T) {
	const tasks = `
tasks:
  build: {command: 'cat source >built; echo made', outputs: [built], caches: [{name: idle, path: cache}]}
  test: {command: 'echo before; touch cache/mine; ` + held + `; cat built cache/mine', dependencies: [build], caches: [{name: busy, path: cache}]}`
	s := newSite(t)
	s.more += "\nwindow: {period: 1s, commits: 1}\nretention: {records: {age: 1ms}, logs: {age: 1ms}, blobs: {age: 1ms}, caches: {age: 1ms}, interval: 1h}"
	s.release()
	s.Time = time.Now().Add(-time.Hour)
	first := s.commit("first", tasks, files{"source": "one\n", "same": "all along"})
	old := s.start().awaitTask("test", first, types.TaskSuccess)
	s.awaitIdle()
	s.stop()
	assert.Equal(t, "holding", os.Remove(filepath.Join(s.dir, "go")), nil)
	for n := range 11 { // The planner keeps up to 10 commits from before its window, so these push out the first.
		s.commit(fmt.Sprint("filler ", n), "", files{"source": "two\n", "filler": fmt.Sprint(n)})
	}
	s.backdate(time.Hour)
	s.Time = time.Time{}
	second := s.commit("second", "", files{"filler": "last"})
	running := s.start().awaitTask("test", second, types.TaskRunning)
	s.eventually("it prints", func() bool { return s.log(running.Id) == "before\n" })

	blobs := func() (all string) {
		_ = filepath.WalkDir(s.service.Dir.Blobs(), func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // a folder has none
			all += string(data)
			return nil
		})
		return all
	}
	assert.Equal(t, "the sweep", s.service.builder.newSweeper(s.service.current.Load()).Sweep(s.ctx), nil)
	// A cache that is in use lies in its task's folder, and comes back when the task ends.
	caches := func() []string {
		return assert.Must(filepath.Glob(filepath.Join(s.service.Dir.Worker(), "caches/*/*")))
	}
	assert.Equal(t, "idle caches", caches(), nil)
	assert.Equal(t, "the blobs that are old, new, and old but in use",
		[]bool{strings.Contains(blobs(), "one\n"), strings.Contains(blobs(), "two\n"), strings.Contains(blobs(), "all along")}, []bool{false, true, true})
	_, err := os.Stat(s.service.workers.Fleet().LogPath(types.ExecutorTaskID(old.Id)))
	assert.Equal(t, "the old log is gone", os.IsNotExist(err), true)
	assert.Equal(t, "the old task's page", s.get("/tasks/"+old.Id).StatusCode, http.StatusNotFound)
	assert.Equal(t, "old jobs", assert.Must(s.service.DB.Jobs(s.ctx, db.JobQuery{Repo: s.service.Watchers()[0].Name, Commits: []types.CommitID{first}})), nil)

	s.release()
	s.awaitVerdict("pass")
	assert.Equal(t, "the log", s.log(running.Id), "before\ntwo\n")
	assert.Equal(t, "the busy cache is back", slices.Contains(caches(), filepath.Join(s.service.Dir.Worker(), "caches/busy/0")), true)
	// The deleted files are stored again when a task needs them, and no attempt fails for it.
	s.awaitJob(s.trigger(first, "test").Id, types.JobSuccess)
	assert.Equal(t, "mishaps", len(s.tasks(&pb.ListTasksRequest{Status: string(types.TaskMishap)})), 0)
}

func TestTheRunOfAHeadOnlyTaskStaysInUseAfterItsBranchHasMovedBack(t *testing.T) {
	s := newSite(t)
	s.commit("first", `tasks: {publish: {command: "true", head_only: true}}`, nil)
	second := s.commit("second", "", files{"more": "files"})
	s.start().awaitTask("publish", second, types.TaskSuccess)
	s.stop()
	s.Git("reset", "--hard", "HEAD~")
	used := assert.Must(s.start().service.current.Load().sweeper.Usage(s.ctx))
	assert.Equal(t, "in use", used.Needs(retention.RepoCommit{Repo: s.service.Watchers()[0].Name, Commit: second}), true)
}

func TestNoBlobGoesWhileATaskFromBeforeTheStartIsUnfinished(t *testing.T) {
	s := newSite(t)
	s.more += "\nretention: {blobs: {age: 1ms}, interval: 1h}"
	first := s.commit("first", `tasks: {test: {command: '`+held+`'}}`, nil)
	s.start().awaitTask("test", first, types.TaskRunning)
	blob, old := assert.Must(s.service.builder.blobs.Put(strings.NewReader("old"), 3)), time.Now().Add(-time.Hour)
	path := filepath.Join(s.service.Dir.Blobs(), blob.Hash[:2], blob.Hash)
	assert.Equal(t, "aging", os.Chtimes(path, old, old), nil)
	for _, opened := range []time.Time{time.Now(), old} {
		s.service.builder.leadsSince = opened
		assert.Equal(t, "the sweep", s.service.builder.newSweeper(s.service.current.Load()).Sweep(s.ctx), nil)
		_, err := os.Stat(path)
		assert.Equal(t, "it is gone", os.IsNotExist(err), opened.Equal(old))
	}
}

func TestACulpritOutlastsTheWindowARestartAndASweep(t *testing.T) {
	s := newSite(t)
	s.more += "\nwindow: {period: 1s, commits: 2}\nretention: {records: {age: 1ms}, interval: 1h}"
	s.Time = time.Now().Add(-time.Hour)
	s.commit("good", `tasks: {test: {command: "test ! -e bug"}}`, nil)
	culprit := s.commit("the break", "", files{"bug": ""})
	named := func() *pb.Culprit {
		for _, failure := range s.head().Failures {
			return failure.Culprit
		}
		return nil
	}
	s.start().eventually("the culprit is found", func() bool { return named() != nil })
	for round := range 2 {
		var head types.CommitID
		for n := range 8 {
			head = s.commit(fmt.Sprint("filler ", round, n), "", files{"filler": fmt.Sprint(round, n)})
		}
		s.fetch()
		s.awaitTask("test", head, types.TaskFailure)
	}
	s.awaitIdle()
	s.stop()
	s.backdate(time.Hour)
	s.start().awaitVerdict("fail")
	assert.Equal(t, "the sweep", s.service.builder.newSweeper(s.service.current.Load()).Sweep(s.ctx), nil)
	s.stop()
	s.start().awaitVerdict("fail")
	assert.Equal(t, "the culprit", named().GetCommits(), []string{string(culprit)})
	assert.Equal(t, "its subject", named().GetSubject(), "the break")
	assert.Equal(t, "the page of its failure", s.get("/tasks/"+named().GetTaskId()).StatusCode, http.StatusOK)
}

func TestASweepSparesTheOutputsThatAWaitingTaskNeeds(t *testing.T) {
	s := newSite(t)
	s.pools = "{default: {}, later: {}}"
	s.more += "\nretention: {blobs: {age: 1ms}, interval: 1h}"
	first := s.commit("first", `
tasks:
  build: {command: 'echo made >built', outputs: [built]}
  test: {command: 'cat built', dependencies: [build], dimensions: ["pool:later"]}`, nil)
	s.writeStore(db.Batch{State: db.State{Pauses: map[types.Pool]*types.Pause{"later": {}}}})
	s.start().awaitTask("build", first, types.TaskSuccess)
	built := assert.Must(s.service.DB.Tasks(s.ctx, db.TaskQuery{}))[0].Outputs
	survivesASweep := func() bool {
		for _, path := range assert.Must(filepath.Glob(filepath.Join(s.service.Dir.Blobs(), "??", "*"))) {
			assert.Equal(t, "aging", os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)), nil)
		}
		assert.Equal(t, "the sweep", s.service.current.Load().sweeper.Sweep(s.ctx), nil)
		return s.service.builder.blobs.Complete(built)
	}
	assert.Equal(t, "while the test waits", []bool{survivesASweep(), survivesASweep()}, []bool{true, true})

	assert.Must(s.ResumePool(s.ctx, &pb.ResumePoolRequest{Pool: "later"}))
	s.awaitVerdict("pass")
	assert.Equal(t, "attempts", len(s.tasks(&pb.ListTasksRequest{})), 2)
	assert.Equal(t, "after the test has run", []bool{survivesASweep(), survivesASweep()}, []bool{true, false})
}
