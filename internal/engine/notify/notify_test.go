package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests run on synctest's clock, so the other side is a function.

type call struct {
	at   time.Duration
	path string
	id   string
	body string
}

type fixture struct {
	*Outbox
	began  time.Time
	answer func(n int, w http.ResponseWriter)

	mutex sync.Mutex
	calls []call
}

func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	w := httptest.NewRecorder()
	if r.URL.Host == "dead.test" {
		return nil, errors.New("no route")
	}
	f.calls = append(f.calls, call{time.Since(f.began), r.URL.Path, r.Header.Get("Webhook-Id"), string(assert.Must(io.ReadAll(r.Body)))})
	f.answer(len(f.calls), w)
	return w.Result(), nil
}

func story(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		store, signer := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))), assert.Must(NewSigner("secret"))
		defer store.Close()
		f := &fixture{began: time.Now(), answer: func(int, http.ResponseWriter) {}}
		f.Outbox = New(Options{
			Webhooks: []Webhook{{URL: "https://dead.test/", Signer: signer}, {URL: "https://hook.test/hook", Signer: signer, Route: Route{Events: []EventType{JobFailing}}}},
			Hosts:    onGitHub(f, func() (string, error) { return "t", nil }, slog.New(slog.DiscardHandler)),
			DB:       store, Log: slog.New(slog.DiscardHandler), Transport: f,
		})
		test(t, f)
	})
}

func (f *fixture) queue(t *testing.T, notices ...*db.Notice) {
	batch := map[string]*db.Notice{}
	for _, notice := range notices {
		batch[db.NewKey()] = notice
	}
	assert.Equal(t, "storing", f.DB.Write(t.Context(), db.Batch{State: db.State{Notices: batch}}), nil)
	f.Send(batch)
	f.Send(batch) // as after the loop has started again
}

func (f *fixture) runFor(t *testing.T, while time.Duration) (left int) {
	ctx, cancel := context.WithTimeout(t.Context(), while)
	defer cancel()
	f.Run(ctx)
	return len(assert.Must(f.DB.State(t.Context())).Notices)
}

func (f *fixture) status(commit int, status types.JobStatus) *db.Notice {
	notice, _ := f.Report(types.RepoState{Repo: "r", Commit: types.CommitID(fmt.Sprint(commit))}, []types.Job{{Name: "j", Status: status}})
	return notice
}

func TestAWebhookIsRetriedInOrderAndHoldsUpNoOther(t *testing.T) {
	story(t, func(t *testing.T, f *fixture) {
		f.answer = func(n int, w http.ResponseWriter) {
			if n == 1 {
				w.Header().Set("Retry-After", "120")
			}
			// The first event gets through at its third try. The second is refused, and redirected, until it is given up.
			w.Header().Set("Location", "https://hook.test/elsewhere")
			w.WriteHeader([]int{429, 500, 204, 400, 307, 404, 400, 400, 200}[n-1])
		}
		for _, name := range []types.JobName{"first", "second", "third"} {
			f.queue(t, f.Announce(Event{Type: JobFailing, Job: &types.Job{Name: name}})...)
		}
		f.queue(t, append(f.Announce(Event{Type: JobFixed, Job: &types.Job{}}), &db.Notice{Target: "one that is gone"})...)
		assert.Equal(t, "notices left, all for the dead one", f.runFor(t, time.Hour), 4)
		var got []string
		for _, c := range f.calls {
			got = append(got, c.path+" "+regexp.MustCompile(`first|second|third`).FindString(c.body))
		}
		assert.Equal(t, "calls", got, slices.Concat(slices.Repeat([]string{"/hook first"}, 3), slices.Repeat([]string{"/hook second"}, 5), []string{"/hook third"}))
		assert.Equal(t, "the wait that was asked for", f.calls[1].at, 2*time.Minute)
		assert.Equal(t, "a repeat keeps its ID, and only a repeat", []bool{f.calls[0].id == f.calls[2].id, f.calls[2].id == f.calls[3].id}, []bool{true, false})
		assert.Equal(t, "notices left after a day", f.runFor(t, 25*time.Hour), 0)
	})
}

func TestStatusesKeepToGitHubsPace(t *testing.T) {
	story(t, func(t *testing.T, f *fixture) {
		var notices []*db.Notice
		for commit := range 1000 {
			notices = append(notices, f.status(commit, types.JobSuccess))
		}
		f.queue(t, notices...)
		assert.Equal(t, "notices left", f.runFor(t, 3*time.Hour), 0)
		assert.Equal(t, "calls", len(f.calls), 1000)
		for i := 1; i < len(f.calls); i++ {
			if f.calls[i].at-f.calls[i-1].at < time.Second-time.Microsecond || i >= 500 && f.calls[i].at-f.calls[i-500].at < time.Hour {
				t.Fatalf("call %d comes too early, at %v", i, f.calls[i].at)
			}
		}
	})
}

