package spec

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/types"
)

func attemptAt(repo types.Repo, patch types.Patch) *types.Task {
	return &types.Task{ID: "id", Attempt: 1, TaskKey: types.TaskKey{Name: "test", RepoState: types.RepoState{Repo: repo, Commit: "abc", Patch: patch}}}
}

func TestVariables(t *testing.T) {
	const text = "<(REPO) <(REVISION) <(TASK_NAME) <(TASK_ID) <(BUILDBUCKET_BUILD_ID)|<(CODEREVIEW_SERVER)|<(ISSUE)|<(PATCHSET)|" +
		"<(ISSUE_INT)|<(PATCHSET_INT)|<(ISSUE_SHORT)|<(PATCH_REF)|<(PATCH_REPO)|<(PATCH_STORAGE)|<(OTHER) <(<(REVISION)) ${X} <("
	const start, end = "<(TASK_ID) abc test id 0|", "|<(OTHER) <(abc) ${X} <("
	for patch, want := range map[types.Patch]string{
		{}: "|||0|0||||",
		{Server: "s", Repo: "p", Issue: "12345", Patchset: "3"}: "s|12345|3|12345|3|45|refs/changes/45/12345/3|p|gerrit",
		{Issue: "7", Patchset: "1"}:                             "|7|1|7|1|7|refs/changes/7/7/1||gerrit",
	} {
		task := &Task{Command: []string{text}, ExtraArgs: []string{text}, Tags: map[string]string{"t": text}, Environment: map[string]string{"E": text}}
		r := task.Request(attemptAt("<(TASK_ID)", patch), Limits{})
		want = start + want + end
		if diff := cmp.Diff([]string{want, want, want, text}, []string{r.Command[0], r.ExtraArgs[0], r.Tags["t"], r.Environment["E"]}); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestValuesAndExtraArgsStayTextInAScript(t *testing.T) {
	task := &Task{Script: "# it's a comment\nprintf '[%s]' x<(REPO) 'x<(REPO)' \"x<(REPO)\" \"$(printf %s x<(REPO)x)\" \\' \n"}
	const letters = "a '\"\\$`;()\n*#<"
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		value := ""
		for range random.IntN(9) {
			value += string(letters[random.IntN(len(letters))])
		}
		task.ExtraArgs = []string{value}
		r := task.Request(attemptAt(types.Repo(value), types.Patch{}), Limits{})
		argv := slices.Concat(r.Command, r.ExtraArgs)
		out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		if want := strings.Repeat("[x"+value+"]", 3) + "[x" + value + "x]['][" + value + "]"; err != nil || string(out) != want {
			t.Fatalf("got %q, %v; want %q", out, err, want)
		}
	}
}

func TestAnIdempotentTaskIsNotToldWhereItRuns(t *testing.T) {
	attempt := attemptAt("repo", types.Patch{})
	attempt.Resources.MemoryBytes = 1024
	want := map[string]string{"CI": "true", "SCHEDULER_TASK": "test", "SCHEDULER_MEMORY_BYTES": "1024"}
	if diff := cmp.Diff(want, (&Task{Name: "test", Idempotent: true}).Request(attempt, Limits{}).Environment); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	want["SCHEDULER_REPO"], want["SCHEDULER_REVISION"], want["SCHEDULER_TASK_ID"], want["SCHEDULER_ATTEMPT"] = "repo", "abc", "id", "1"
	if diff := cmp.Diff(want, (&Task{Name: "test"}).Request(attempt, Limits{}).Environment); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestReuseKey(t *testing.T) {
	keyAfter := func(change func(*Task, *types.Task)) types.Fingerprint {
		task, attempt := &Task{Name: "t", Command: []string{"a"}, Idempotent: true}, attemptAt("repo", types.Patch{})
		change(task, attempt)
		return ReuseKey(task.Request(attempt, Limits{}))
	}
	base := keyAfter(func(*Task, *types.Task) {})
	if keyAfter(func(_ *Task, a *types.Task) { a.ID, a.Commit, a.Attempt, a.Resources.MemoryBytes = "2", "2", 2, 2 }) != base {
		t.Error("the key depends on the attempt")
	}
	if keyAfter(func(_ *Task, a *types.Task) { a.ForcedJob = "job" }) != "" {
		t.Error("a forced task has a key")
	}
	seen := map[types.Fingerprint]bool{base: true, "": true}
	for i, change := range []func(*Task, *types.Task){
		func(t *Task, _ *types.Task) { t.Command = []string{"b"} },
		func(t *Task, _ *types.Task) { t.ExtraArgs = []string{"b"} },
		func(t *Task, _ *types.Task) { t.Outputs = []string{"b"} },
		func(t *Task, _ *types.Task) { t.Environment = map[string]string{"b": "b"} },
		func(t *Task, _ *types.Task) { t.EnvPrefixes = map[string][]string{"b": {"b"}} },
		func(t *Task, _ *types.Task) { t.CIPDPackages = []types.CIPDPackage{{Name: "b"}} },
		func(t *Task, _ *types.Task) { t.Dimensions = types.Dimensions{"b:b"} },
		func(t *Task, _ *types.Task) { t.GitCheckout = true },
		func(t *Task, a *types.Task) { t.GitCheckout, a.Commit = true, "b" },
	} {
		if key := keyAfter(change); seen[key] {
			t.Errorf("change %d does not change the key", i)
		} else {
			seen[key] = true
		}
	}
}

// A definition is stored, so a change to it discards every result of an external file.
func TestDefinitionsAreStableAndIncludeDependencies(t *testing.T) {
	definitions := func(build string) []types.Fingerprint {
		file, err := Link([]*Task{{Name: "build", Script: build}, {Name: "lint", Script: "x"}, {Name: "test", Dependencies: []types.TaskName{"build"}}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		file.MarkExternal()
		return []types.Fingerprint{file.Tasks[0].Definition, file.Tasks[1].Definition, file.Tasks[2].Definition}
	}
	a, b := definitions("a"), definitions("b")
	if a[0] == b[0] || a[1] != b[1] || a[2] == b[2] {
		t.Errorf("got %v and %v", a, b)
	}
	// The SHA-256 of {"task":{"name":"lint","script":"x","max_attempts":2}}
	if a[1] != "af5414f681e73cc213ca5af489ae5253487453a161ccf368e7cf98b6937cb574" {
		t.Errorf("got %s", a[1])
	}
}

func TestTheFallbackIOTimeoutHoldsOnlyIfThePoolHasNone(t *testing.T) {
	task := &Task{FallbackIOTimeout: 20 * time.Minute}
	for ofPool, want := range map[time.Duration]time.Duration{0: 20 * time.Minute, time.Hour: time.Hour} {
		if got := task.Request(&types.Task{}, Limits{IOTimeout: ofPool}).IOTimeout; got != want {
			t.Errorf("with the pool's %v: got %v", ofPool, got)
		}
	}
}

func TestAValueThatCannotStayTextFailsTheTask(t *testing.T) {
	task := &Task{Script: "echo started; echo $((<(REPO)))", ExtraArgs: []string{"a", "b"}}
	r := task.Request(attemptAt("a b", types.Patch{}), Limits{})
	argv := slices.Concat(r.Command, r.ExtraArgs)
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err == nil || !strings.HasPrefix(string(out), "scheduler: the value of <(REPO) cannot be put into the command safely") {
		t.Errorf("got %q, %v", out, err)
	}
}
