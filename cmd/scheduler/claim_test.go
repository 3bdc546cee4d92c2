package main

import (
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestStatusShowsClaimsAndLastGreen(t *testing.T) {
	p := newProject(t)
	// Each of the two shards has one test.
	const tasks = `tasks: {unit: {command: 'echo 1..1; echo $(cat verdict) 1 - test$SCHEDULER_SHARD', reports: [stdout], shards: 2, max_attempts: 1}}`
	first := p.Commit("first", files{"tasks.yaml": tasks, "verdict": "ok"})
	p.Commit("second", files{"verdict": "not ok"})
	s := p.serve("{repos: [{url: " + p.Dir + ", last_green: refs/heads/green}], culprit_search: false}")
	proctest.Eventually(t, "both shards have failed, and the ref is set", func() bool {
		status := s.runClient(0, "status")
		return strings.Contains(status, "test1") && strings.Contains(status, "test2") && strings.Contains(status, "refs/heads/green is at "+first.Short())
	})

	s.expect(0, "claim", "Nobody has claimed")
	s.expect(2, "claim add lint", "lint is not failing on any branch")
	s.expect(0, "claim add unit -m soon", `test1 and test2 in unit +main +\S+ +just now +soon`)
	s.expect(0, "claim add unit[shard=2] --json", `"tests":\["test2"\]`)
	s.expect(0, "status", `\S+ is on test1 in unit, since just now: soon\n`, `\S+ is on test2 in unit, since just now\n`)
	s.expect(0, "claim delete unit --test test1", "on test1 in unit is withdrawn")
	s.expect(2, "claim delete unit --test test1", "no such claim")
	s.expect(0, "claim list", `test2 in unit`)
}

func TestWithdrawingAClaimLeavesThoseOfOthers(t *testing.T) {
	claims := []*pb.Claim{{Task: "unit[os=A]", AddedBy: "one"}, {Task: "unit[os=B]", AddedBy: "another"}}
	_, err := chooseClaims(claims, "unit", "", "")
	assert.Error(t, "both", err, "2 claims fit")
	assert.Equal(t, "one variant", assert.Must(chooseClaims(claims, "unit[os=B]", "", ""))[0].AddedBy, "another")
}
