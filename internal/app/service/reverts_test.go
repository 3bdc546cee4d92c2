package service

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/giteatest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// mendable fails where there is a file that begins with "bad", unless "mend" is there too.
const mendable = `tasks: {test: {command: '[ -e mend ] || ! ls bad*'}}`

func (s *site) revertOf(commit types.CommitID) *pb.Revert {
	all := assert.Must(s.ListReverts(s.ctx, &pb.ListRevertsRequest{})).Reverts
	if i := slices.IndexFunc(all, func(r *pb.Revert) bool { return r.Commit == string(commit) }); i >= 0 {
		return all[i]
	}
	return nil
}

// awaitRevert stops waiting if the revert ends in another way.
func (s *site) awaitRevert(commit types.CommitID, want revert.State, inSummary ...string) *pb.Revert {
	s.t.Helper()
	s.eventually(fmt.Sprint("the revert is ", want), func() bool {
		state := revert.State(s.revertOf(commit).GetState())
		return state == want || !revert.Revert{State: state}.Open()
	})
	found := s.revertOf(commit)
	assert.Equal(s.t, found.Summary, found.State, string(want))
	contains(s.t, found.Summary, inSummary...)
	return found
}

func (s *site) advance(subject string, changed files) types.CommitID {
	commit := s.Commit(subject, changed)
	s.fetch()
	return commit
}

func (s *site) revertBranches() string { return s.Git("branch", "--list", "scheduler/*") }

func TestARevertIsProposedOnceAndWithdrawnAfterAFix(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo = "revert: propose, reverts_per_day: 1"
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}, events: [revert.proposed, revert.withdrawn]}]", r.URL+"/hook")
	s.commit("first", mendable, nil)
	bad := s.Commit("Break it", files{"bad": ""})
	// This branch keeps the culprit from ever counting as fixed.
	s.Git("branch", "stale")
	s.Commit("Move on", files{"other": ""})
	proposed := s.start().awaitRevert(bad, revert.Proposed)
	assert.Equal(t, "its files", s.Git("ls-tree", "--name-only", proposed.Ref), "other\ntasks.yaml")
	contains(t, s.Git("log", "-1", "--format=%B", proposed.Ref), `Revert "Break it"`, "test was broken by commit "+bad.Short())
	tested := s.job(proposed.JobIds[0]).Job
	assert.Equal(t, "its test", []string{tested.Commit, tested.Status}, []string{s.Git("rev-parse", proposed.Ref), "SUCCESS"})
	assert.Equal(t, "with the culprit", s.head().Failures[0].Culprit.Revert.GetState(), "proposed")
	contains(t, s.get("/").body, "is proposed on the branch scheduler/revert-"+bad.Short())
	s.fetch()
	assert.Equal(t, "watched branches", len(assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].Heads), 2)

	s.eventually("the event is delivered", func() bool { return len(assert.Must(s.service.DB.State(s.ctx, db.Notices)).Notices) == 0 })
	s.stop()
	s.start().advance("Mend it", files{"mend": ""})
	s.awaitRevert(bad, revert.Withdrawn, "the failure has ended without it")
	assert.Equal(t, "branches", s.revertBranches(), "")
	again := s.advance("Break it again", files{"mend": gittest.Deleted})
	s.awaitRevert(again, revert.Declined, "reverts_per_day is 1")
	s.eventually("both events have come", func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return slices.Equal(r.events, []string{
			"revert.proposed: " + proposed.Summary,
			"revert.withdrawn: the revert of " + bad.Short() + " was withdrawn: the failure has ended without it",
		})
	})
}

func TestWhatKeepsACulpritFromBeingReverted(t *testing.T) {
	for want, breakIt := range map[string]func(*site) types.CommitID{
		"the job test fails with its revert too": func(s *site) types.CommitID {
			bad := s.Commit("Break it", files{"bad": ""})
			s.Commit("Break it more", files{"bad2": ""})
			return bad
		},
		`its revert conflicts with main in "bad"`: func(s *site) types.CommitID {
			bad := s.Commit("Break it", files{"bad": "1"})
			s.Commit("Build on it", files{"bad": "2"})
			return bad
		},
		"it is a revert itself": func(s *site) types.CommitID {
			s.Commit("Prepare", files{"mend": "", "bad": ""})
			s.Git("rm", "-q", "mend")
			return s.Commit(`Revert "Mend it"`, nil)
		},
		"the push of its revert was refused: Not here.": func(s *site) types.CommitID {
			s.Write(files{".git/hooks/pre-receive": "#!/bin/sh\necho Not here.; exit 1"})
			return s.Commit("Break it", files{"bad": ""})
		},
	} {
		t.Run(want[:12], func(t *testing.T) {
			s := newSite(t)
			s.repo = "revert: propose"
			s.commit("first", mendable, nil)
			bad := breakIt(s)
			s.start().awaitRevert(bad, revert.Declined, want)
			assert.Equal(t, "branches", s.revertBranches(), "")
		})
	}
}

