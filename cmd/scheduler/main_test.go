package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// TestMain puts this test program in PATH as "scheduler", so that every test runs it as a real process.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"scheduler": main, fastWorkerProgram: fastWorkerMain})
}

// TestScripts runs the testscript files in testdata.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars,
				"HOME="+env.WorkDir, "GIT_CEILING_DIRECTORIES="+filepath.Dir(env.WorkDir), "GIT_CONFIG_NOSYSTEM=1",
				"GIT_AUTHOR_NAME=Test Author", "GIT_AUTHOR_EMAIL=author@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N ARGS... runs the program, and checks its exit status.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := fmt.Sprint(exitCodeOf(ts.Exec("scheduler", args[1:]...))); got != args[0] {
					ts.Fatalf("exit status %s, want %s", got, args[0])
				}
			},
		},
	})
}

// exitCodeOf returns the exit status of a process, given the error of its Run or Wait.
func exitCodeOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		panic(err)
	}
	return 0
}

type files = gittest.Files

// project is a git repository with a data folder. Its tasks and the test exchange files through the folder $SHARED.
type project struct {
	*gittest.Repo
	t            testing.TB
	data, shared string
}

// newProject also marks the test as parallel.
func newProject(t *testing.T) *project {
	t.Parallel()
	return &project{Repo: gittest.New(t), t: t, data: filepath.Join(t.TempDir(), "data"), shared: t.TempDir()}
}

// output collects what a process prints. It can be read while the process runs.
type output struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.String()
}

// child is a process that a test has started.
type child struct {
	*exec.Cmd
	stdout, stderr output
}

// command prepares "scheduler run" or "scheduler serve" for the project, without starting it.
func (p *project) command(name string, args ...string) *child {
	proc := &child{Cmd: exec.Command("scheduler", append([]string{name, "--data", p.data, "--pass-env", "SHARED"}, args...)...)}
	proc.Dir, proc.Env = p.Dir, append(os.Environ(), "SHARED="+p.shared)
	return proc
}

func (p *project) start(name string, args ...string) *child {
	p.t.Helper()
	return p.launch(p.command(name, args...))
}

// launch starts a process, and kills it at the end of the test. If the test has failed, its standard error is logged.
func (p *project) launch(proc *child) *child {
	p.t.Helper()
	proc.Stdout, proc.Stderr = &proc.stdout, &proc.stderr
	if err := proc.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() {
		if proc.ProcessState == nil {
			_, _ = proc.Process.Kill(), proc.Wait()
		}
		if p.t.Failed() {
			p.t.Logf("%q printed:\n%s", proc.Args, proc.stderr.String())
		}
	})
	return proc
}

// results holds the documented fields of "run --json". It does not use the program's own types, so that a renamed field
// fails the tests.
type results struct {
	Tasks []struct {
		ID              string           `json:"id"`
		Name            string           `json:"name"`
		Commit          types.CommitID   `json:"commit"`
		Attempt         int              `json:"attempt"`
		Status          string           `json:"status"`
		Reason          string           `json:"reason"`
		Purpose         string           `json:"purpose"`
		Detail          string           `json:"detail"`
		ExitCode        int              `json:"exit_code"`
		Blamelist       []types.CommitID `json:"blamelist"`
		Machine         string           `json:"machine"`
		MemoryBytes     int64            `json:"memory_bytes"`
		PeakMemoryBytes int64            `json:"peak_memory_bytes"`
		ReusedFrom      string           `json:"reused_from"`
		Log             string           `json:"log"`
		OnlyTests       []struct{}       `json:"only_tests"`
		Tests           struct {
			Passed   int      `json:"passed"`
			Failed   int      `json:"failed"`
			Warnings []string `json:"warnings"`
		} `json:"tests"`
	} `json:"tasks"`
	Culprits []culprit `json:"culprits"`
	Flakes   []flake   `json:"flakes"`
	Outages  []struct {
		Task  string    `json:"task"`
		Since time.Time `json:"since"`
	} `json:"outages"`
}

type culprit struct {
	Task    string           `json:"task"`
	Kind    string           `json:"kind"`
	Commits []types.CommitID `json:"commits"`
	Tests   []string         `json:"tests"`
}

type flake struct {
	Task   string         `json:"task"`
	Commit types.CommitID `json:"commit"`
}

// finish waits for a "run --json" to exit with a status, and parses its output.
func (p *project) finish(proc *child, wantStatus int) (r results) {
	p.t.Helper()
	if status := exitCodeOf(proc.Wait()); status != wantStatus {
		p.t.Fatalf("exit status %d, want %d\n%s", status, wantStatus, proc.stdout.String())
	}
	if err := json.Unmarshal([]byte(proc.stdout.String()), &r); err != nil {
		p.t.Fatal(err)
	}
	return r
}

func (p *project) run(wantStatus int, args ...string) results {
	p.t.Helper()
	return p.finish(p.start("run", append([]string{"--json"}, args...)...), wantStatus)
}

// outcomes lists the tasks as "name STATUS reason", sorted.
func (r results) outcomes() (all []string) {
	for _, t := range r.Tasks {
		all = append(all, t.Name+" "+t.Status+" "+t.Reason)
	}
	slices.Sort(all)
	return all
}

// lines returns the lines of a file in $SHARED. Tasks append one word to such a file for each event.
func (p *project) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(p.shared, name)) // a file that does not exist yet has no lines
	return strings.Fields(string(data))
}
