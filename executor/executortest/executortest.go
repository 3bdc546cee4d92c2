// Package executortest tests an implementation of [types.TaskExecutor] against its contract. It also tests
// the optional interfaces that the implementation has. Call [Run] from a test of your own.
package executortest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/types"
)

// Subject is an executor under test. Its pool must have exactly one machine, which runs one task at a
// time, has sh, and shares the test's temporary folder.
type Subject struct {
	Executor types.TaskExecutor
	// Pool is the pool in which the tests run their tasks.
	Pool types.Pool
	// PutFiles stores a tree where the executor takes its inputs from. The map goes from a file's path to
	// its content.
	PutFiles func(files map[string]string) types.Digest
	// GetFiles reads a tree that a task has left as its outputs.
	GetFiles func(tree types.Digest) map[string]string
	// ShortestLimit is the shortest time-out or expiration that the executor enforces.
	ShortestLimit time.Duration
	// KeepsReports turns on the tests of [types.TaskRequest.Reports]. An executor that ignores that field
	// still works, but its tasks' test reports are always missing.
	KeepsReports bool
	// IgnoresNoField turns on the tests that the executor either honors or refuses each of these fields of a
	// [types.TaskRequest]: WorkingDirectory, OutputPatterns, OutputExcludes, NeedsContainer, NoNetwork and Services.
	// An executor that ignores one runs something other than what the task asks for, so set this once it passes.
	IgnoresNoField bool
	// Image names an image that has sh, for those tests. Leave it empty if the executor runs no containers.
	Image string
}

// Run runs each part of the contract as a subtest, with a new subject. It skips the parts for optional
// interfaces that the executor does not have.
func Run(t *testing.T, newSubject func(t *testing.T) Subject) {
	for name, test := range map[string]func(*suite){
		"the exit code decides the status":           (*suite).exitCodes,
		"inputs arrive and outputs come back":        (*suite).files,
		"arguments and environment stay intact":      (*suite).quoting,
		"new reports come back, however a task ends": (*suite).reports,
		"a working directory is used or refused":     (*suite).workingDirectory,
		"output patterns are used or refused":        (*suite).outputPatterns,
		"a task never runs without its containers":   (*suite).containers,
		"the network is off or the task is refused":  (*suite).noNetwork,
		"an ID runs once":                            (*suite).idempotence,
		"machines and pending tasks are listed":      (*suite).listings,
		"tasks can be canceled":                      (*suite).cancel,
		"limits end a task":                          (*suite).limits,
		"a task that fits no machine ends":           (*suite).noResource,
		"an unknown ID spoils no other":              (*suite).unknownIDs,
		"tasks are found by our ID":                  (*suite).finder,
		"an end is hinted at":                        (*suite).notifier,
		"the log is what was printed":                (*suite).logReader,
	} {
		t.Run(name, func(t *testing.T) { test(&suite{T: t, Subject: newSubject(t)}) })
	}
}

const (
	forever = "exec sleep 600"
	// waitTimeout bounds the wait for something that should happen. Only a failing test reaches it.
	waitTimeout = 3 * time.Minute
)

type suite struct {
	*testing.T
	Subject
}

// must returns a function that unwraps a value, and ends the test on an error.
func must[T any](s *suite) func(T, error) T {
	return func(value T, err error) T {
		s.Helper()
		if err != nil {
			s.Fatal(err)
		}
		return value
	}
}

func equal[T any](s *suite, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// optional returns the executor as an optional interface, or skips the test.
func optional[T any](s *suite) T {
	s.Helper()
	has, ok := s.Executor.(T)
	if !ok {
		s.Skip("the executor does not have this optional interface")
	}
	return has
}

func (s *suite) request(script string) *types.TaskRequest {
	return &types.TaskRequest{
		ID: types.TaskID(rand.Text()), Name: "contract", Command: []string{"sh", "-c", script},
		Dimensions: types.Dimensions{types.Dimension("pool:" + s.Pool)}, Timeout: time.Hour, Expiration: time.Hour,
	}
}

func (s *suite) trigger(request *types.TaskRequest) types.ExecutorTaskID {
	s.Helper()
	result := must[types.TaskResult](s)(s.Executor.TriggerTask(s.Context(), request))
	if result.ExecutorID == "" || result.Status == types.TaskUnknown {
		s.Fatalf("the trigger's answer lacks an ID or a status: %+v", result)
	}
	return result.ExecutorID
}

// until waits for a condition. It polls, as the scheduler does, since hints are optional.
func (s *suite) until(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitTimeout); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *suite) statuses(ids ...types.ExecutorTaskID) []types.TaskStatus {
	s.Helper()
	return must[[]types.TaskStatus](s)(s.Executor.GetTaskCompletionStatuses(s.Context(), ids))
}

func (s *suite) await(id types.ExecutorTaskID) types.TaskResult {
	s.Helper()
	s.until("the task ends", func() bool { return s.statuses(id)[0].Done() })
	result := must[types.TaskResult](s)(s.Executor.GetTaskResult(s.Context(), id))
	equal(s, "the result's ID", result.ExecutorID, id)
	equal(s, "the status", result.Status, s.statuses(id)[0])
	return result
}

