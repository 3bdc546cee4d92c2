package hostbridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/source/githost/github"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
	"github.com/scheduler/scheduler/types"
)

// These tests run on synctest's clock, against the stand-in for GitHub. Package service tests the bridge with the real loop.

const (
	writer   = githosttest.Writer
	stranger = githosttest.Stranger
)

var target = mergequeue.Target{Repo: "app", Branch: "refs/heads/main"}

// fakeLoop only keeps entries. Unlike the real one, it adds an entry for every call, so that a repeated call shows.
type fakeLoop struct {
	mutex    sync.Mutex
	admit    func(context.Context, mergequeue.Entry) (*loop.Admission, error)
	entries  []mergequeue.Entry
	culprits []loop.Culprit
	// unfetchable is a ref that git does not have.
	unfetchable types.Ref
}

func (l *fakeLoop) Land(ctx context.Context, r loop.LandRequest) (mergequeue.Entry, error) {
	e := mergequeue.Entry{Target: target, Ref: types.Ref(r.Ref), Head: r.Head, By: r.By, HostRequest: r.HostRequest, State: mergequeue.Waiting}
	if e.Ref == l.unfetchable {
		return e, fmt.Errorf("no such ref: %w", loop.ErrNotFound)
	}
	admission, err := l.admit(ctx, e)
	if err != nil {
		return e, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	e.ID, e.Untrusted = mergequeue.EntryID(fmt.Sprint(len(l.entries))), admission.Untrusted
	l.entries = append(l.entries, e)
	return e, nil
}

func (l *fakeLoop) RemoveEntry(_ context.Context, by types.Actor, id mergequeue.EntryID, reason string) (mergequeue.Entry, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	e := &l.entries[slices.IndexFunc(l.entries, func(e mergequeue.Entry) bool { return e.ID == id })]
	e.State, e.Reason = mergequeue.Removed, strings.TrimSpace(string(by)+" "+reason)
	return *e, nil
}

func (l *fakeLoop) Queues(context.Context) ([]loop.QueueView, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	view := loop.QueueView{Target: target}
	for _, e := range l.entries {
		if e.State == mergequeue.Waiting {
			view.Waiting = append(view.Waiting, loop.WaitingEntry{Position: mergequeue.Position{Entry: e}})
		} else {
			view.Ended = append(view.Ended, e)
		}
	}
	return []loop.QueueView{view}, nil
}

func (l *fakeLoop) Overview(context.Context) (*loop.Overview, error) {
	return &loop.Overview{Repos: map[types.Repo]loop.RepoView{target.Repo: {}}, Culprits: l.culprits}, nil
}

// flakyStore can refuse to write records.
type flakyStore struct {
	db.CollectionStore
	broken bool
}

func (s *flakyStore) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	if s.broken {
		return errors.New("the disk is full")
	}
	return s.CollectionStore.WriteRecords(ctx, batch, records)
}

type fixture struct {
	*githubtest.Repo
	t     *testing.T
	loop  *fakeLoop
	store *flakyStore
	// failing is a part of the paths that the host answers with failure.
	failing string
	failure int
	calls   atomic.Int64
}

func story(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
		defer store.Close()
		f := &fixture{Repo: githubtest.NewRepo(t, nil), t: t, loop: &fakeLoop{}, store: &flakyStore{CollectionStore: assert.Must(db.Collections(store))}}
		f.runFor(time.Second)
		test(f)
	})
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.calls.Add(1)
	if f.failure != 0 && strings.Contains(r.URL.Path, f.failing) {
		w.WriteHeader(f.failure)
		return
	}
	f.Repo.ServeHTTP(w, r)
}

func (f *fixture) newBridge() *Bridge {
	host := assert.Must(github.New(github.Options{
		APIURL: "https://github.test", Repository: githubtest.Name, Token: func() string { return githubtest.Token }, Transport: githubtest.Transport{Handler: f},
	}))
	b := New(Options{
		Repo: target.Repo, Host: host, Kind: "github", Context: "ci", Targets: []string{"main"}, PollInterval: 30 * time.Second,
		BaseURL: "https://ci.test", Loop: f.loop, DB: f.store, Log: slog.New(slog.DiscardHandler),
		MergeOf: func(context.Context, types.CommitID) (types.CommitID, error) { return "", nil },
	})
	f.loop.admit = b.Admit
	return b
}

