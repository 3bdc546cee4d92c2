package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/frontend/progress"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// These tests run the whole service in this process, on real repositories and processes, and use it through its port.

type files = gittest.Files

// site is a repository, and a service that watches it. Its tasks get $SHARED, a folder that the test can see too.
type site struct {
	*gittest.Repo
	*client.Client
	t       testing.TB
	ctx     context.Context
	dir     string
	service *Service
	stop    func()
	// repo, pools and more are pieces of YAML for the configuration: the repository's keys, the pools, and other top-level keys.
	repo, pools, more string
	// url, if set, is the repository that the service watches in place of Repo.
	url string
	// poll is the repository's poll_interval. By default it is polled only when the test asks for that.
	poll string
	// otherRepos is YAML for further elements of the list of repositories.
	otherRepos string
	// watch, if set, observes the loop for a benchmark.
	watch *stopwatch
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return newQuietSite(t)
}

func newQuietSite(t testing.TB) *site {
	return &site{Repo: gittest.New(t), t: t, ctx: t.Context(), dir: t.TempDir(), pools: "{default: {}}", more: "worker: {slots: 4}"}
}

// commit makes a commit with a tasks file, in which $SHARED is replaced, and with more files.
func (s *site) commit(subject, tasks string, more files) types.CommitID {
	s.Write(more)
	if tasks != "" {
		s.Write(files{"tasks.yaml": strings.ReplaceAll(tasks, "$SHARED", s.dir)})
	}
	return s.Commit(subject, nil)
}

func (s *site) options() Options {
	gittest.WriteFiles(s.t, s.dir, files{"config.yaml": fmt.Sprintf("repos: [{url: %q, poll_interval: %s, %s}, %s]\npools: %s\n%s", cmp.Or(s.url, s.Dir), cmp.Or(s.poll, "1h"), s.repo, s.otherRepos, s.pools, s.more)})
	log := slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	observer := progress.NewLog(slog.New(slog.DiscardHandler))
	observer.LogLocation = func(*types.Task) string { return "" }
	o := Options{Config: assert.Must(config.Read(filepath.Join(s.dir, "config.yaml"))), Data: filepath.Join(s.dir, "data"), Listen: "127.0.0.1:0", Log: log, Observer: observer}
	if s.watch != nil {
		s.watch.Observer, o.Observer = observer, s.watch
	}
	return o
}

func (s *site) start() *site {
	s.service = assert.Must(Open(s.ctx, s.options()))
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
	ended, service := make(chan error), s.service
	go func() {
		_, err := service.Run(ctx)
		ended <- errors.Join(err, service.Close())
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.Equal(s.t, "the service's end", <-ended, nil)
	})
	s.t.Cleanup(s.stop)
	s.as("")
	s.awaitReady()
	return s
}

func (s *site) awaitReady() {
	s.eventually("it is ready", func() bool { return s.service.current.Load().loop.Ready(s.otherRepos == "") == nil })
}

func (s *site) reload() {
	s.t.Helper()
	old := s.service.current.Load()
	if err := s.service.Reload(s.ctx, s.options()); err != nil {
		s.t.Fatal(err)
	}
	s.eventually("the setup is replaced", func() bool { return s.service.current.Load() != old })
	s.awaitReady()
}

func (s *site) as(token string) {
	s.Client = assert.Must(client.New(client.Options{Server: s.service.Address(), Token: token}))
}

func (s *site) writeStore(batch db.Batch) {
	store, _, err := OpenStore(s.ctx, s.options())
	if err == nil {
		err = errors.Join(store.Write(s.ctx, batch), store.Close())
	}
	assert.Equal(s.t, "writing to the store", err, nil)
}

func (s *site) newToken(role types.Role) string {
	secret, hash := access.NewSecret()
	s.writeStore(db.Batch{State: db.State{Tokens: map[string]*types.Token{string(role): {Name: string(role), Role: role, Hash: hash}}}})
	return secret
}