func TestARevertIsWithdrawnWithItsCulprit(t *testing.T) {
	s := newSite(t)
	s.repo = "revert: propose"
	s.commit("first", `tasks: {test: {command: '[ ! -e bad ] || [ -e $SHARED/go ]'}}`, nil)
	bad := s.Commit("Seem to break it", files{"bad": ""})
	s.start().awaitRevert(bad, revert.Proposed)
	s.release()
	s.trigger(bad, "test")
	s.awaitRevert(bad, revert.Withdrawn, "no longer the culprit")
	assert.Equal(t, "branches", s.revertBranches(), "")
}

func TestARevertWaitsForAHeadThatMayBeTheFix(t *testing.T) {
	s := newSite(t)
	s.repo = "revert: propose"
	s.commit("first", `tasks: {test: {command: '[ -z "$SCHEDULER_TRY_REF" ] || until [ -e $SHARED/try ]; do sleep 0.02; done; [ ! -e mend ] || { `+held+`; exit 0; }; [ ! -e bad ]'}}`, nil)
	bad := s.Commit("Break it", files{"bad": ""})
	s.start().eventually("the revert is tested", func() bool { return len(s.revertOf(bad).GetJobIds()) > 0 })
	s.advance("Mend it", files{"mend": ""})
	gittest.WriteFiles(t, s.dir, files{"try": ""})
	s.awaitJob(s.revertOf(bad).JobIds[0], types.JobSuccess)
	// A new reverter begins with a pass, and a request takes its turn after that.
	s.reload()
	s.eventually("the reverts are read", func() bool { return s.revertOf(bad) != nil })
	contains(t, refusal(s.RevertCommit(s.ctx, &pb.RevertCommitRequest{Commit: "main", Mode: "land"})), "main has no merge queue")
	assert.Equal(t, "while the head has no result", s.revertOf(bad).State, "testing")
	s.release()
	s.awaitRevert(bad, revert.Withdrawn, "the failure has ended")
}

func TestAQueuedRevertLandsFirstOrIsWithdrawn(t *testing.T) {
	g := newGatedSite(t, "true, revert: land", gatedTasks)
	bad := g.change("main", "main", files{"bad": ""})
	g.change("main", "main", files{"other": ""})
	g.start()
	g.setPaused(true)
	g.queueUp("feature", files{"feature": ""})
	g.awaitRevert(bad, revert.Queued)
	g.restartWithoutMirror()
	g.setPaused(false)
	g.awaitRevert(bad, revert.Landed)
	g.awaitEnd("feature", mergequeue.Landed)
	g.expectFiles("feature", "other")
	assert.Equal(t, "history", g.history()[2:], []string{`Revert "Part 1 of main"`, "Merge feature: Part 1 of feature"})

	g.setPaused(true)
	again := g.change("main", "main", files{"bad": "again"})
	g.fetch()
	g.awaitRevert(again, revert.Queued)
	g.change("main", "main", files{"tasks.yaml": "tasks: {test: {command: 'true'}}"})
	g.fetch()
	g.awaitRevert(again, revert.Withdrawn)
	assert.Equal(t, "waiting entries", len(assert.Must(g.requests().Queues(g.ctx))[0].Waiting), 0)
}

