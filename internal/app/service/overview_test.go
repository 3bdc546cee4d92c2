package service

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// These tests call OverviewService as a script would: they post JSON, and decode the response into types of their own.

const overviewPath = "/" + pb.OverviewServiceName + "/"

func (s *site) postOverview(method, body string) response {
	return s.send(http.MethodPost, overviewPath+method, body, "Content-Type", "application/json")
}

func callOverview[T any](s *site, method, body string) (decoded T) {
	s.t.Helper()
	r := s.postOverview(method, body)
	if err := json.Unmarshal([]byte(r.body), &decoded); err != nil || r.StatusCode != http.StatusOK {
		s.t.Fatalf("%s %s: status %d, error %v, body %s", method, body, r.StatusCode, err, r.body)
	}
	return decoded
}

type gridJSON struct {
	Repo  string
	Tasks []string
	Rows  []struct {
		Commit   struct{ ID, Subject, Author string }
		Time     time.Time
		InWindow bool `json:"in_window"`
		Statuses []string
		TaskIDs  []string `json:"task_ids"`
	}
	TotalRows int `json:"total_rows"`
}

// lines returns each row as "subject: status status ...".
func (g gridJSON) lines() (lines []string) {
	for _, row := range g.Rows {
		lines = append(lines, row.Commit.Subject+": "+strings.Join(row.Statuses, " "))
	}
	return lines
}

func TestAScriptReadsTheGrid(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", `tasks: {test: {command: "[ ! -e broken ]"}, old: {command: "true"}}`, nil)
	culprit := s.Commit("break it", files{"broken": ""})
	head := s.commit("change the tasks", `
tasks: {test: {command: "[ ! -e broken ]"}, gpu: {command: "true", dimensions: ["gpu:big"]}, manual: {command: "true"}}
jobs: {test: {tasks: [test]}, gpu: {tasks: [gpu]}, manual: {tasks: [manual], trigger: on demand}}`, nil)
	s.start().awaitIdle()

	grid := callOverview[gridJSON](s, "GetGrid", `{}`)
	assert.Equal(t, "the repository", grid.Repo, s.Dir)
	assert.Equal(t, "the columns, without a task that no commit needs", grid.Tasks, []string{"gpu", "old", "test"})
	assert.Equal(t, "the rows", grid.lines(), []string{
		"change the tasks: not_run not_needed failed",
		"break it: not_needed passed failed",
		"first: not_needed passed passed",
	})
	top := grid.Rows[0]
	assert.Equal(t, "the first row", []any{top.Commit.ID, top.Commit.Author, top.InWindow, top.Time.IsZero()}, []any{string(head), "Test Author", true, false})
	assert.Equal(t, "the attempts of tasks that have not run", top.TaskIDs[:2], []string{"", ""})
	failure := assert.Must(s.GetTask(s.ctx, &pb.GetTaskRequest{Id: grid.Rows[1].TaskIDs[2]})).Task
	assert.Equal(t, "the attempt behind a cell", []string{failure.Name, failure.Commit, failure.Status}, []string{"test", string(culprit), "FAILURE"})

	middle := callOverview[gridJSON](s, "GetGrid", `{"commit": "main", "skip": 1, "max_rows": 1}`)
	assert.Equal(t, "a part of the grid", []any{middle.Tasks, middle.lines(), middle.TotalRows}, []any{[]string{"old", "test"}, []string{"break it: passed failed"}, 3})
	older := callOverview[gridJSON](s, "GetGrid", fmt.Sprintf(`{"commit": %q}`, first.Short()))
	assert.Equal(t, "the grid of an older commit", older.lines(), []string{"first: passed passed"})
	contains(t, s.postOverview("GetGrid", `{"skip": 2147483647}`).body, `"tasks":[],"rows":[],"total_rows":3`)
	contains(t, s.postOverview("GetGrid", `{"commit": "`+strings.Repeat("a", 40)+`"}`).body, `"rows":[],"total_rows":0`)

	s.commit("break the tasks file", "tasks: [", nil)
	s.fetch()
	s.eventually("a commit without a usable tasks file has a row", func() bool {
		return callOverview[gridJSON](s, "GetGrid", `{}`).lines()[0] == "break the tasks file: not_needed not_needed not_needed"
	})
}

