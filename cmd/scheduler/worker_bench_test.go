package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// simulateWorker plays a worker with its own connection. It calls onTask for each task, and reports a pass at once.
func simulateWorker(ctx context.Context, url, name string, onTask func()) error {
	link := assert.Must(client.NewWorkers(client.Options{Server: url}))
	defer link.Close()
	id := &pb.WorkerId{Name: name, Key: name}
	welcome, err := link.GRPC.Handshake(ctx, &pb.HandshakeRequest{Worker: id, Session: name, Slots: 1, Dimensions: []string{"os:Linux", "cpu:x86-64", "cores:8", "kind:simulated"}})
	for sequence := int64(1); err == nil; sequence++ {
		var answer *pb.PollResponse
		answer, err = link.GRPC.Poll(ctx, &pb.PollRequest{Worker: id, Session: name, Sequence: sequence, ConfigVersion: welcome.ConfigVersion})
		for _, task := range answer.GetRun() {
			onTask()
			_, err = link.GRPC.UpdateTask(ctx, &pb.UpdateTaskRequest{Worker: id, TaskId: task.Id, End: &pb.TaskEnd{Status: "SUCCESS", Reason: "exit"}})
		}
	}
	return err
}

// BenchmarkFleet runs chains of tasks among 2,000 idle workers. It measures the time from a task's end on its worker to
// the start of the task that depends on it.
func BenchmarkFleet(b *testing.B) {
	proctest.NeedLinux(b)
	const workers, length = 2000, 1000
	tasks := "tasks:\n"
	for i := range length {
		needs := func(kind string) string { return map[bool]string{true: fmt.Sprint(kind, i-1)}[i > 0] }
		tasks += fmt.Sprintf("  simulated%d: {command: x, inputs: [], dimensions: [id:w%d], dependencies: [%s]}\n", i, i*2, needs("simulated"))
		tasks += fmt.Sprintf("  real%d: {command: 'date +%%s%%N >>$SHARED/times', inputs: [], dimensions: [id:real%d], dependencies: [%s]}\n", i, i%2, needs("real"))
	}
	tasks += fmt.Sprintf("jobs: {simulated: {tasks: [simulated%d], trigger: on demand}, real: {tasks: [real%[1]d], trigger: on demand}}", length-1)
	p := &project{Repo: gittest.New(b), t: b, data: b.TempDir(), shared: b.TempDir()}
	f := p.startFleet(tasks, "")
	f.proxy.url = f.url // the workers bypass the proxy
	f.worker("real0", "")
	f.worker("real1", "")

	var mutex sync.Mutex
	var times []time.Time
	ctx, cancel := context.WithCancel(b.Context())
	var all sync.WaitGroup
	defer all.Wait()
	defer cancel()
	for i := range workers {
		all.Go(func() {
			err := simulateWorker(ctx, f.url, fmt.Sprint("w", i), func() {
				mutex.Lock()
				defer mutex.Unlock()
				times = append(times, time.Now())
			})
			if ctx.Err() == nil {
				b.Error(err)
			}
		})
	}
	proctest.Eventually(b, "all have joined", func() bool {
		time.Sleep(time.Second)
		return assert.Must(f.api.ListPools(ctx, &pb.ListPoolsRequest{})).Pools[0].Machines == workers+2
	})
	for _, kind := range []string{"simulated", "real"} {
		b.Run(kind, func(b *testing.B) {
			var gaps []time.Duration
			for b.Loop() {
				f.expect(0, "trigger --wait "+kind)
				for _, line := range p.lines("times")[max(0, len(p.lines("times"))-length):] {
					times = append(times, time.Unix(0, assert.Must(strconv.ParseInt(line, 10, 64))))
				}
				mutex.Lock()
				for i := 1; i < length; i++ {
					gaps = append(gaps, times[i].Sub(times[i-1]))
				}
				times = nil
				mutex.Unlock()
			}
			slices.Sort(gaps)
			b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(gaps[len(gaps)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(float64(peakMemory(f.Process.Pid))/1e6, "service-peak-MB")
		})
	}
}