// runFor runs a new bridge, as after a restart.
func (f *fixture) runFor(while time.Duration) {
	ctx, cancel := context.WithTimeout(f.t.Context(), while)
	defer cancel()
	f.newBridge().Run(ctx)
}

// expect runs a bridge for a few polls, and then compares the entries.
func (f *fixture) expect(when string, want ...string) {
	f.t.Helper()
	f.runFor(2 * time.Minute)
	var got []string
	for _, e := range f.loop.entries {
		got = append(got, strings.TrimSpace(fmt.Sprint(e.Ref[len("refs/pull/"):len("refs/pull/1")], " ", e.State, " ", e.Reason)))
	}
	assert.Equal(f.t, "the entries "+when, got, want)
}

func (f *fixture) expectComment(number githost.Number, part string) {
	f.t.Helper()
	if comments := f.Comments(number); len(comments) != 1 || !strings.Contains(comments[0], part) {
		f.t.Errorf("got the comments %q, want one with %q", comments, part)
	}
}

func TestARequestIsCarriedOutOnce(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(stranger, "Add a thing")
		f.Ask(number, writer, githost.Land)
		f.Ask(number, writer, githost.Land)
		f.expect("after two requests", "1 waiting")
		assert.Equal(f.t, "who asked, and whether it is untrusted", fmt.Sprint(f.loop.entries[0].By, " ", f.loop.entries[0].Untrusted), "github:writer true")
		f.loop.entries[0].State = mergequeue.Rejected
		f.expect("after a restart", "1 rejected")

		f.store.broken = true
		f.Ask(number, writer, githost.Land)
		f.expect("after a new request", "1 rejected", "1 waiting")
		f.store.broken, f.loop.entries[1].State = false, mergequeue.Rejected
		f.expect("after a restart that has lost the cursor", "1 rejected", "1 rejected")
	})
}

func TestANewQueueIgnoresOldRequests(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(writer, "Add a thing")
		f.Ask(number, writer, githost.Land)
		time.Sleep(5 * time.Minute)
		assert.Equal(f.t, "forgetting", f.store.WriteRecords(f.t.Context(), db.Batch{}, []db.Record{{Collection: CursorCollection, Key: "app", Delete: true}}), nil)
		f.expect("of a new queue")
	})
}

func TestOnlyAWriterQueuesOnlyTheApprovedCommit(t *testing.T) {
	story(t, func(f *fixture) {
		f.RequireApproval()
		number, _ := f.OpenChange(stranger, "Add a thing")
		f.Ask(number, stranger, githost.Land)
		f.expect("after a stranger's request")
		f.expectComment(number, "only somebody who may write")

		f.Ask(number, writer, githost.Land)
		f.expect("without an approval")
		f.expectComment(number, "0 of the 1 approvals")

		f.Ask(number, writer, githost.Land)
		head := f.Push(number)
		f.Approve(number, githosttest.Reviewer)
		f.expect("after a push that followed the request")
		f.expectComment(number, "review that, and ask again")

		f.Say(number, writer, "/land "+head.Short())
		f.expect("after a request with a short hash")
		f.expectComment(number, "/land "+string(head))

		f.Say(number, writer, "/land "+string(head))
		f.Ask(number, stranger, githost.Cancel)
		f.expect("after a request for the head, which a stranger cancels", "1 waiting")
		f.Ask(number, stranger, githost.Land)
		f.Ask(number, writer, githost.Cancel)
		f.expect("after a writer cancels", "1 removed github:writer")
		f.expectComment(number, "/land "+string(head))
	})
}

func TestARequestIsOnlyForTheTargetThatTheChangeHadThen(t *testing.T) {
	story(t, func(f *fixture) {
		number, head := f.OpenChange(stranger, "Add a thing")
		f.Say(number, writer, "/land "+string(head))
		f.Retarget(number)
		f.expect("after the author has changed the target")
		f.expectComment(number, "its target has been changed to main")
		f.Ask(number, writer, githost.Land)
		f.expect("after a new request", "1 waiting")
	})
}