func (s *suite) expectEnd(id types.ExecutorTaskID, status types.TaskStatus, reason types.Reason) types.TaskResult {
	s.Helper()
	result := s.await(id)
	if result.Status != status || result.Reason != reason {
		s.Errorf("got %+v, want %s with reason %s", result, status, reason)
	}
	return result
}

// occupy starts a task that holds the machine until it is canceled.
func (s *suite) occupy() types.ExecutorTaskID {
	s.Helper()
	id := s.trigger(s.request(forever))
	s.until("the task runs", func() bool { return s.statuses(id)[0] == types.TaskRunning })
	return id
}

func (s *suite) stop(id types.ExecutorTaskID) {
	s.Helper()
	if err := s.Executor.CancelTask(s.Context(), id); err != nil {
		s.Fatal(err)
	}
}

func (s *suite) exitCodes() {
	result := s.expectEnd(s.trigger(s.request("exit 0")), types.TaskSuccess, types.ReasonExit)
	if result.Machine == "" || result.Started.IsZero() || result.Finished.Before(result.Started) {
		s.Errorf("the result lacks its machine or its times: %+v", result)
	}
	equal(s, "exit code", s.expectEnd(s.trigger(s.request("exit 3")), types.TaskFailure, types.ReasonExit).ExitCode, 3)
}

func (s *suite) files() {
	request := s.request("mkdir out && cat a dir/b >out/both && echo stray >stray")
	request.Inputs = s.PutFiles(map[string]string{"a": "one\n", "dir/b": "two\n"})
	request.Outputs = []string{"out", "never-made"}
	result := s.expectEnd(s.trigger(request), types.TaskSuccess, types.ReasonExit)
	equal(s, "outputs", s.GetFiles(result.Outputs), map[string]string{"out/both": "one\ntwo\n"})
}

func (s *suite) reports() {
	if !s.KeepsReports {
		s.Skip("the executor does not keep test reports")
	}
	const write = `mkdir -p "out/a b/c" && echo new | tee same.xml "out/a b/c/TEST-1.xml" out/TEST-2.xml out/other.xml out/same.xml >/dev/null; `
	want := map[string]string{}
	for _, name := range []string{"same.xml", "out/a b/c/TEST-1.xml", "out/TEST-2.xml"} {
		want[types.ReportsFolder+"/"+name] = "new\n"
	}
	for ending, status := range map[string]types.TaskStatus{"exit 0": types.TaskSuccess, "exit 3": types.TaskFailure, forever: types.TaskMishap} {
		request := s.request(write + ending)
		// One old report is written again with the same content, and the other is left as it is.
		request.Inputs = s.PutFiles(map[string]string{"same.xml": "new\n", "out/TEST-old.xml": "old\n"})
		request.Reports = []string{"s*.xml", "out/**/TEST-*.xml", "never/made.xml"}
		if ending == forever {
			request.Timeout = max(s.ShortestLimit, 2*time.Second) // The reports must have been written by then.
		}
		result := s.await(s.trigger(request))
		equal(s, "the status after "+ending, result.Status, status)
		equal(s, "whether it failed after "+ending, result.Failed(), status != types.TaskSuccess)
		equal(s, "the outputs after "+ending, s.GetFiles(result.Outputs), want)
	}
}

func (s *suite) quoting() {
	const odd = "$$ $(HOME) $HOME 'a' \"b\" \\ \n*"
	request := s.request(`printf '[%s]' "$ODD" "$@" >out; [ "${PATH%%:*}" -ef "$PWD/bin" ]`)
	request.ExtraArgs = []string{"sh", odd, "", "-n"}
	request.Environment, request.EnvPrefixes = map[string]string{"ODD": odd}, map[string][]string{"PATH": {"bin"}}
	request.Inputs, request.Outputs = s.PutFiles(map[string]string{"bin/tool": "x"}), []string{"out"}
	result := s.expectEnd(s.trigger(request), types.TaskSuccess, types.ReasonExit)
	equal(s, "what arrived", s.GetFiles(result.Outputs), map[string]string{"out": "[" + odd + "][" + odd + "][][-n]"})
}

func (s *suite) idempotence() {
	count := filepath.Join(s.TempDir(), "count")
	request := s.request(`echo ran >>"$COUNT"`)
	request.Environment = map[string]string{"COUNT": count}
	var racing sync.WaitGroup
	for range 4 {
		racing.Go(func() {
			if _, err := s.Executor.TriggerTask(s.Context(), request); err != nil {
				s.Error(err)
			}
		})
	}
	id := s.trigger(request)
	racing.Wait()
	first := s.await(id)
	equal(s, "a late trigger's answer", must[types.TaskResult](s)(s.Executor.TriggerTask(s.Context(), request)), first)
	// The machine runs one task at a time, so a repeat would have ended before this one.
	s.await(s.trigger(s.request("true")))
	equal(s, "runs", string(must[[]byte](s)(os.ReadFile(count))), "ran\n")
}

