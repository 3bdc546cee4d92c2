package service

import (
	"fmt"
	"os"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// These tests cover ways in which a broken commit could look green.

func (s *site) reportTo(r *receiver, repoKeys string) {
	gittest.WriteFiles(s.t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo = fmt.Sprintf("branches: [main], github: {repository: team/app, token: {file: secret}, api_url: %q}, %s", r.URL, repoKeys)
	s.pools = "{default: {allow_try: true}}"
	s.more += "\npublic_url: http://localhost:1"
}

func TestATryRunIsNotASuccessUntilEveryDefaultJobHasPassed(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	s.reportTo(r, "")
	s.commit("first", `tasks: {lint: {command: "true"}, test: {command: "true"}}`, nil)
	change := s.push("refs/pull/1/head", "", files{"more": "files"})
	s.start()
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "1", Jobs: []string{"lint"}}))
	r.await(t, 0, change, "scheduler/try", "pending: Not tried yet: test")
	// The first job counts, also after a restart.
	s.stop()
	s.start()
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "1", Jobs: []string{"test"}}))
	r.await(t, 0, change, "scheduler/try", "success: 2 of 2 jobs passed")
}

func TestTheStatusOfAMergeRefAlsoGoesToThePullRequestsHead(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	s.reportTo(r, `try_refs: ["refs/pull/*/merge"]`)
	s.commit("first", `tasks: {test: {command: "[ ! -e bug ]"}}`, nil)
	head := s.push("refs/pull/1/head", "", files{"bug": ""})
	merge := types.CommitID(s.Git("commit-tree", "-p", "main", "-p", string(head), "-m", "merge", string(head)+"^{tree}"))
	s.Git("update-ref", "refs/pull/1/merge", string(merge))
	s.start()
	r.await(t, 0, merge, "scheduler/try", "failure: Failed: test")
	r.await(t, 0, head, "scheduler/try-merge", "failure: Failed: test")
}

func TestATriggerWarnsIfItsCommitMayBeOutOfDate(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", `tasks: {test: {command: "true"}}`, nil)
	s.start()
	warning := func(commit string) string {
		return assert.Must(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Commit: commit, Jobs: []string{"test"}})).Warning
	}
	assert.Equal(t, "while the origin answers", warning("main"), "")
	assert.Equal(t, "hiding the origin", os.Rename(s.Dir, s.Dir+".away"), nil)
	for _, name := range []string{"", "main"} {
		contains(t, warning(name), "could not be fetched", first.Short())
	}
	assert.Equal(t, "for a hash", warning(string(first))+warning(first.Short()), "")
	assert.Equal(t, "restoring the origin", os.Rename(s.Dir+".away", s.Dir), nil)
}