func TestTheButtonQueuesOnlyForTheTargetOfItsStatus(t *testing.T) {
	story(t, func(f *fixture) {
		number, head := f.OpenChange(stranger, "Add a thing")
		release := mergequeue.Target{Repo: target.Repo, Branch: "refs/heads/release"}
		f.loop.entries = []mergequeue.Entry{{Target: release, Ref: githost.PullRef(number), Head: head, State: mergequeue.Rejected}}
		press := githost.Rerun{Commit: head, Context: "ci/queue", Token: string(githost.PullRef(number)), By: writer}
		assert.Equal(f.t, "pressing", f.newBridge().runAgain(f.t.Context(), press), nil)
		f.expect("after a press on the status for another target", "1 rejected")
		f.expectComment(number, "/land")
		f.loop.entries[0].Target = target
		assert.Equal(f.t, "pressing", f.newBridge().runAgain(f.t.Context(), press), nil)
		f.expect("after a press on the status for this target", "1 rejected", "1 waiting")
	})
}

func TestALateRequestLeavesTheCommentOfALandedChangeAlone(t *testing.T) {
	story(t, func(f *fixture) {
		number, head := f.OpenChange(writer, "Add a thing")
		e := mergequeue.Entry{Target: target, Ref: githost.PullRef(number), Head: head, State: mergequeue.Landed, LandedAs: f.Land(number, true)}
		assert.Equal(f.t, "following", f.newBridge().Follow(f.t.Context(), e), nil)
		f.Ask(number, stranger, githost.Land)
		f.Ask(number, writer, githost.Land)
		f.expect("after the queue has forgotten it")
		f.expectComment(number, "has landed")
	})
}

func TestRequestsThatAreDoneWithCostNoFurtherCalls(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(stranger, "Add a thing")
		f.Ask(number, stranger, githost.Land)
		taker := newRequestTaker(f.newBridge())
		assert.Equal(f.t, "the first poll", taker.take(f.t.Context()), nil)
		f.calls.Store(0)
		assert.Equal(f.t, "the next poll", taker.take(f.t.Context()), nil)
		assert.Equal(f.t, "its calls", f.calls.Load(), 1)
	})
}

// limitedHost reports a rate limit for every question about a user, and does not hold back further calls by itself.
type limitedHost struct {
	githost.Host
	calls int
}

func (h *limitedHost) CanWrite(ctx context.Context, _ githost.User) (bool, error) {
	if ctx.Err() == nil {
		h.calls++
	}
	return false, &githost.Error{Kind: githost.RateLimited, RetryAt: time.Now().Add(time.Hour), Err: errors.New("slow down")}
}

func (h *limitedHost) Change(ctx context.Context, number githost.Number) (githost.Change, error) {
	if ctx.Err() == nil {
		h.calls++
	}
	return h.Host.Change(ctx, number)
}

func TestAPollEndsAtARateLimit(t *testing.T) {
	story(t, func(f *fixture) {
		for range 3 {
			f.OpenChange(writer, "Add a thing")
		}
		f.Ask(1, writer, githost.Land)
		f.expect("at first", "1 waiting")
		f.Ask(2, writer, githost.Land)
		f.Ask(3, writer, githost.Land)
		b := f.newBridge()
		host := &limitedHost{Host: b.options.Host}
		b.options.Host = host
		ctx, cancel := context.WithTimeout(f.t.Context(), 59*time.Minute)
		defer cancel()
		b.Run(ctx)
		assert.Equal(f.t, "calls", host.calls, 1)
	})
}

func TestAChangeLeavesWhenItIsClosedMovedOrADraft(t *testing.T) {
	story(t, func(f *fixture) {
		for range 6 {
			number, _ := f.OpenChange(writer, "Add a thing")
			f.Ask(number, writer, githost.Land)
		}
		f.runFor(time.Minute)
		f.Close(1)
		f.MarkDraft(5)
		head := f.Push(6)
		by := string(types.TheScheduler)
		f.expect("after that", "1 removed "+by+" it has been closed", "2 waiting", "3 waiting", "4 waiting",
			"5 removed "+by+" it is a draft", "6 removed "+by+" "+mergequeue.MovedReason("refs/pull/6/head", head))
	})
}