func (s *suite) listings() {
	free := func() []types.Machine {
		return must[[]types.Machine](s)(s.Executor.GetFreeMachines(s.Context(), s.Pool))
	}
	pending := func() []types.PendingTask {
		return must[[]types.PendingTask](s)(s.Executor.GetPendingTasks(s.Context(), s.Pool))
	}
	second := s.request("true")
	if idle := free(); len(idle) != 1 || len(idle[0].Dimensions.Lacks(second.Dimensions)) > 0 || idle[0].Holds(types.Resources{}) != 1 {
		s.Errorf("want one free machine of the pool, got %+v", idle)
	}
	first := s.occupy()
	id := s.trigger(second)
	equal(s, "free machines while one is busy", len(free()), 0)
	equal(s, "pending tasks", pending(), []types.PendingTask{{ID: second.ID, Dimensions: second.Dimensions}})
	if lister, ok := s.Executor.(types.MachineLister); ok {
		equal(s, "all machines", len(must[[]types.Machine](s)(lister.GetAllMachines(s.Context(), s.Pool))), 1)
	}
	s.stop(first)
	s.expectEnd(id, types.TaskSuccess, types.ReasonExit)
	s.until("the machine is free again", func() bool { return len(free()) == 1 })
	equal(s, "pending tasks at the end", len(pending()), 0)
}

func (s *suite) cancel() {
	running := s.occupy()
	waiting := s.trigger(s.request("true"))
	s.stop(waiting)
	s.expectEnd(waiting, types.TaskMishap, types.ReasonCanceled)
	s.stop(running)
	s.expectEnd(running, types.TaskMishap, types.ReasonCanceled)
	finished := s.trigger(s.request("true"))
	before := s.await(finished)
	s.stop(finished)
	equal(s, "a finished task after a cancel", s.await(finished), before)
}

func (s *suite) limits() {
	slow, silent, late := s.request("while :; do echo busy; sleep 0.01; done"), s.request(forever), s.request("true")
	slow.Timeout, silent.IOTimeout, late.Expiration = s.ShortestLimit, s.ShortestLimit, s.ShortestLimit
	s.expectEnd(s.trigger(slow), types.TaskMishap, types.ReasonTimeout)
	if result := s.await(s.trigger(silent)); result.Status != types.TaskMishap || !result.Failed() {
		s.Errorf("a silent task ended as %+v, want a time-out of either kind", result)
	}
	defer s.stop(s.occupy())
	s.expectEnd(s.trigger(late), types.TaskMishap, types.ReasonExpired)
}

func (s *suite) noResource() {
	request := s.request("true")
	request.Dimensions = append(request.Dimensions, "os:None")
	s.expectEnd(s.trigger(request), types.TaskMishap, types.ReasonNoResource)
}

func (s *suite) unknownIDs() {
	const unknown = "7fffffffffffff10"
	known := s.trigger(s.request("exit 1"))
	s.await(known)
	equal(s, "statuses", s.statuses(unknown, known, "../x"), []types.TaskStatus{types.TaskUnknown, types.TaskFailure, types.TaskUnknown})
	equal(s, "statuses of none", len(s.statuses()), 0)
	if _, err := s.Executor.GetTaskResult(s.Context(), unknown); !errors.Is(err, types.ErrUnknownTask) {
		s.Errorf("got %v, want ErrUnknownTask", err)
	}
}

func (s *suite) finder() {
	finder, request := optional[types.TaskFinder](s), s.request("true")
	if _, err := finder.FindTask(s.Context(), s.Pool, request.ID); !errors.Is(err, types.ErrUnknownTask) {
		s.Errorf("before the trigger: got %v, want ErrUnknownTask", err)
	}
	result := s.await(s.trigger(request))
	equal(s, "what was found", must[types.TaskResult](s)(finder.FindTask(s.Context(), s.Pool, request.ID)), result)
}

func (s *suite) notifier() {
	notifier := optional[types.Notifier](s)
	var mutex sync.Mutex
	var hinted []types.TaskID
	ctx, cancel := context.WithCancel(s.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		_ = notifier.Watch(ctx, func(id types.TaskID) bool { // Watch returns an error when ctx ends.
			mutex.Lock()
			defer mutex.Unlock()
			hinted = append(hinted, id)
			return true
		})
	})
	// Hints may be lost while the watch is starting, but not for ever.
	var triggered []types.TaskID
	s.until("a task is hinted at", func() bool {
		request := s.request("true")
		s.await(s.trigger(request))
		triggered = append(triggered, request.ID)
		mutex.Lock()
		defer mutex.Unlock()
		return slices.ContainsFunc(hinted, func(id types.TaskID) bool { return slices.Contains(triggered, id) })
	})
}

func (s *suite) logReader() {
	reader := optional[types.LogReader](s)
	id := s.trigger(s.request(`echo one; echo two >&2; printf '\377\000three'`))
	s.await(id)
	for offset, want := range map[int64]string{0: "one\ntwo\n\xff\x00three", 4: "two\n\xff\x00three", 15: ""} {
		log := must[io.ReadCloser](s)(reader.OpenLog(s.Context(), id, offset))
		equal(s, "log", string(must[[]byte](s)(io.ReadAll(log))), want)
		equal(s, "closing", log.Close(), nil)
	}
}
