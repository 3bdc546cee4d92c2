package service

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// newMergingSite has the branches below "changes/" tried merged, and their statuses sent to the receiver.
func newMergingSite(t *testing.T) (*site, *receiver) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo = fmt.Sprintf("try_merge: true, try_refs: [refs/heads/changes/*], github: {repository: team/app, token: {file: secret}, api_url: %q}", r.URL)
	s.pools = "{default: {allow_try: true}}"
	s.more += "\npublic_url: http://localhost:1"
	return s, r
}

func TestAChangeIsTriedMergedAndReportedOnItsOwnCommit(t *testing.T) {
	s, r := newMergingSite(t)
	s.commit("first", "tasks: {old: {command: 'true'}}", files{"text": "first"})
	fits, clashes := s.push("refs/heads/changes/fits", "", files{"mine": ""}), s.push("refs/heads/changes/clashes", "", files{"theirs": ""})
	conflicts := s.push("refs/heads/changes/conflicts", "", files{"text": "change"})
	onto := s.commit("move on", `tasks:
  inputs: {command: '[ ! -e theirs ] && grep main text'}
  checkout: {checkout: git, command: '[ $(git rev-parse HEAD) = $SCHEDULER_REVISION ] && grep main text'}`, files{"text": "main"})
	s.start()
	passed := s.awaitTries(fits, "checkout SUCCESS", "inputs SUCCESS")[0]
	assert.Equal(t, "the target", []string{passed.MergedInto, passed.MergedOnto}, []string{"refs/heads/main", string(onto)})
	assert.Equal(t, "the job's tasks", len(s.job(passed.Id).Tasks), 1)
	contains(t, s.get("/jobs/"+passed.Id).body, "refs/heads/main", onto.Short())
	r.await(t, 0, fits, "scheduler/try", "success: 2 of 2 jobs passed")
	s.awaitTries(clashes, "checkout SUCCESS", "inputs FAILURE")
	r.await(t, 0, clashes, "scheduler/try", "failure: Failed: inputs")
	r.await(t, 0, conflicts, "scheduler/try", `failure: Failed: (merge) (the change conflicts with main in "text")`)
	asked := assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "changes/conflicts", Jobs: []string{"inputs"}})).Jobs
	assert.Equal(t, "asking for it", summary(asked), []string{"(merge) FAILURE"})
	contains(t, s.get("/jobs/"+asked[0].Id).body, "conflicts with main")

	tries := func() int { return len(s.jobs(&pb.ListJobsRequest{Kind: "try"})) }
	before := tries()
	s.Commit("move on again", files{"other": "1"})
	s.fetch()
	s.stop()
	newest := s.Commit("move on while it is down", files{"other": "2"})
	s.start()
	// The newest change is merged first, so all are merged by the time that a later poll has found another.
	last := s.push("refs/heads/changes/last", "", nil)
	s.fetch()
	s.awaitTries(last, "checkout SUCCESS", "inputs SUCCESS")
	assert.Equal(t, "jobs after the target has moved", tries(), before+2)

	again := assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "changes/fits", Jobs: []string{"inputs"}})).Jobs
	assert.Equal(t, "the target of a new try", again[0].MergedOnto, string(newest))
	s.awaitTries(fits, "checkout SUCCESS", "checkout SUCCESS", "inputs SUCCESS", "inputs SUCCESS")
	r.await(t, 0, fits, "scheduler/try", "success: 2 of 2 jobs passed")
	assert.Equal(t, "the main branch is tried as it is", assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "main"})).Jobs[0].MergedInto, "")
}

func TestAMergedTryGoesOnAfterTheMirrorIsLost(t *testing.T) {
	s, _ := newMergingSite(t)
	s.commit("first", "tasks: {old: {command: 'true'}}", nil)
	change := s.push("refs/heads/changes/one", "", files{"mine": ""})
	s.commit("second", "tasks: {test: {command: '[ -e mine ] || exit 0; "+held+"; [ ! -e later ]'}}", nil)
	s.start().awaitTask("test", change, types.TaskRunning)
	s.stop()
	mirrors := assert.Must(filepath.Glob(filepath.Join(s.dir, "data", "*", "*", "objects")))
	assert.Equal(t, "mirrors", len(mirrors), 1)
	assert.Equal(t, "removing the mirror", os.RemoveAll(filepath.Dir(mirrors[0])), nil)
	s.Commit("third", files{"later": ""})
	s.release()
	s.start().awaitTries(change, "test SUCCESS")
}

func TestAFailureThatTheTargetHasTooIsNotTheChanges(t *testing.T) {
	s, r := newMergingSite(t)
	cases := func(lines ...string) files { return files{"cases": strings.Join(lines, "\n") + "\n"} }
	s.Write(cases("old fails", "new passes"))
	// The target's own task waits, so its result comes after those of the first changes.
	onto := s.commit("first", `tasks: {unit: {command: '[ "$SCHEDULER_TRY_REF" ] || `+held+`; sh runner', reports: [report.xml]}}`, files{"runner": runner, "message": ""})
	early := s.push("refs/heads/changes/early", "", files{"other": ""})
	worse := s.push("refs/heads/changes/worse", "", cases("old fails", "new fails"))
	crash := s.push("refs/heads/changes/crash", "", files{"runner": "exit 1"})
	s.start()
	for _, commit := range []types.CommitID{early, worse, crash} {
		assert.Equal(t, "before the target has a result", s.awaitTries(commit, "unit FAILURE")[0].AlsoFailsAt, "")
	}
	s.release()
	const notByThisChange = "failure: Failed on the target too, so not by this change: unit"
	r.await(t, 0, early, "scheduler/try", notByThisChange)
	late, fix := s.push("refs/heads/changes/late", "", files{"other": ""}), s.push("refs/heads/changes/fix", "", cases("old passes"))
	s.fetch()
	r.await(t, 0, late, "scheduler/try", notByThisChange)
	r.await(t, 0, fix, "scheduler/try", "success: 1 of 1 jobs passed")
	for commit, want := range map[types.CommitID]types.CommitID{early: onto, late: onto, worse: "", crash: ""} {
		assert.Equal(t, "where it also fails", s.awaitTries(commit, "unit FAILURE")[0].AlsoFailsAt, string(want))
	}
	contains(t, s.get("/commits/"+string(early)).body, "old failed; not the change&#39;s failure: main has it too, at "+onto.Short())
}

func TestKeysThatNeedMergesAreRefusedWithAnOldGit(t *testing.T) {
	s := newQuietSite(t)
	s.commit("first", "tasks: {test: {command: 'true'}}", nil)
	programs := t.TempDir()
	gittest.WriteFiles(t, programs, files{"git": "#!/bin/sh\ncase \"$*\" in *version) echo git version 2.37.7 ;; *) PATH=${PATH#*:} exec git \"$@\" ;; esac"})
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	for key, value := range map[string]string{"queue": "true", "try_merge": "true", "revert": "propose"} {
		s.repo = key + ": " + value
		contains(t, refusal(Open(s.ctx, s.options())), fmt.Sprintf("the key %q of %s cannot work: git 2.37.7 cannot merge", key, s.Dir), "install 2.38")
	}
	s.repo = "revert: off"
	s.start().awaitHead()
}
