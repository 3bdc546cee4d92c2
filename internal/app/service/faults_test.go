package service

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// In these tests one part of a service is broken, and the rest must go on.

const passing = `tasks: {test: {command: "true"}}`

func TestAMissingRepositoryStopsNoOtherAndIsTakenUpWhenItAppears(t *testing.T) {
	s, late := newSite(t), gittest.New(t)
	s.commit("first", passing, nil)
	late.Write(files{"tasks.yaml": passing, "late": ""})
	late.Commit("late", nil)
	// The configuration names a link whose target is missing.
	link, target := filepath.Join(s.dir, "link"), filepath.Join(s.dir, "target")
	assert.Equal(t, "linking", os.Symlink("target", link), nil)
	s.otherRepos = fmt.Sprintf("{url: %q, poll_interval: 50ms}", link)
	awaitPass := func(name types.Repo) {
		s.eventually("a task passes", func() bool {
			return len(s.tasks(&pb.ListTasksRequest{Repo: string(name), Status: string(types.TaskSuccess)})) == 1
		})
	}
	awaitPass(s.start().service.Watchers()[0].Name)
	s.reload()
	awaited := s.service.Watchers()[1]
	s.eventually("the error is shown", func() bool { return awaited.LastError() != nil })
	assert.Error(t, "the error", awaited.LastError(), "no such file")

	assert.Equal(t, "moving it in", os.Rename(late.Dir, target), nil)
	awaitPass(awaited.Name)
	s.reload()
	assert.Equal(t, "its name once it is found", s.service.Watchers()[1].Name, awaited.Name)
}

func TestAReloadSurvivesAPrepareFolderThatCannotBeOpened(t *testing.T) {
	s := newSite(t)
	s.commit("first", passing, nil)
	s.start().awaitVerdict("pass")
	gittest.WriteFiles(t, s.service.Dir.Root(), files{"prepared": "a file in the way"})
	s.repo = "prepare: touch made"
	s.reload()

	assert.Equal(t, "clearing the way", os.Remove(filepath.Join(s.service.Dir.Root(), "prepared")), nil)
	second := s.commit("second", `tasks: {test: {command: "test -e made"}}`, nil)
	s.fetch()
	s.awaitTask("test", second, types.TaskSuccess)
}

func TestAnIdleServiceNoticesThatItsDatabaseIsAway(t *testing.T) {
	s := newSite(t)
	s.commit("first", passing, nil)
	s.start().awaitVerdict("pass")
	database := s.service.Dir.Database()
	assert.Equal(t, "moving it away", os.Rename(database, database+".away"), nil)
	s.eventually("it is not ready", func() bool { return s.get("/readyz").StatusCode == http.StatusServiceUnavailable })
	if _, err := s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default"}); err == nil {
		t.Error("a pause was acknowledged")
	}
	assert.Equal(t, "moving it back", os.Rename(database+".away", database), nil)
	s.eventually("it is ready", func() bool { return s.get("/readyz").StatusCode == http.StatusOK })
}
