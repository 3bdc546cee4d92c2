package service

import (
	"context"
	"fmt"
	"html"
	"math/rand/v2"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/types"
)

const largeCommits = 200

// newLargeSite has Skia's 895 tasks over 200 commits. Each result covers up
// to longestBlamelist commits. One commit breaks 40 tasks, and a few results are flakes or mishaps.
func newLargeSite(t testing.TB, longestBlamelist int) *site {
	if testing.Short() {
		t.Skip("it is large")
	}
	s := newQuietSite(t)
	data := assert.Must(os.ReadFile(samples.Path(t, "tasks/skia-2022.tasks.json")))
	commits := append([]types.CommitID{s.Commit("Add the tasks", files{"infra/bots/tasks.json": string(data)})}, s.Count(largeCommits-1, 0)...)
	random, batch := rand.New(rand.NewPCG(1, 1)), db.Batch{}
	const culprit = largeCommits - 12
	for i, task := range assert.Must(tasksfile.Parse("tasks.json", data, "")).File.Tasks {
		breaks := i%22 == 21 && len(task.NeededBy) == 0
		for first, last := 0, 0; ; first = last + 1 {
			last = first + random.IntN(longestBlamelist)
			if breaks && first <= culprit {
				last = min(last, max(first, culprit-1))
			}
			if last >= largeCommits {
				break
			}
			results := []types.TaskResult{{Status: types.TaskSuccess, Reason: types.ReasonExit}}
			failure := types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 1}
			chance := random.IntN(2000)
			switch {
			case breaks && last >= culprit:
				results = []types.TaskResult{failure, failure}
			case chance == 0 && !breaks:
				results = []types.TaskResult{failure, results[0]}
			case chance == 1 && !breaks:
				results[0] = types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonMachineLost}
			}
			for attempt, result := range results {
				batch.Tasks = append(batch.Tasks, &types.Task{
					ID: types.TaskID(db.NewKey()), TaskKey: types.TaskKey{RepoState: types.RepoState{Repo: types.Repo(s.Dir), Commit: commits[last]}, Name: task.Name},
					Attempt: attempt, Purpose: types.PurposeCover, Pool: task.Dimensions.Pool(), Created: time.Now(), TaskResult: result,
				})
			}
			batch.Tasks[len(batch.Tasks)-1].Blamelist = commits[first : last+1]
		}
	}
	s.pools = "{default: {}, Skia: {}, SkiaCT: {}}"
	s.writeStore(batch)
	return s
}

func TestALargeGridStaysSmallAndLeadsToEveryTask(t *testing.T) {
	t.Parallel()
	s := newLargeSite(t, 30).start()
	heads, seen := regexp.MustCompile(`<th scope="col"( class="group")?><a href="(.*?)" title="(.*?)"`), map[string]bool{}
	var visit func(path string, depth int)
	visit = func(path string, depth int) {
		page := s.get(path).body
		columns := heads.FindAllStringSubmatch(page, -1)
		if len(page) > 500_000 || len(columns) > 32 || depth > 4 {
			t.Fatalf("%s has %d bytes and %d columns, %d clicks away", path, len(page), len(columns), depth)
		}
		for _, column := range columns {
			if column[1] == "" {
				seen[column[3]] = true
			} else {
				visit(html.UnescapeString(column[2]), depth+1)
			}
		}
	}
	visit("/", 0)
	assert.Equal(t, "tasks that have a column somewhere", len(seen), 895)
	contains(t, s.get("/").body, "Broken by", "rowspan=")
	contains(t, s.get("/?q=android+-perf&show=problems").body, " of 895 tasks")
}

// BenchmarkHomePage asks for a page that nobody has asked for since the last change.
func BenchmarkHomePage(b *testing.B) {
	for name, longest := range map[string]int{"blamelists": 10, "every_commit_run": 1} {
		b.Run(name, func(b *testing.B) {
			s := newLargeSite(b, longest).start()
			var size int
			var slowest time.Duration
			for paused := true; b.Loop(); paused = !paused {
				b.StopTimer()
				assert.Equal(b, "a change", s.service.builder.requests.SetPaused(s.ctx, "benchmark", "default", paused, ""), nil)
				time.Sleep(time.Second) // as an open page does
				b.StartTimer()
				began := time.Now()
				size = max(size, len(s.get("/", "Accept-Encoding", "identity").body))
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(float64(size)/1000, "kB")
			b.ReportMetric(float64(len(s.get("/", "Accept-Encoding", "gzip").body))/1000, "kB-gzip")
			b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
		})
	}
}

// BenchmarkSchedulingWithOpenPages runs a chain of tasks, each of which waits
// for the loop, while open pages ask for the large grid as their script does.
func BenchmarkSchedulingWithOpenPages(b *testing.B) {
	const length = 500
	s, other, tasks := newLargeSite(b, 10), gittest.New(b), "tasks:\n  t0: {command: [\"true\"], inputs: []}\n"
	for i := 1; i < length; i++ {
		tasks += fmt.Sprintf("  t%d: {command: [\"true\"], inputs: [], dependencies: [t%d]}\n", i, i-1)
	}
	other.Commit("chain", files{"tasks.yaml": tasks + fmt.Sprintf("jobs: {chain: {tasks: [t%d], trigger: on demand}}", length-1)})
	s.repo = fmt.Sprintf("}, {url: %q", other.Dir)
	s.start()
	for _, pages := range []int{0, 10, 50, 0} {
		b.Run(fmt.Sprint(pages, "_pages"), func(b *testing.B) {
			ctx, closePages := context.WithCancel(s.ctx)
			var open sync.WaitGroup
			defer open.Wait()
			defer closePages()
			for i := range pages {
				open.Go(func() {
					for pause := time.Second * time.Duration(i) / time.Duration(pages); retry.Sleep(ctx, pause); {
						began := time.Now()
						s.get("/version")
						s.get("/", "Accept-Encoding", "gzip")
						pause = time.Second + 5*time.Since(began)
					}
				})
			}
			var total time.Duration
			for b.Loop() {
				job := assert.Must(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Repo: other.Dir, Jobs: []string{"chain"}})).Jobs[0]
				for job.Finished == nil {
					time.Sleep(200 * time.Millisecond)
					job = s.jobs(&pb.ListJobsRequest{Kind: "forced", PageSize: 1})[0]
				}
				total += job.Finished.AsTime().Sub(job.Created.AsTime())
			}
			b.ReportMetric(total.Seconds()*1000/length/float64(b.N), "ms/task")
		})
	}
}