func TestTheGridOfALongHistoryComesInParts(t *testing.T) {
	s := newSite(t)
	s.more += "\nwindow: {commits: 105}"
	s.commit("first", `tasks: {gpu: {command: "true", dimensions: ["gpu:big"]}}`, nil)
	s.Count(104, 0)
	s.start()
	var commits []string
	for _, skip := range []int{0, 100} {
		grid := callOverview[gridJSON](s, "GetGrid", fmt.Sprintf(`{"skip": %d}`, skip))
		assert.Equal(t, "rows, and their total", []int{len(grid.Rows), grid.TotalRows}, []int{min(100, 105-skip), 105})
		for _, row := range grid.Rows {
			commits = append(commits, row.Commit.ID)
		}
	}
	want := strings.Fields(s.Git("rev-list", "main"))
	assert.Equal(t, "the commits of both parts", commits, want)
	assert.Equal(t, "the ancestors", callOverview[struct{ Commits []string }](s, "ListAncestors", `{}`).Commits, want)
	assert.Equal(t, "the ancestors of an older commit", callOverview[struct{ Commits []string }](s, "ListAncestors", `{"commit": "main~3"}`).Commits, want[3:])

	contains(t, s.get("/").body, `href="/?skip=100">Older commits`)
	lastPage := s.get("/?skip=100").body
	contains(t, lastPage, `href="/?skip=0">← Newer commits`, types.CommitID(want[104]).Short())
	assert.Equal(t, "the last page links to an older one", strings.Contains(lastPage, "Older commits"), false)
}

func TestAScriptListsRepositoriesAndPollsForChanges(t *testing.T) {
	s, other := newSite(t), gittest.New(t)
	s.commit("first", breakable, nil)
	other.Commit("first of the other", files{"tasks.yaml": `tasks: {lint: {command: "true"}}`})
	s.repo = fmt.Sprintf("}, {url: %q", other.Dir)
	s.start()
	repos := func(body string) []string { return callOverview[struct{ Repos []string }](s, "ListRepos", body).Repos }
	ofOther := fmt.Sprintf(`{"repo": %q}`, other.Dir)
	assert.Equal(t, "all repositories", repos(`{}`), []string{s.Dir, other.Dir})
	assert.Equal(t, "one repository", repos(ofOther), []string{other.Dir})
	assert.Equal(t, "its grid", callOverview[gridJSON](s, "GetGrid", ofOther).Tasks, []string{"lint"})
	contains(t, s.postOverview("GetGrid", `{}`).body, `"code":"invalid_argument"`, "name a repository")

	version := func() int64 { return callOverview[struct{ Version int64 }](s, "GetStateVersion", `{}`).Version }
	s.awaitIdle()
	s.eventually("the pages poll the same version", func() bool { return s.get("/version").body == fmt.Sprint(version()) })
	before := version()
	assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default"}))
	s.eventually("a change shows in the version", func() bool { return version() != before })
}

func TestWrongOverviewRequestsSayWhy(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.start()
	for _, c := range []struct{ method, body, code, want string }{
		{"GetGrid", `{"max_rows": 101}`, "invalid_argument", "from 1 to 100"},
		{"GetGrid", `{"max_rows": -1}`, "invalid_argument", "from 1 to 100"},
		{"GetGrid", `{"skip": -1}`, "invalid_argument", "negative"},
		{"GetGrid", `{"branch": "main"}`, "invalid_argument", "branch"},
		{"GetGrid", `{"commit": "absent"}`, "not_found", "not a commit"},
		{"GetGrid", `{"repo": "` + strings.Repeat("x", 1<<20) + `"}`, "resource_exhausted", ""},
		{"ListAncestors", `{"commit": "HEAD^{/x}"}`, "invalid_argument", "not a hash"},
		{"ListRepos", `{"repo": "other"}`, "not_found", "other"},
		{"Later", `{}`, "unimplemented", "Later"},
	} {
		contains(t, s.postOverview(c.method, c.body).body, `"code":"`+c.code+`"`, c.want)
	}
}

func TestTheOverviewIsServedOverGRPC(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.start()
	conn := assert.Must(grpc.NewClient(strings.TrimPrefix(s.Server, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	grid := &pb.GetGridResponse{}
	assert.Equal(t, "calling", conn.Invoke(s.ctx, pb.OverviewServiceGetGridProcedure, &pb.GetGridRequest{}, grid), nil)
	assert.Equal(t, "the columns", grid.Tasks, []string{"build", "test"})

	stream := assert.Must(reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(s.ctx))
	assert.Equal(t, "asking", stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}), nil)
	services := assert.Must(stream.Recv()).GetListServicesResponse().GetService()
	isOverview := func(service *reflectionpb.ServiceResponse) bool { return service.Name == pb.OverviewServiceName }
	assert.Equal(t, "reflection lists the service", slices.ContainsFunc(services, isOverview), true)
}