func TestAPersonRevertsAnyCommit(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", mendable, files{"text": "1"})
	one, two := s.Commit("One", files{"one": ""}), s.Commit("Two", files{"text": "2"})
	elsewhere := s.push("refs/pull/1/head", "", files{"stranger": ""})
	s.start()
	ask := func(r *pb.RevertCommitRequest) (*pb.RevertCommitResponse, error) { return s.RevertCommit(s.ctx, r) }
	for want, request := range map[string]*pb.RevertCommitRequest{
		"invalid_argument: name the commit":        {},
		"mode must be one of":                      {Commit: string(one), Mode: "now"},
		`conflicts with main in "text"`:            {Commit: string(first)},
		"is on no watched branch":                  {Commit: string(elsewhere)},
		`"--x" is not a watched branch`:            {Commit: string(one), Branch: "--x"},
		"failed_precondition: main has no merge q": {Commit: string(one), Mode: "land"},
	} {
		contains(t, refusal(ask(request)), want)
	}
	made := assert.Must(ask(&pb.RevertCommitRequest{Commit: one.Short(), Reason: "It is wrong."})).Revert
	assert.Equal(t, "its branch", s.Git("rev-parse", made.Ref), made.Head)
	assert.Equal(t, "its message ends", strings.HasSuffix(s.Git("log", "-1", "--format=%B", made.Ref), "\n\nIt is wrong."), true)
	assert.Equal(t, "asking again", assert.Must(ask(&pb.RevertCommitRequest{Commit: string(one)})).Revert.Head, made.Head)
	contains(t, refusal(ask(&pb.RevertCommitRequest{Commit: string(one), Mode: "land"})), "already_exists")
	assert.Equal(t, "the audit log", assert.Must(s.ListChanges(s.ctx, &pb.ListChangesRequest{})).Changes[0].Action, "revert")

	s.Git("update-ref", "-d", assert.Must(ask(&pb.RevertCommitRequest{Commit: string(two)})).Revert.Ref)
	s.Git("merge", "-q", "--squash", made.Ref)
	s.advance("Take the revert", nil)
	s.awaitRevert(one, revert.Landed)
	s.awaitRevert(two, revert.Withdrawn, "closed or deleted")
	assert.Equal(t, "branches", s.revertBranches(), "")
	contains(t, refusal(ask(&pb.RevertCommitRequest{Commit: string(one)})), "would change no file of main")
}

func TestAProposalThatWasPushedBeforeAStopIsNotMadeAgain(t *testing.T) {
	s := newSite(t)
	s.repo = "revert: propose"
	s.commit("first", mendable, nil)
	bad := s.Commit("Break it", files{"bad": "", ".git/hooks/post-receive": "#!/bin/sh\n" + strings.ReplaceAll(held, "$SHARED", s.dir)})
	t.Cleanup(s.release)
	s.start().eventually("the branch is pushed", func() bool { return s.revertBranches() != "" })
	ready := s.awaitRevert(bad, revert.Ready)
	s.stop()
	s.release()
	proposed := s.start().awaitRevert(bad, revert.Proposed)
	assert.Equal(t, "the commit", []string{proposed.Head, s.Git("rev-parse", proposed.Ref)}, []string{ready.Head, ready.Head})
}

func TestMergedTriesAndRevertsOnARealGitea(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Gitea")
	}
	s := newSite(t)
	server := giteatest.Start(t)
	server.AddTeam(t)
	repo := server.NewRepo(t, files{"tasks.yaml": mendable})
	gittest.WriteFiles(t, s.dir, files{"token": server.NewBotToken(t)})
	s.url, s.pools = repo.GitURL(giteatest.Bot), "{default: {allow_try: true}}"
	s.repo = fmt.Sprintf(`try_refs: ["refs/pull/*/head"], try_merge: true, revert: propose, queue: true,
    gitea: {url: %q, repository: %s, token: {file: token}, poll_interval: 1h}`, server.URL, repo.FullName())
	s.more += "\npublic_url: http://localhost:1"
	pushToMain := func(subject string, changed files) types.CommitID {
		repo.CheckOut("main")
		commit := repo.Work.Commit(subject, changed)
		repo.Work.Git("push", "-q", repo.GitURL(giteatest.Admin), "HEAD:refs/heads/main")
		return commit
	}
	release := repo.PushBranch("release")
	number, head := repo.OpenPull(writer, "For the release", files{"thing": ""})
	_, _, err := server.As(giteatest.Admin).EditPullRequest(giteatest.Admin, repo.Name, int64(number), sdk.EditPullRequestOption{Base: "release"})
	assert.Equal(t, "choosing its target", err, nil)
	bad := pushToMain("Break it for @everyone", files{"bad": ""})
	s.start()
	assert.Equal(t, "the target of the try", s.awaitTries(head, "test SUCCESS")[0].MergedOnto, string(release))

	proposed := s.awaitRevert(bad, revert.Proposed)
	pull := repo.Pull(number + 1)
	assert.Equal(t, "the pull request", []string{pull.HTMLURL, pull.Title, pull.Head.Sha}, []string{proposed.Url, `Revert "Break it for @everyone"`, proposed.Head})
	s.fetch()
	s.eventually("its status is green", func() bool {
		return repo.Status(types.CommitID(proposed.Head), "scheduler/try").State == githost.Success
	})
	mend := pushToMain("Mend it", files{"mend": ""})
	s.fetch()
	s.awaitRevert(bad, revert.Withdrawn)
	s.awaitComment(repo.Comments, number+1, "should not be merged")
	s.eventually("the pull request is closed", func() bool { return repo.Pull(number+1).State == sdk.StateClosed })
	contains(t, refusal(s.RevertCommit(s.ctx, &pb.RevertCommitRequest{Commit: string(mend), Mode: "land"})), `only if the repository has "revert: land"`)
}
