package service

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestASweepShrinksTheStoreAndTheMirror(t *testing.T) {
	s := newSite(t)
	noise := make([]byte, 2<<20)
	assert.Must(rand.NewChaCha8([32]byte{}).Read(noise))
	first := s.commit("first", `tasks: {deploy: {command: "true", head_only: true}}`, nil)
	deployed := s.Commit("deployed", files{"small": ""})
	s.Git("tag", "large", string(s.Commit("large", files{"large": string(noise)})))
	large := s.Head()
	s.Git("reset", "--hard", string(deployed))
	s.start().awaitTask("deploy", deployed, types.TaskSuccess)
	s.stop()

	s.Git("tag", "--delete", "large")
	s.Git("reset", "--hard", string(first))
	head := s.Commit("after a force push", nil)
	// This attempt is large, and older than the default limit.
	s.writeStore(db.Batch{Tasks: []*types.Task{{
		ID: "old", Created: time.Unix(1, 0), Reports: []string{string(noise)}, TaskResult: types.TaskResult{Status: types.TaskSuccess},
	}}})
	s.backdate(48 * time.Hour)
	s.start().awaitTask("deploy", head, types.TaskSuccess)
	assert.Equal(t, "the sweep", s.service.current.Load().sweeper.Sweep(s.ctx), nil)

	mirror := s.service.Watchers()[0]
	assert.Equal(t, "the mirror has the large and the deployed commit", []bool{mirror.Has(large), mirror.Has(deployed)}, []bool{false, true})
	assert.Equal(t, "the store is small", assert.Must(os.Stat(s.service.Dir.Database())).Size() < 1<<20, true)
}