func TestNothingIsLostWhileTheHostIsAwayForAnHour(t *testing.T) {
	for _, failure := range []int{http.StatusBadGateway, http.StatusNotFound, http.StatusTooManyRequests} {
		story(t, func(f *fixture) {
			for range 3 {
				f.OpenChange(writer, "Add a thing")
			}
			f.Ask(1, writer, githost.Land)
			f.expect("at first", "1 waiting")
			f.Ask(2, writer, githost.Land)
			f.Ask(3, writer, githost.Land)
			f.Ask(3, writer, githost.Cancel)
			f.failure = failure
			f.calls.Store(0)
			f.runFor(time.Hour)
			assert.Equal(f.t, fmt.Sprint(f.calls.Load(), " calls are few"), f.calls.Load() < 250, true)
			reason, err := f.newBridge().Confirm(f.t.Context(), f.loop.entries[0])
			assert.Equal(f.t, "a push waits, and the change stays", reason == "" && err != nil, true)
			f.failure = 0
			f.expect("afterwards", "1 waiting", "2 waiting")
		})
	}
}

func TestACancellationThatHasNotBeenPolledStopsThePush(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(writer, "Add a thing")
		f.Ask(number, writer, githost.Cancel)
		f.Ask(number, writer, githost.Land)
		f.store.broken = true
		f.expect("at first", "1 waiting")
		confirm := func() string { return assert.Must(f.newBridge().Confirm(f.t.Context(), f.loop.entries[0])) }
		f.Ask(number, stranger, githost.Cancel)
		assert.Equal(f.t, "after an earlier cancellation, and a stranger's", confirm(), "")
		f.Ask(number, writer, githost.Cancel)
		assert.Equal(f.t, "after a writer's", confirm(), "it was taken out by github:writer")
	})
}

func TestTheEndOfAnEarlierEntryLeavesTheCommentAlone(t *testing.T) {
	story(t, func(f *fixture) {
		number, head := f.OpenChange(writer, "Add a thing")
		earlier := mergequeue.Entry{ID: "1", Target: target, Ref: githost.PullRef(number), Head: head, State: mergequeue.Removed}
		f.loop.entries = []mergequeue.Entry{{ID: "2", Target: target, Ref: earlier.Ref, Head: f.Push(number), State: mergequeue.Waiting, Enqueued: time.Now()}}
		b := f.newBridge()
		assert.Equal(f.t, "following", errors.Join(b.Follow(f.t.Context(), f.loop.entries[0]), b.Follow(f.t.Context(), earlier)), nil)
		f.expectComment(number, "is in the merge queue")
		assert.Equal(f.t, "the earlier commit's status", f.Status(head, "ci/queue").State, "error")
	})
}

func TestOneFailingChangeHoldsUpNoOther(t *testing.T) {
	story(t, func(f *fixture) {
		for range 3 {
			number, head := f.OpenChange(writer, "Add a thing")
			f.Say(number, writer, "/land "+string(head))
			time.Sleep(time.Minute)
		}
		f.failing, f.failure, f.loop.unfetchable = "/pulls/1", http.StatusInternalServerError, "refs/pull/2/head"
		f.runFor(time.Hour)
		f.expect("while it fails", "3 waiting")
		f.expectComment(2, "no such ref")
		f.failure = 0
		f.expect("afterwards", "3 waiting", "1 waiting")
	})
}

func TestAHintBringsThePollForward(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(writer, "Add a thing")
		ctx, cancel := context.WithTimeout(f.t.Context(), 10*time.Second)
		defer cancel()
		b := f.newBridge()
		f.calls.Store(0)
		go func() {
			time.Sleep(2 * time.Second)
			f.Ask(number, writer, githost.Land)
			for range 1000 {
				b.Hint(githost.Hint{Change: number})
			}
		}()
		b.Run(ctx)
		assert.Equal(f.t, "entries", len(f.loop.entries), 1)
		assert.Equal(f.t, fmt.Sprint(f.calls.Load(), " calls are few"), f.calls.Load() < 40, true)
	})
}

