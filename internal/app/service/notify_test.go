package service

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// receiver plays both the receiver of a webhook and GitHub.
type receiver struct {
	*httptest.Server
	gitHub *githubtest.API
	down   atomic.Bool

	mutex sync.Mutex
	// events holds a summary of each webhook, and links the URL that it names.
	events []string
	links  []string
}

func newReceiver(t *testing.T) *receiver {
	r, mux := &receiver{gitHub: githubtest.New("team/app", "whsec_c2VjcmV0")}, http.NewServeMux()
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
	mux.Handle("/", r.gitHub)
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
		newest := r.gitHub.Status(commit, context)
		return len(r.events) >= events && newest.State+": "+newest.Description == status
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
	slices.Sort(r.events[:2]) // The culprit comes second if its search outlasts the next review.
	assert.Equal(t, "events", r.events, []string{
		"culprit.found: test was broken by commit " + broken.Short() + "Test Author",
		"job.failing: test fails on main at " + broken.Short(),
		"try.finished: test ended as SUCCESS for refs/heads/fix at " + fix.Short(),
		"job.fixed: test passes again on main at " + fix.Short(),
	})
	for _, link := range append(r.links, r.gitHub.Links()...) {
		assert.Equal(t, link, s.get(strings.TrimPrefix(link, "http://localhost:1")).StatusCode, http.StatusOK)
	}
}

func TestStatusesOutliveARenameAndAnExpiredToken(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	s.reportTo(r, "")
	first := s.commit("first", `tasks: {test: {command: "true"}}`, nil)
	r.gitHub.Rename("company/product")
	r.gitHub.ReplaceToken("renewed")
	s.start()
	s.eventually("the status waits", func() bool {
		metrics := httptest.NewRecorder()
		s.service.builder.metrics.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return strings.Contains(metrics.Body.String(), "\nscheduler_waiting_notifications 1\n")
	})
	gittest.WriteFiles(t, s.dir, files{"secret": "renewed\n"})
	r.await(t, 0, first, "scheduler", "success: 1 of 1 jobs passed")
}

// A merge queue waits for the same required status as the pull request did.
func TestAPullRequestAndItsMergeQueueGetTheSameStatus(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	s.reportTo(r, `try_refs: ["refs/pull/*/head", "refs/heads/gh-readonly-queue/*"]`)
	base := s.commit("first", `tasks: {test: {command: "[ ! -e a ] || [ ! -e b ]"}}`, nil)
	head := s.push("refs/pull/2/head", "", files{"b": ""})
	queued := s.push("refs/heads/gh-readonly-queue/main/pr-2-"+string(base), "", files{"a": "", "b": ""})
	s.start()
	r.await(t, 0, head, "scheduler/try", "success: 1 of 1 jobs passed")
	r.await(t, 0, queued, "scheduler/try", "failure: Failed: test")
}
