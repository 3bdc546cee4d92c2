package service

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/types"
)

const skiaTasksPath = "infra/bots/tasks.json"

// importGraph recreates a sample's commit graph, without its newest few commits, and shifts its times so that it
// ends now. It returns the commits, oldest first.
func (s *site) importGraph(sample, tasks string, less int) (commits []types.CommitID) {
	lines := strings.Split(strings.TrimSpace(string(assert.Must(os.ReadFile(samples.Path(s.t, sample))))), "\n")[1+less:]
	seconds := func(line string) int64 { return assert.Must(strconv.ParseInt(strings.Split(line, "\t")[2], 10, 64)) }
	var script strings.Builder
	fmt.Fprintf(&script, "blob\nmark :1\ndata %d\n%s\n", len(tasks), tasks)
	marks, shift := map[string]int{}, time.Now().Unix()-seconds(lines[0])
	for _, line := range slices.Backward(lines) {
		fields, verb := strings.Split(line, "\t"), "from"
		marks[fields[0]] = len(marks) + 2
		fmt.Fprintf(&script, "reset refs/heads/main\ncommit refs/heads/main\nmark :%d\ncommitter Test <test@example.com> %d +0000\ndata 40\n%s\n", marks[fields[0]], seconds(line)+shift, fields[0])
		for parent := range strings.FieldsSeq(fields[1]) {
			if marks[parent] != 0 {
				fmt.Fprintf(&script, "%s :%d\n", verb, marks[parent])
				verb = "merge"
			}
		}
		fmt.Fprintf(&script, "M 644 :1 %s\n", skiaTasksPath)
	}
	s.Feed(script.String(), "fast-import", "--quiet")
	s.Git("reset", "--quiet", "--hard")
	for id := range strings.FieldsSeq(s.Git("rev-list", "--reverse", "--date-order", "main")) {
		commits = append(commits, types.CommitID(id))
	}
	return commits
}

// storeResults has every task and job pass at each commit.
func (s *site) storeResults(file *spec.File, commits []types.CommitID) {
	store, _, err := OpenStore(s.ctx, s.options())
	assert.Equal(s.t, "opening", err, nil)
	defer store.Close()
	for i, commit := range commits {
		var batch db.Batch
		state, at := types.RepoState{Repo: types.Repo(s.Dir), Commit: commit}, time.Now().Add(time.Duration(i-len(commits))*time.Hour).UTC()
		ids := map[*spec.Task]types.TaskID{}
		for _, task := range file.Tasks {
			ids[task] = types.TaskID(db.NewKey())
		}
		for _, task := range file.Tasks {
			at = at.Add(time.Second).Truncate(time.Microsecond)
			t := &types.Task{
				ID: ids[task], TaskKey: types.TaskKey{RepoState: state, Name: task.Name}, Blamelist: commits[i : i+1], Purpose: types.PurposeCover, Score: 1.234567,
				Pool: task.Dimensions.Pool(), Created: at, TaskResult: types.TaskResult{
					ExecutorID: types.ExecutorTaskID(ids[task]), Status: types.TaskSuccess, Reason: types.ReasonExit, Machine: types.MachineID(fmt.Sprint("machine-", task.Index%300)),
					Started: at, Finished: at.Add(time.Minute), Outputs: types.Digest{Hash: strings.Repeat("ab", 32), Size: 80},
				},
			}
			for _, need := range task.Needs {
				t.Parents = append(t.Parents, ids[need])
			}
			batch.Tasks = append(batch.Tasks, t)
		}
		for _, job := range file.Jobs {
			batch.Jobs = append(batch.Jobs, &types.Job{
				ID: types.RegularJobID(state.Repo, commit, job.Name), RepoState: state, Name: job.Name, Kind: types.JobRegular, Status: types.JobSuccess, Created: at, Finished: at,
			})
		}
		assert.Equal(s.t, "writing", store.Write(s.ctx, batch), nil)
	}
}

// stopwatch notes when a commit's first task has been stored.
type stopwatch struct {
	loop.Observer
	commit  atomic.Value
	started chan time.Time
}

func (w *stopwatch) Task(t types.Task) {
	if w.commit.CompareAndSwap(t.Commit, types.CommitID("")) {
		w.started <- time.Now()
	}
}

// until returns the time from the start of an action to the commit's first task.
func (w *stopwatch) until(commit types.CommitID, action func()) time.Duration {
	w.commit.Store(commit)
	began := time.Now()
	action()
	return (<-w.started).Sub(began)
}

func reportTimes(b *testing.B, once func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, once())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms-median")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "ms-p99")
}

// skiaSite serves Skia's tasks file on a sample's graph.
type skiaSite struct {
	*site
	text    string
	file    *spec.File
	commits []types.CommitID
}

func newSkiaSite(b *testing.B, graph string, less, stored int) *skiaSite {
	s := &skiaSite{site: newQuietSite(b), text: string(assert.Must(os.ReadFile(samples.Path(b, "tasks/skia-2022.tasks.json"))))}
	s.file = assert.Must(tasksfile.Parse("tasks.json", []byte(s.text), "")).File
	s.commits = s.importGraph("commits/commits-"+graph+".tsv", s.text, less)
	s.pools, s.watch = "{Skia: {}, SkiaCT: {}}", &stopwatch{started: make(chan time.Time, 1)}
	s.more = `worker: {slots: 8, dimensions: ["cpu:x86-64-Haswell_GCE", "gpu:none", "machine_type:n1-standard-16", "os:Debian-10.3"]}`
	s.storeResults(s.file, s.commits[len(s.commits)-1-stored/len(s.file.Tasks):])
	s.start()
	return s
}

