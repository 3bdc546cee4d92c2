package main

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestRevertAndAMergedTryFromTheCommandLine(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": "tasks: {test: {command: '[ ! -e bad ]'}}"})
	p.Git("checkout", "-q", "-b", "feature")
	p.Commit("harmless", files{"feature": ""})
	p.Git("checkout", "-q", "main")
	bad := p.Commit("break it", files{"bad": ""})
	other := p.Commit("other", files{"other": ""})
	s := p.serve("repos: [{url: " + p.Dir + ", branches: [main], try_merge: true, queue: true}]")
	proctest.Eventually(t, "the culprit is found", func() bool { return strings.Contains(s.runClient(0, "status"), "broken by") })
	s.expect(1, "try feature --wait", "FAILURE", "onto "+other.Short(), "not the change's failure: main has it too, at "+other.Short())

	proposed := "the revert of " + bad.Short() + " is proposed on the branch scheduler/revert-" + bad.Short()
	s.expect(0, "revert "+bad.Short(), proposed)
	s.expect(0, "status", proposed)
	s.expect(2, "revert "+bad.Short()+" --land", "merge or withdraw that one first")
	s.expect(2, "revert nothing", `"nothing" is not a commit`)
	s.expect(0, "land scheduler/revert-"+bad.Short()+" --wait")
	s.expect(0, "try feature --wait", "SUCCESS")
	s.expect(0, "revert "+other.Short()+" --land", "is in the merge queue of main", "/queue/")
	proctest.Eventually(t, "it has landed", func() bool { return p.Git("ls-tree", "--name-only", "main") == "tasks.yaml" })
	s.stop()
}
