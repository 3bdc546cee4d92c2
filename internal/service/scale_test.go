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
	"github.com/scheduler/scheduler/internal/check"
	"github.com/scheduler/scheduler/internal/loop"
	"github.com/scheduler/scheduler/internal/samples"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/internal/tasksfile"
	"github.com/scheduler/scheduler/types"
)

const skiaTasksPath = "infra/bots/tasks.json"

// importGraph gives a repository the shape and the pace of a sample's commits, less the newest few, up to now. They are returned oldest first.
func (s *site) importGraph(sample, tasks string, less int) (commits []types.CommitID) {
	lines := strings.Split(strings.TrimSpace(string(check.Must(os.ReadFile(samples.Path(s.t, sample))))), "\n")[1+less:]
	seconds := func(line string) int64 { return check.Must(strconv.ParseInt(strings.Split(line, "\t")[2], 10, 64)) }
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
	check.Equal(s.t, "opening", err, nil)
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
		check.Equal(s.t, "writing", store.Write(s.ctx, batch), nil)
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

// BenchmarkSkiasShape has Skia's tasks file over its own history, and over that of a fork with many merges.
func BenchmarkSkiasShape(b *testing.B) {
	for _, c := range []struct {
		name, graph  string
		less, stored int
	}{
		{"skia", "skia", 0, 100_000}, {"skia", "skia", 0, 1_000_000}, {"fork", "skia-android-fork", 1, 1_000_000},
		// The fork's last commit merges all of the others, and so brings them into the window.
		{"merge", "skia-android-fork", 0, 100_000}, {"merge", "skia-android-fork", 0, 1_000_000},
	} {
		b.Run(fmt.Sprint(c.name, "_", c.stored), func(b *testing.B) {
			s, tasks := newQuietSite(b), check.Must(os.ReadFile(samples.Path(b, "tasks/skia-2022.tasks.json")))
			file := check.Must(tasksfile.Parse("tasks.json", tasks, "")).File
			commits := s.importGraph("commits/commits-"+c.graph+".tsv", string(tasks), c.less)
			s.pools, s.watch = "{Skia: {}, SkiaCT: {}}", &stopwatch{started: make(chan time.Time, 1)}
			s.more = `worker: {slots: 8, dimensions: ["cpu:x86-64-Haswell_GCE", "gpu:none", "machine_type:n1-standard-16", "os:Debian-10.3"]}`
			s.storeResults(file, commits[len(commits)-1-c.stored/len(file.Tasks):])
			s.start()
			b.Run("search", func(b *testing.B) { benchmarkSearches(b, s, file, commits[len(commits)-50]) })
			measure := func(b *testing.B, change func() files, action func()) {
				reportTimes(b, func() time.Duration {
					time.Sleep(500 * time.Millisecond)
					return s.watch.until(s.Commit("new", change()), action)
				})
				b.ReportMetric(float64(len(s.service.desk.Snapshot(types.Repo(s.Dir)).Commits)), "commits")
			}
			nothing := func() files { return nil }
			b.Run("commit", func(b *testing.B) { measure(b, nothing, s.fetch) })
			b.Run("restart", func(b *testing.B) { measure(b, func() files { s.stop(); return nil }, func() { s.start() }) })
			if c.name == "merge" {
				return
			}
			s.stop()
			s.more += "\nwindow: {commits: 180}"
			b.Run("busiest_restart", func(b *testing.B) { measure(b, func() files { s.stop(); return nil }, func() { s.start() }) })
			s.stop()
			s.start()
			b.Run("busiest_commit", func(b *testing.B) { measure(b, nothing, s.fetch) })
			b.Run("busiest_new_tasks_file", func(b *testing.B) {
				measure(b, func() files { tasks = append(tasks, '\n'); return files{skiaTasksPath: string(tasks)} }, s.fetch)
			})
		})
	}
}

func benchmarkSearches(b *testing.B, s *site, file *spec.File, commit types.CommitID) {
	for _, c := range []struct {
		name    string
		request *pb.ListTasksRequest
	}{
		{"newest", &pb.ListTasksRequest{}},
		{"name", &pb.ListTasksRequest{Name: string(file.Tasks[500].Name)}},
		{"commit", &pb.ListTasksRequest{Commit: string(commit)}},
		{"text", &pb.ListTasksRequest{NameContains: "android"}},
		{"no_match", &pb.ListTasksRequest{Machine: "none"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			reportTimes(b, func() time.Duration {
				began := time.Now()
				check.Equal(b, "a full page", len(s.tasks(c.request)) == 100, c.name != "no_match")
				return time.Since(began)
			})
		})
	}
}

// BenchmarkFromAnEndToItsDependant goes by the clock that each process of a chain reads, on the embedded worker.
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
				read := check.Must(strconv.ParseInt(strings.TrimSpace(s.log(task.Id)), 10, 64))
				gaps, next = append(gaps, time.Duration(next-read)), read
			}
			gaps = gaps[1:]
		}
		defer func() { gaps = gaps[1:] }()
		return gaps[0]
	})
}
