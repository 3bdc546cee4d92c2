package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// queueTasks fails where there is a file "bad". Where there is one named "slow", it waits for the file $SHARED/go.
const queueTasks = `
tasks:
  package: {command: "true", dependencies: [test]}
  test:
    reports: [stdout]
    command: |
      [ ! -e slow ] || until [ -e $SHARED/go ]; do sleep 0.02; done
      echo 1..1
      if [ -e bad ]; then echo 'not ok 1 - checkout'; exit 1; fi
      echo 'ok 1 - checkout'`

// serveQueue pushes a first commit to a new bare repository, the project's "origin", and serves that with some keys.
func (p *project) serveQueue(keys string) *server {
	origin := gittest.New(p.t, "--bare")
	p.Git("remote", "add", "origin", origin.Dir)
	p.Commit("first", files{"tasks.yaml": queueTasks})
	p.Git("push", "-q", "origin", "main", "main:release")
	return p.serve("repos: [{url: " + origin.Dir + ", branches: [main], " + keys + "}]\nworker: {slots: 4}")
}

// pushChange makes a branch with one commit on top of the first, and pushes it.
func (p *project) pushChange(branch string, changed files) {
	p.Git("checkout", "-q", "-b", branch, "main")
	p.Commit("Change \x1b[2J"+branch, changed)
	p.Git("push", "-q", "origin", branch)
}

// queue returns the entries of "queue --json" as "ref state". It reads the documented fields, and not the program's types.
func (s *server) queue() (all []string) {
	var found struct {
		Entries []struct{ Ref, State, Reason string }
	}
	assert.Equal(s.t, "parsing", json.Unmarshal([]byte(s.runClient(0, "queue", "--json")), &found), nil)
	for _, e := range found.Entries {
		assert.Equal(s.t, e.Ref+" has a reason", e.Reason != "" || e.State == "landed", true)
		all = append(all, e.Ref+" "+e.State)
	}
	return all
}

func (s *server) awaitOutput(command, want string) {
	s.t.Helper()
	proctest.Eventually(s.t, command+" prints "+want, func() bool {
		cmd := s.client(strings.Fields(command)...)
		return cmd.Run() == nil && regexp.MustCompile(want).MatchString(cmd.stdout.String())
	})
}

func TestChangesAreLandedAndRejectedFromTheCommandLine(t *testing.T) {
	p := newProject(t)
	s := p.serveQueue("queue: true")
	s.expect(0, "queue --json", `^\{"entries":\[\],`)
	s.expect(2, "land", "main is the branch that changes land on")
	s.expect(2, "land nothing", `has no ref "nothing"`)
	s.expect(2, "land -- --upload-pack=x", "cannot be the name of a ref")
	s.expect(2, "why nothing", "no task or job of that name")

	p.Git("checkout", "-q", "-b", "good")
	p.Commit("Add a file", files{"good": ""})
	s.expect(2, "land", `has no branch "good"; push it first`)
	p.Git("push", "-q", "origin", "good")
	head := p.Commit("Add another", files{"better": ""})
	s.expect(2, "land", "good is at [0-9a-f]+ on the remote, and not at "+head.Short())
	p.Git("push", "-q", "origin", "good")
	s.expect(2, "land --into release", `"release" has no merge queue; these have one: main`)
	s.expect(0, "land --wait", "good at "+head.Short()+" has landed on main as ")
	p.Git("fetch", "-q")
	p.Git("merge-base", "--is-ancestor", "good", "origin/main")
	s.expect(0, "land good --wait --json", `"state":"landed"`)
	s.expect(2, "logs good", "good has landed on main as [0-9a-f]+, and has no attempt to show")

	p.pushChange("bad", files{"bad": ""})
	s.expect(1, "land refs/heads/bad --wait", "was rejected by the queue of main\n  it breaks checkout in test", "\nfailed: checkout\n", "scheduler logs [0-9a-f-]{36}")
	s.expect(0, "why bad", "refs/heads/bad at [0-9a-f]+ was rejected", "\nfailed: checkout\n")
	s.expect(0, "logs bad", "not ok 1 - checkout")
	p.Commit("A stranger's change", files{"fork": ""})
	p.Git("push", "-q", "origin", "HEAD:refs/pull/7/head")
	s.expect(1, "land 7 --wait --json", `"ref":"7","state":"rejected","reason":".*allow_try.*"full_ref":"refs/pull/7/head",.*"untrusted":true`)
	s.expect(0, "why #7", "7 at [0-9a-f]+ was rejected")
	s.expect(2, "queue remove 7", "has left the queue already")
	s.expect(2, "queue remove nothing", "is in no merge queue")
	assert.Equal(t, "the entries", s.queue(), []string{"7 rejected", "refs/heads/bad rejected", "good landed", "good landed"})

	// The failures were at commits that never landed.
	s.expect(0, "status --check")
	s.expect(0, "culprits --json", `"culprits":\[\]`)
	s.expect(0, "tests", "No test is known to fail")
	failure := strings.Fields(strings.Split(s.runClient(0, "tasks", "--status", "failed"), "\n")[1])[0]
	s.expect(0, "tasks "+failure, "stands for +changes in the merge queue of main; this commit has not landed")
	s.expect(0, "why "+failure, "It failed .* It was chosen for the merge queue")
	s.expect(0, "changes", `land +refs/pull/7/head`, `land +bad at`)
}