func TestGitHubsRateLimitsAreObeyed(t *testing.T) {
	for name, c := range map[string]struct {
		code   int
		header []string
		body   string
		wait   time.Duration
	}{
		"retry-after":                  {403, []string{"Retry-After", "300"}, "", 5 * time.Minute},
		"the primary limit":            {403, []string{"X-Ratelimit-Remaining", "0"}, "", 20*time.Minute + time.Second},
		"the last call that is left":   {201, []string{"X-Ratelimit-Remaining", "0"}, "", 20*time.Minute + time.Second},
		"a secondary limit in words":   {403, []string{"X-Ratelimit-Remaining", "9"}, `{"message": "You have exceeded a secondary rate limit."}`, time.Minute},
		"a limit with nothing said":    {429, []string{"X-Ratelimit-Remaining", "9"}, "", time.Minute},
		"a status that it never takes": {422, []string{"X-Ratelimit-Remaining", "9"}, "", time.Second},
	} {
		story(t, func(t *testing.T, f *fixture) {
			f.answer = func(n int, w http.ResponseWriter) {
				if n == 1 {
					w.Header().Set("X-Ratelimit-Reset", fmt.Sprint(time.Now().Add(20*time.Minute).Unix()))
					w.Header().Set(c.header[0], c.header[1])
					w.WriteHeader(c.code)
					assert.Must(io.WriteString(w, c.body))
					f.queue(t, f.status(1, types.JobFailure), f.status(1, types.JobSuccess))
				}
			}
			f.queue(t, f.status(1, types.JobInProgress))
			assert.Equal(t, name+": notices left", f.runFor(t, time.Hour), 0)
			assert.Equal(t, name, fmt.Sprint(f.calls[1:]), fmt.Sprint([]call{{c.wait, "/repos/o/r/statuses/1", "", f.status(1, types.JobSuccess).Body + "\n"}}))
		})
	}
}

func TestOneStatusSumsUpTheJobs(t *testing.T) {
	o := New(Options{BaseURL: "https://ci.test", Hosts: map[types.Repo]Host{"r": {Context: "ci"}}, Log: slog.New(slog.DiscardHandler)})
	pass, open := types.Job{Status: types.JobSuccess}, types.Job{Status: types.JobInProgress}
	for want, jobs := range map[string][]types.Job{
		"success 1 of 2 jobs passed": {pass, {Status: types.JobCanceled}},
		"error Canceled: b":          {pass, {Name: "b", Status: types.JobCanceled, CanceledBy: types.TheScheduler}},
		"pending Testing":            {pass, open},
		"success 2 of 2 jobs passed, with allowed failures in b": {pass, {Name: "b", Status: types.JobSuccess, Detail: "did not pass, which is allowed: lint"}},
		"error Could not finish: b":                              {open, {Name: "b", Status: types.JobMishap}},
		"failure Failed: " + strings.Repeat("é", 991) + "…":      {open, {Name: types.JobName(strings.Repeat("é", 2000)), Status: types.JobFailure}},
	} {
		notice, _ := o.Report(types.RepoState{Repo: "r", Commit: "c", Patch: types.Patch{Ref: "refs/x"}}, jobs)
		var s githost.Status
		assert.Equal(t, "parsing", json.Unmarshal([]byte(notice.Body), &s), nil)
		assert.Equal(t, "status", []string{string(s.State) + " " + s.Description, s.Context, s.URL}, []string{want, "ci/try", "https://ci.test/commits/c?ref=refs%2Fx&repo=r"})
	}
}

// failsOnce refuses the first write.
type failsOnce struct {
	db.DB
	failed bool
}

func (f *failsOnce) Write(ctx context.Context, batch db.Batch) error {
	if !f.failed {
		f.failed = true
		return errors.New("away")
	}
	return f.DB.Write(ctx, batch)
}

func TestANoticeThatCouldNotBeDeletedNeverFollowsANewerOne(t *testing.T) {
	story(t, func(t *testing.T, f *fixture) {
		f.queue(t, f.status(1, types.JobInProgress))
		store := f.DB
		f.DB = &failsOnce{DB: store}
		f.runFor(t, time.Minute)
		f.Send(assert.Must(store.State(t.Context())).Notices)
		f.queue(t, f.status(1, types.JobSuccess))
		f.runFor(t, time.Hour)
		assert.Equal(t, "calls, and notices left", []int{len(f.calls), len(assert.Must(store.State(t.Context())).Notices)}, []int{2, 0})
	})
}
