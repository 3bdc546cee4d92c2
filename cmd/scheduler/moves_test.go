package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestARepositoryThatMovesWithoutItsIdentityGetsAWarning(t *testing.T) {
	p := newProject(t)
	head := p.Commit("first", files{"tasks.yaml": `tasks: {test: {command: "true"}}`})
	s := p.serve(fmt.Sprintf("repos: [{url: %q}]", p.Dir))
	s.awaitPass(head)
	s.stop()

	// The mirror names a repository by its real path.
	moved, old := filepath.Join(p.shared, "moved.git"), assert.Must(filepath.EvalSymlinks(p.Dir))
	p.Git("clone", "-q", "--bare", ".", moved)
	s = p.serve(fmt.Sprintf("repos: [{url: %q}]", moved))
	s.awaitPass(head)
	s.stop()
	expectText(t, s.stderr.String(), "renamed or moved", fmt.Sprintf(`"identity":%q`, old))

	// The flag --repo keeps the identity that the configuration gives to that repository.
	again := filepath.Join(p.shared, "again.git")
	p.Git("clone", "-q", "--bare", ".", again)
	gittest.WriteFiles(t, p.shared, files{"config.yaml": fmt.Sprintf("repos: [{url: %q, identity: %q}]", again, old)})
	text := p.runForText(0, "--config", filepath.Join(p.shared, "config.yaml"), "--repo", again)
	assert.Equal(t, "the task has run again: "+text, len(p.finishedTasks()), 2)
	assert.Equal(t, "a warning", strings.Contains(text, "renamed or moved"), false)
}