func TestAQueueIsPausedAndReorderedFromTheCommandLine(t *testing.T) {
	p := newProject(t)
	s := p.serveQueue("queue: {branches: [main, release]}")
	p.pushChange("first", files{"first": ""})
	p.pushChange("fix", files{"fix": ""})
	s.expect(0, "queue pause --reason freeze", "The queue of main is paused")
	s.expect(0, "queue pause --into release --json", `"into":"release","length":0,"pause":\{"paused_by":"local:`)
	s.expect(0, "land first", "is number 1 in the queue of main", "Paused by local:.* freeze")
	s.expect(0, "land fix --urgent", "is number 1 in the queue of main")
	s.expect(0, "land fix --into release", "is number 1 in the queue of release")
	s.expect(0, "land first", "is number 2 in the queue of main")
	s.awaitOutput("queue list --into main", `(?s)^main: 2 changes waiting\nPaused by .* freeze\n.*\n1 +fix +\S+ +waiting \(urgent\).*paused the queue: freeze\n2 +first .*freeze\n$`)
	s.expect(0, "why first", "test at [0-9a-f]+: succeeded")
	s.expect(2, "queue remove fix", "fix waits for main of .*, and for release of ")
	s.expect(2, "why fix", "fix waits for main of .*, and for release of ")
	s.expect(0, "__complete queue remove f", "^fix\nfirst\n")

	waiter := s.client("land", "fix", "--into", "release", "--wait")
	p.launch(waiter)
	proctest.Eventually(t, "it says what it waits for", func() bool { return strings.Contains(waiter.stderr.String(), "has paused the queue") })
	s.expect(0, "queue remove refs/heads/fix --into release --reason later", "fix at [0-9a-f]+ was removed from the queue of release\n  it was taken out by local:.*: later")
	assert.Equal(t, "the exit status after a removal", exitCodeOf(waiter.Wait()), 1)

	s.expect(0, "queue resume", "The queue of main is running")
	s.awaitOutput("queue", `main: 0 changes waiting\n.*\n.* landed .*\n.* landed `)
	s.expect(0, "changes", `resume_queue +main of`, `remove_from_queue +fix at`, `pause_queue +release of`)
}

func TestLandWaitsThroughACrashOfTheService(t *testing.T) {
	p := newProject(t)
	s := p.serveQueue("queue: true")
	p.pushChange("slow", files{"slow": ""})
	waiter := p.launch(s.client("land", "--wait", "--json"))
	s.awaitOutput("why slow", "(?s)is number 1.*test at [0-9a-f]+: running.*package at [0-9a-f]+: dependency")
	commit := regexp.MustCompile(`test at (\w+): running`).FindStringSubmatch(s.runClient(0, "why", "slow"))[1]
	s.expect(0, "why test --commit "+commit, "It is running on .* It was chosen for the merge queue")
	s.expect(0, "why package --commit "+commit, `It waits for its dependency "test"`)
	s.expect(0, "tasks --commit "+commit, "test +"+commit+" +RUNNING +queue")

	assert.Equal(t, "killing", s.Process.Kill(), nil)
	_ = s.Wait()
	proctest.Eventually(t, "the client misses the service", func() bool { return strings.Contains(waiter.stderr.String(), "Trying again") })
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	s = s.restart(p)
	assert.Equal(t, "the exit status", exitCodeOf(waiter.Wait()), 0)
	var landed struct{ Entry struct{ Ref, State string } }
	assert.Equal(t, "parsing", json.Unmarshal([]byte(waiter.stdout.String()), &landed), nil)
	assert.Equal(t, "what it printed", landed.Entry.Ref+" "+landed.Entry.State, "slow landed")
	assert.Equal(t, "the entries", s.queue(), []string{"slow landed"})
}

func TestTheCommandsSayThatThereIsNoQueue(t *testing.T) {
	p := newProject(t)
	s := p.serveQueue("queue: false")
	s.expect(0, "queue", "No branch has a merge queue")
	s.expect(2, "land release", `add the key "queue"`)
	s.expect(2, "queue pause", `add the key "queue"`)
	s.expect(2, "queue nothing", "unknown command")
}

func TestTheExampleLandsOneChangeAndRejectsTheOther(t *testing.T) {
	t.Parallel()
	example := exec.Command("../../examples/merge-queue.sh")
	example.Env = append(os.Environ(), "SCHEDULER="+assert.Must(exec.LookPath("scheduler")))
	out, err := example.CombinedOutput()
	if shown := codeBlocks("docs/merge-queue.md", "text")[0]; err != nil || !asPattern(shown).Match(out) {
		t.Fatalf("got %v and\n%s\nand not what the guide shows:\n%s", err, out, shown)
	}
}
