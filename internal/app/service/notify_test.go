package service

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// receiver plays both the receiver of a webhook and GitHub.
type receiver struct {
	*httptest.Server
	down atomic.Bool

	mutex sync.Mutex
	// events are summaries, and statuses the last state of each commit and context.
	events   []string
	statuses map[string]string
	links    []string
}

func newReceiver(t *testing.T) *receiver {
	r, mux := &receiver{statuses: map[string]string{}}, http.NewServeMux()
	mux.HandleFunc("POST /hook", func(_ http.ResponseWriter, request *http.Request) {
		body := assert.Must(io.ReadAll(request.Body))
		assert.Equal(t, "the signature", assert.Must(standardwebhooks.NewWebhook("whsec_c2VjcmV0")).Verify(body, request.Header), nil)
		var event struct {
			Type string
			Data struct {
				Summary, URL string
				Culprit      struct{ Author string }
			}
		}
		assert.Equal(t, "parsing", json.Unmarshal(body, &event), nil)
		r.events, r.links = append(r.events, event.Type+": "+event.Data.Summary+event.Data.Culprit.Author), append(r.links, event.Data.URL)
	})
	mux.HandleFunc("POST /repos/team/app/statuses/{sha}", func(w http.ResponseWriter, request *http.Request) {
		assert.Equal(t, "the token", request.Header.Get("Authorization"), "Bearer whsec_c2VjcmV0")
		var status map[string]string
		assert.Equal(t, "parsing", json.NewDecoder(request.Body).Decode(&status), nil)
		r.statuses[request.PathValue("sha")+" "+status["context"]], r.links = status["state"]+": "+status["description"], append(r.links, status["target_url"])
		w.WriteHeader(http.StatusCreated)
	})
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			mux.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) await(t *testing.T, events int, commit types.CommitID, context, status string) {
	t.Helper()
	proctest.Eventually(t, fmt.Sprint(events, " events have come, and ", status), func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return len(r.events) >= events && r.statuses[string(commit)+" "+context] == status
	})
}

func TestNotificationsComeOnceThoughBothSidesStop(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo = fmt.Sprintf("branches: [main], github: {repository: team/app, token: {file: secret}, api_url: %q}", r.URL)
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}}]", r.URL+"/hook")
	first := s.commit("first", `tasks: {test: {command: '[ ! -e broken ] && `+held+`'}}`, nil)
	s.start()
	r.await(t, 0, first, "scheduler", "pending: Testing")
	s.release()
	r.await(t, 0, first, "scheduler", "success: 1 of 1 jobs passed")

	r.down.Store(true)
	broken := s.Commit("break it", files{"broken": ""})
	s.fetch()
	s.eventually("both events are stored", func() bool { return len(assert.Must(s.service.DB.State(s.ctx, db.Told)).Told) == 2 })
	s.stop()
	r.down.Store(false)
	s.start()
	r.await(t, 2, broken, "scheduler", "failure: Failed: test")

	s.Git("rm", "-q", "broken")
	fix := s.push("refs/heads/fix", "", nil)
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "fix"}))
	r.await(t, 3, fix, "scheduler/try", "success: 1 of 1 jobs passed")
	s.Git("merge", "-q", "--ff-only", "fix")
	s.fetch()
	r.await(t, 4, fix, "scheduler", "success: 1 of 1 jobs passed")
	s.eventually("nothing is left to deliver", func() bool { return len(assert.Must(s.service.DB.State(s.ctx, db.Notices)).Notices) == 0 })
	r.mutex.Lock()
	defer r.mutex.Unlock()
	assert.Equal(t, "events", r.events, []string{
		"culprit.found: test was broken by commit " + broken.Short() + "Test Author",
		"job.failing: test fails on main at " + broken.Short(),
		"try.finished: test ended as SUCCESS for refs/heads/fix at " + fix.Short(),
		"job.fixed: test passes again on main at " + fix.Short(),
	})
	for _, link := range r.links {
		assert.Equal(t, link, s.get(strings.TrimPrefix(link, "http://localhost:1")).StatusCode, http.StatusOK)
	}
}
