package service

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestJobsFollowBranchesTagsAndPullRequests(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo, s.pools = "try_refs: [refs/pull/*/head, refs/tags/v-try*]", "{default: {allow_try: true, secrets: {KEY: {file: secret}}}}"
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}, events: [job.failing, job.fixed]}]", r.URL+"/hook")
	const tasks = `
x-note: &note 'echo "$SCHEDULER_TASK b=$SCHEDULER_BRANCH t=$SCHEDULER_TAG >$SCHEDULER_TARGET" >> $SHARED/runs'
tasks:
  test: {command: *note}
  pack: {command: *note}
  backport: {command: *note}
  announce: {command: *note, dependencies: [publish]}
  publish: {command: '[ -n "$KEY" ] && [ ! -e "$SHARED/refuse" ]', secrets: [KEY], head_only: true, max_attempts: 1}
jobs:
  test: {tasks: [test], trigger: {branches: main, pull_requests: true}}
  pack: {tasks: [pack], trigger: {branches: "release/*"}}
  backport: {tasks: [backport], trigger: {pull_requests: "release/*"}}
  release: {tasks: [announce], trigger: {tags: "v*"}}`
	awaitRuns := s.followRuns()

	s.commit("first", tasks, nil)
	s.Git("tag", "v0")
	s.start()
	awaitRuns("test b=main t= >")

	const odd = `v1;$(x)'<b>`
	s.Git("branch", "release/1")
	s.Git("tag", "-a", "-m", "text", odd)
	s.push("refs/pull/1/head", "", files{"change": ""})
	s.push("refs/tags/v-try", "", files{"stranger": ""})
	s.fetch()
	awaitRuns("pack b=release/1 t= >", "announce b= t="+odd+" >", "test b= t= >main", "test b= t= >", "backport b= t= >")
	heads := assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].Heads
	assert.Equal(t, "the jobs that each of two branches at one commit counts", []int32{heads[0].Jobs, heads[1].Jobs}, []int32{1, 1})
	contains(t, s.get("/jobs/"+s.jobs(&pb.ListJobsRequest{Kind: "tag"})[0].Id).body, "&lt;b&gt;</code>", `value="refs/tags/v1;`)

	// A tag on no branch is pushed while the service is down, and its mirror is lost.
	s.stop()
	loose := s.push("refs/tags/v2", "", files{"loose": ""})
	gittest.WriteFiles(t, s.dir, files{"refuse": ""})
	mirrors := assert.Must(filepath.Glob(filepath.Join(s.dir, "data", "*", "*", "objects")))
	assert.Equal(t, "removing the mirror", os.RemoveAll(filepath.Dir(mirrors[0])), nil)
	failed := s.start().awaitTask("publish", "", types.TaskFailure)
	assert.Equal(t, "the failed attempt", []string{failed.Commit, failed.Tag}, []string{string(loose), "v2"})
	assert.Equal(t, "letting it pass", os.Remove(filepath.Join(s.dir, "refuse")), nil)
	again := s.trigger("v2", "release")
	assert.Equal(t, "the job that a person asked for", []string{again.Kind, again.Tag}, []string{"tag", "v2"})
	s.trigger("release/1", "test")
	awaitRuns("announce b= t=v2 >", "test b=release/1 t= >")
	assert.Equal(t, "the jobs of v2", summary(s.jobs(&pb.ListJobsRequest{Ref: "v2"})), []string{"release FAILURE", "release SUCCESS"})
	events := func() []string {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return slices.Clone(r.events)
	}
	s.eventually("both events have come", func() bool { return len(events()) >= 2 })
	assert.Equal(t, "events", events(), []string{
		"job.failing: release fails for the tag v2 at " + loose.Short(), "job.fixed: release passes again for the tag v2 at " + loose.Short(),
	})
}

// followRuns returns a function that waits until all jobs have ended, and checks that the lines which tasks have added to
// $SHARED/runs are those of its earlier calls and some more.
func (s *site) followRuns() (awaitRuns func(more ...string)) {
	var want []string
	return func(more ...string) {
		s.t.Helper()
		want = slices.Sorted(slices.Values(append(want, more...)))
		var got []string
		s.eventually(fmt.Sprint("the tasks have run: ", more), func() bool {
			text, _ := os.ReadFile(filepath.Join(s.dir, "runs")) // There is no file before the first run.
			got = strings.Split(string(text), "\n")
			return len(got) > len(want) && len(s.jobs(&pb.ListJobsRequest{Status: string(types.JobInProgress)})) == 0
		})
		assert.Equal(s.t, "runs", slices.Sorted(slices.Values(got[:len(got)-1])), want)
	}
}