func (s *site) eventually(what string, happened func() bool) {
	s.t.Helper()
	proctest.Eventually(s.t, what, happened)
}

func (s *site) fetch() { assert.Must(s.Fetch(s.ctx, &pb.FetchRequest{})) }

// held is a command that runs until the test calls release.
const held = "until [ -e $SHARED/go ]; do sleep 0.02; done"

func (s *site) release() { gittest.WriteFiles(s.t, s.dir, files{"go": ""}) }

func (s *site) head() *pb.Head {
	return assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].Heads[0]
}

func (s *site) awaitVerdict(want string) {
	s.t.Helper()
	s.eventually("the verdict is "+want, func() bool { return s.head().Verdict == want })
}

func (s *site) awaitIdle() {
	s.t.Helper()
	s.eventually("nothing can run", func() bool {
		return !slices.ContainsFunc(assert.Must(s.ListPools(s.ctx, &pb.ListPoolsRequest{})).Pools[0].Demands, func(d *pb.Demand) bool {
			return d.Running > 0 || d.Waiting > 0 && d.Obstacle == ""
		})
	})
}

func (s *site) trigger(commit types.CommitID, names ...string) *pb.Job {
	return assert.Must(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Commit: string(commit), Jobs: names})).Jobs[0]
}

func (s *site) job(id string) *pb.GetJobResponse {
	return assert.Must(s.GetJob(s.ctx, &pb.GetJobRequest{Id: id}))
}

func (s *site) awaitJob(id string, want types.JobStatus) *pb.GetJobResponse {
	s.t.Helper()
	s.eventually("the job ends", func() bool { return s.job(id).Job.Status != string(types.JobInProgress) })
	assert.Equal(s.t, "how the job ended", s.job(id).Job.Status, string(want))
	return s.job(id)
}

func (s *site) jobs(request *pb.ListJobsRequest) []*pb.Job {
	return assert.Must(s.ListJobs(s.ctx, request)).Jobs
}

func (s *site) tasks(request *pb.ListTasksRequest) []*pb.Task {
	return assert.Must(s.ListTasks(s.ctx, request)).Tasks
}

func (s *site) awaitTask(name string, commit types.CommitID, status types.TaskStatus) *pb.Task {
	s.t.Helper()
	var found []*pb.Task
	s.eventually(fmt.Sprint(name, " is ", status), func() bool {
		found = s.tasks(&pb.ListTasksRequest{Name: name, Commit: string(commit), Status: string(status)})
		return len(found) > 0
	})
	return found[0]
}

func (s *site) why(target string) []*pb.Explanation {
	return assert.Must(s.Explain(s.ctx, &pb.ExplainRequest{Target: target})).Explanations
}

func (s *site) log(id string) string { return s.get("/tasks/" + id + "/log").body }

type response struct {
	*http.Response
	body string
}

// send makes an HTTP request, and follows no redirect. header holds names and values in turn.
func (s *site) send(method, path, body string, header ...string) response {
	request := assert.Must(http.NewRequestWithContext(s.ctx, method, s.Server+path, strings.NewReader(body)))
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	answer, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		panic(err)
	}
	defer answer.Body.Close()
	return response{answer, string(assert.Must(io.ReadAll(answer.Body)))}
}

func (s *site) get(path string, header ...string) response {
	return s.send(http.MethodGet, path, "", header...)
}

const apiPath = "/" + pb.SchedulerServiceName + "/"

func (s *site) post(method, body string, header ...string) response {
	return s.send(http.MethodPost, apiPath+method, body, append(header, "Content-Type", "application/json")...)
}

// refusal takes a call's results, and returns its code and message.
func refusal[T any](_ T, err error) string { return fmt.Sprint(err) }

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

// summary lists jobs as "name STATUS", sorted.
func summary(jobs []*pb.Job) (all []string) {
	for _, job := range jobs {
		all = append(all, job.Name+" "+job.Status)
	}
	slices.Sort(all)
	return all
}