// BenchmarkSkiasShape has Skia's tasks file over its own history, and over that of a fork with many merges.
func BenchmarkSkiasShape(b *testing.B) {
	for _, c := range []struct {
		name, graph string
		less        int
	}{
		{"skia", "skia", 0}, {"fork", "skia-android-fork", 1},
		// The fork's last commit merges all of the others, and so brings them into the window.
		{"merge", "skia-android-fork", 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newSkiaSite(b, c.graph, c.less, 1_000_000)
			measure := func(b *testing.B, change func() files, action func()) {
				reportTimes(b, func() time.Duration {
					time.Sleep(500 * time.Millisecond)
					return s.watch.until(s.Commit("new", change()), action)
				})
				b.ReportMetric(float64(len(s.service.builder.requests.Snapshot(types.Repo(s.Dir)).Commits)), "commits")
			}
			nothing := func() files { return nil }
			b.Run("commit", func(b *testing.B) { measure(b, nothing, s.fetch) })
			b.Run("restart", func(b *testing.B) { measure(b, func() files { s.stop(); return nil }, func() { s.start() }) })
			if c.name != "skia" { // only there are 180 first-parent commits the busiest 4 days
				return
			}
			s.stop()
			s.more += "\nwindow: {commits: 180}"
			b.Run("busiest_restart", func(b *testing.B) { measure(b, func() files { s.stop(); return nil }, func() { s.start() }) })
			s.stop()
			s.start()
			b.Run("busiest_commit", func(b *testing.B) { measure(b, nothing, s.fetch) })
			b.Run("busiest_new_tasks_file", func(b *testing.B) {
				measure(b, func() files { s.text += "\n"; return files{skiaTasksPath: s.text} }, s.fetch)
			})
		})
	}
}

// BenchmarkSearches asks two services in turn, since the machine's speed varies.
func BenchmarkSearches(b *testing.B) {
	small, large := newSkiaSite(b, "skia", 0, 100_000), newSkiaSite(b, "skia", 0, 1_000_000)
	for _, c := range []struct {
		name    string
		request func(*skiaSite) *pb.ListTasksRequest
	}{
		{"newest", func(*skiaSite) *pb.ListTasksRequest { return &pb.ListTasksRequest{} }},
		{"name", func(s *skiaSite) *pb.ListTasksRequest {
			return &pb.ListTasksRequest{Name: string(s.file.Tasks[500].Name)}
		}},
		{"commit", func(s *skiaSite) *pb.ListTasksRequest {
			return &pb.ListTasksRequest{Commit: string(s.commits[len(s.commits)-50])}
		}},
		{"text", func(*skiaSite) *pb.ListTasksRequest { return &pb.ListTasksRequest{NameContains: "android"} }},
		{"no_match", func(*skiaSite) *pb.ListTasksRequest { return &pb.ListTasksRequest{Machine: "none"} }},
	} {
		b.Run(c.name, func(b *testing.B) {
			times := map[*skiaSite][]time.Duration{}
			for b.Loop() {
				for _, s := range []*skiaSite{small, large} {
					began := time.Now()
					assert.Equal(b, "a full page", len(s.tasks(c.request(s))) == 100, c.name != "no_match")
					times[s] = append(times[s], time.Since(began))
				}
			}
			for s, unit := range map[*skiaSite]string{small: "ms-at-100000", large: "ms-at-1000000"} {
				slices.Sort(times[s])
				b.ReportMetric(times[s][b.N/2].Seconds()*1000, unit)
			}
		})
	}
}

// BenchmarkFromAnEndToItsDependant runs a chain of tasks on the embedded worker. Each prints the time, which gives the gaps between them.
func BenchmarkFromAnEndToItsDependant(b *testing.B) {
	const length = 1000
	s, tasks := newQuietSite(b), "tasks:\n  t0: &first {command: [date, +%s%N], inputs: []}\n"
	for i := 1; i < length; i++ {
		tasks += fmt.Sprintf("  t%d: {<<: *first, dependencies: [t%d]}\n", i, i-1)
	}
	s.Commit("chain", files{"tasks.yaml": tasks + fmt.Sprintf("jobs: {chain: {tasks: [t%d], trigger: on demand}}", length-1)})
	s.start()
	var gaps []time.Duration
	reportTimes(b, func() time.Duration {
		if len(gaps) == 0 {
			for job := s.trigger("", "chain"); job.Finished == nil; job = s.jobs(&pb.ListJobsRequest{Kind: "forced", PageSize: 1})[0] {
				time.Sleep(time.Second)
			}
			var next int64
			for _, task := range s.tasks(&pb.ListTasksRequest{PageSize: length}) {
				read := assert.Must(strconv.ParseInt(strings.TrimSpace(s.log(task.Id)), 10, 64))
				gaps, next = append(gaps, time.Duration(next-read)), read
			}
			gaps = gaps[1:]
		}
		defer func() { gaps = gaps[1:] }()
		return gaps[0]
	})
}