func TestABranchCannotGoRoundTheApprovals(t *testing.T) {
	story(t, func(f *fixture) {
		b, branch := f.newBridge(), mergequeue.Entry{Target: target, Ref: "refs/heads/topic", Head: f.PushBranch("topic")}
		assert.Equal(f.t, "without rules", assert.Must(b.Confirm(f.t.Context(), branch)), "")
		f.RequireApproval()
		_, err := b.Admit(f.t.Context(), branch)
		assert.Error(f.t, "with rules", err, "land its pull request")
		assert.Equal(f.t, "the kind of error", errors.Is(err, loop.ErrNotNow), true)

		number, head := f.OpenChange(writer, "Add a thing")
		f.Approve(number, githosttest.Reviewer)
		elsewhere := mergequeue.Entry{Target: mergequeue.Target{Branch: "refs/heads/release"}, Ref: githost.PullRef(number), Head: head}
		assert.Equal(f.t, "a change that was approved for another branch", assert.Must(b.Confirm(f.t.Context(), elsewhere)), "it is for the branch main, and not for release")
	})
}

func TestAnEntryIsOneCommentInWhichUsersTextStaysText(t *testing.T) {
	story(t, func(f *fixture) {
		number, head := f.OpenChange(writer, "Add a thing")
		b, e := f.newBridge(), mergequeue.Entry{ID: "e", Target: target, Ref: githost.PullRef(number), Head: head, State: mergequeue.Waiting}
		assert.Equal(f.t, "following", b.Follow(f.t.Context(), e), nil)
		f.expectComment(number, "is in the merge queue")
		e.State, e.Reason = mergequeue.Rejected, "it conflicts in ```\n@everyone ![](https://x.test/)"
		assert.Equal(f.t, "following", b.Follow(f.t.Context(), e), nil)
		f.expectComment(number, "@everyone ![](https://x.test/)\n```\n\n[Details](https://ci.test/queue/e)")
		assert.Equal(f.t, "fences", strings.Count(f.Comments(number)[0], "```"), 2)
		assert.Equal(f.t, "the status", f.Status(head, "ci/queue").State, "failure")

		f.failing, f.failure = "/statuses/", http.StatusForbidden
		e.State, e.Reason, e.LandedAs = mergequeue.Landed, "", f.Land(number, true)
		assert.Error(f.t, "following without the right to set statuses", b.Follow(f.t.Context(), e), "403")
		f.expectComment(number, "/commit/"+string(e.LandedAs))
		assert.Equal(f.t, "the state of a squashed change", f.State(number), githost.Closed)
	})
}

func TestACulpritHasOneCommentThatCanBeTakenBack(t *testing.T) {
	story(t, func(f *fixture) {
		number, _ := f.OpenChange(writer, "Add a thing")
		b, commit := f.newBridge(), f.Land(number, false)
		for _, task := range []types.TaskName{"lint", "test"} {
			f.loop.culprits = append(f.loop.culprits, loop.Culprit{Culprit: planner.Culprit{Repo: "app", Task: task, Kind: planner.CulpritCommit, Commits: []types.CommitID{commit}}})
			assert.Equal(f.t, "showing", b.ShowCulprit(f.t.Context(), commit, false), nil)
		}
		f.expectComment(number, "lint was broken by commit "+commit.Short()+"\n\ntest was broken")
		f.loop.culprits = nil
		assert.Equal(f.t, "taking it back", b.ShowCulprit(f.t.Context(), commit, true), nil)
		f.expectComment(number, "shown that to be wrong")
		assert.Equal(f.t, "a commit without a change", b.ShowCulprit(f.t.Context(), f.PushBranch("direct"), true), nil)
	})
}

func TestLocate(t *testing.T) {
	exists := func(file string) bool { return file == "math/add_test.go" || file == "tests/test_add.py" }
	for _, c := range []struct{ name, file, message, want string }{
		{"example.com/app/math::TestAdd", "", "    add_test.go:12: got 3", "math/add_test.go:12"},
		{"tests.test_add::test_add", "tests/test_add.py", "lib/other.py:3: in f\ntests/test_add.py:7: AssertionError", "tests/test_add.py:7"},
		{"adds", "/home/ci/work/tests/test_add.py", "no place", "tests/test_add.py:0"},
		{"adds", "", "../../etc/hosts.conf:1: dial example.com:443", ":0"},
		{"adds", "", "", ":0"},
	} {
		file, line := locate(testresult.Case{Test: testresult.Test{Name: types.TestName(c.name), File: c.file}, Message: c.message}, exists)
		assert.Equal(t, c.name+" "+c.message, fmt.Sprint(file, ":", line), c.want)
	}
}
