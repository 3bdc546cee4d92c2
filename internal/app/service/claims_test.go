package service

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// claims lists each break of the main branch that shows a claim, as "FAILURE: MESSAGE".
func (s *site) claims() (shown []string) {
	head := s.head()
	for _, b := range format.Breaks(head.Failures) {
		for _, c := range format.ClaimsOn(head.Claims, b.Failures) {
			shown = append(shown, fmt.Sprint(c.Task, c.Tests, ": ", c.Message))
		}
	}
	return shown
}

func (s *site) claim(message string, tests ...string) {
	assert.Must(s.AddClaim(s.ctx, &pb.AddClaimRequest{Task: "test", Tests: tests, Message: message}))
}

// settle has the service test the head, and all else that it wants to.
func (s *site) settle(head types.CommitID, status types.TaskStatus) {
	s.t.Helper()
	s.fetch()
	s.awaitTask("test", head, status)
	s.awaitIdle()
}

func (s *site) awaitStoredClaims(want int) {
	s.t.Helper()
	s.eventually(fmt.Sprint(want, " claims are stored"), func() bool {
		return len(assert.Must(assert.Must(db.Collections(s.service.DB)).ListRecords(s.ctx, db.RecordQuery{Collection: "claims"}))) == want
	})
}

func TestAClaimFollowsItsTestsAndNoOthers(t *testing.T) {
	s := newSite(t)
	s.more += "\nculprit_search: false"
	first := s.commit("first", tapTasks, tapResults("cart"))
	s.start().settle(first, types.TaskFailure)
	contains(t, refusal(s.AddClaim(s.ctx, &pb.AddClaimRequest{Task: "lint"})), "not_found: lint is not failing on any branch")
	contains(t, refusal(s.AddClaim(s.ctx, &pb.AddClaimRequest{Task: "test", Tests: []string{"pay"}})), "pay in test is not failing")
	contains(t, refusal(s.AddClaim(s.ctx, &pb.AddClaimRequest{Task: "test", Branch: "other"})), "not failing on other")
	contains(t, refusal(s.AddClaim(s.ctx, &pb.AddClaimRequest{Task: "test", Message: "two\nlines"})), "one line of text, of at most 1000 bytes")
	s.claim("first")
	s.claim("taken over", "cart")
	s.stop()
	s.start()
	assert.Equal(t, "after a restart", s.claims(), []string{"test[cart]: taken over"})

	s.settle(s.Commit("no test runs", files{"results": "not a report\n"}), types.TaskFailure)
	assert.Equal(t, "while another break hides it", s.claims(), nil)
	s.claim("the build")
	assert.Equal(t, "a claim on that break", s.claims(), []string{"test[]: the build"})
	s.settle(s.Commit("both fail", tapResults("cart", "pay")), types.TaskFailure)
	assert.Equal(t, "when the tests run again", s.claims(), []string{"test[cart]: taken over"})

	s.claim("both")
	s.settle(s.Commit("one is fixed", tapResults("pay")), types.TaskFailure)
	s.settle(s.Commit("and breaks again", tapResults("cart", "pay")), types.TaskFailure)
	assert.Equal(t, "after one was fixed", s.claims(), []string{"test[pay]: both"})
	s.settle(s.Commit("the other is fixed", tapResults("cart")), types.TaskFailure)
	assert.Equal(t, "though the task has never passed", s.claims(), nil)
	s.awaitStoredClaims(0)
}

const plainTask = `tasks: {test: {command: "[ ! -e broken ]"}}`

func TestAClaimLapsesWithAFixThatIsTestedLateAndWithAForcePush(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", plainTask, files{"broken": ""})
	s.start().settle(first, types.TaskFailure)
	s.claim("")
	s.stop()
	s.Git("rm", "-q", "broken")
	fix := s.Commit("fix", nil)
	again := s.Commit("break again", files{"broken": "2"})
	s.start().settle(again, types.TaskFailure)
	s.awaitTask("test", fix, types.TaskSuccess)
	assert.Equal(t, "claims on the second break", s.claims(), nil)

	s.claim("")
	s.Git("reset", "-q", "--hard", string(fix))
	s.settle(s.Commit("another history", files{"broken": "3"}), types.TaskFailure)
	assert.Equal(t, "claims after a force push", s.claims(), nil)
	s.awaitStoredClaims(0)
}

func TestAClaimOutlastsTheWindow(t *testing.T) {
	s := newSite(t)
	s.more += "\nwindow: {period: 1ms, commits: 2}"
	first := s.commit("first", plainTask, files{"broken": ""})
	s.start().settle(first, types.TaskFailure)
	s.claim("still")
	for round := 0; s.service.builder.requests.Snapshot(types.Repo(s.Dir)).Files[first] != nil; round++ {
		var head types.CommitID
		for i := range 8 {
			head = s.Commit(fmt.Sprint("more ", round, i), nil)
		}
		s.settle(head, types.TaskFailure)
		s.eventually("the stored claim has kept up", func() bool {
			records := assert.Must(assert.Must(db.Collections(s.service.DB)).ListRecords(s.ctx, db.RecordQuery{Collection: "claims"}))
			return strings.Contains(string(records[0].Value), strings.TrimSpace(s.Git("rev-parse", "HEAD~")))
		})
	}
	assert.Equal(t, "claims", s.claims(), []string{"test[]: still"})
}

func TestTheGridsFormsClaimAndWithdraw(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", tapTasks, tapResults("cart", "pay"))
	s.start().settle(first, types.TaskFailure)
	submit := func(path string, form url.Values) int {
		return s.send(http.MethodPost, path, form.Encode(), "Content-Type", "application/x-www-form-urlencoded").StatusCode
	}
	contains(t, s.get("/").body, `name="task" value="test"`, `name="test test" value="pay"`, "I am on it")
	assert.Equal(t, "a task that passes", submit("/claim", url.Values{"task": {"lint"}}), http.StatusNotFound)
	assert.Equal(t, "claiming", submit("/claim", url.Values{"task": {"lint", "test"}, "test test": {"pay"}, "message": {"<b>soon"}}), http.StatusSeeOther)
	assert.Equal(t, "claims", s.claims(), []string{"test[pay]: <b>soon"})
	id := assert.Must(s.ListClaims(s.ctx, &pb.ListClaimsRequest{})).Claims[0].Id
	contains(t, s.get("/").body, "&lt;b&gt;soon", `name="id" value="`+id+`"`)
	assert.Equal(t, "withdrawing twice", []int{submit("/unclaim", url.Values{"id": {id}}), submit("/unclaim", url.Values{"id": {id}})}, []int{303, 404})
	assert.Equal(t, "claims", s.claims(), nil)
	contains(t, s.get("/changes").body, "unclaim", "pay in test on main")
}
