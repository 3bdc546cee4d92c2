package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/types"
)

// runClient runs a client command against the service. It returns the standard output, followed by the standard error.
func (s *server) runClient(wantStatus int, args ...string) string {
	s.t.Helper()
	cmd := s.client(args...)
	if status := exitCodeOf(cmd.Run()); status != wantStatus {
		s.t.Fatalf("%q: exit status %d, want %d\n%s%s", args, status, wantStatus, cmd.stdout.String(), cmd.stderr.String())
	}
	return cmd.stdout.String() + cmd.stderr.String()
}

// client prepares a client command, without starting it.
func (s *server) client(args ...string) *child {
	cmd := &child{Cmd: exec.Command("scheduler", args...)}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.Dir, append(os.Environ(), "SCHEDULER_SERVER="+s.url), &cmd.stdout, &cmd.stderr
	return cmd
}

// expect runs a client command, and checks that its output matches each regular expression.
func (s *server) expect(wantStatus int, command string, wants ...string) {
	s.t.Helper()
	got := s.runClient(wantStatus, strings.Fields(command)...)
	for _, want := range wants {
		if !regexp.MustCompile(want).MatchString(got) {
			s.t.Errorf("%s: want %q in\n%s", command, want, got)
		}
	}
}

func TestTheClientCommands(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `
tasks:
  build: {command: "echo app >app", outputs: [app]}
  test: {command: 'echo tested; [ ! -e broken ]', dependencies: [build]}
  soak: {command: "echo soaking; sleep 600"}
  gpu: {command: "true", dimensions: ["gpu:big"]}
jobs: {test: {tasks: [test]}, gpu: {tasks: [gpu], trigger: main}, soak: {tasks: [soak], trigger: weekly}}`})
	broken := p.Commit("break \x1b[2Jit", files{"broken": ""})
	s := p.serve("repos: [{url: " + p.Dir + ", branches: [main]}]\nworker: {slots: 2}")
	s.await(func(l logLine) bool { return l.Msg == "culprit found" })

	s.expect(0, "status", `FAIL  main  `+broken.Short()+`  break it\n`, `test: broken by `+broken.Short(), `gpu cannot run: .* lacks gpu:big`)
	s.expect(1, "status --check")
	s.expect(0, "culprits", `test +commit +`+broken.Short()+` +no +99\.\d% +Test Author +break it\n`)
	s.expect(0, "flakes", "There are no flakes")
	s.expect(0, "logs test --commit "+broken.Short()[:6], `^tested\n$`)
	s.expect(0, "logs test --json", `^\{"offset":0,"data":"dGVzdGVkCg=="\}\n$`)
	s.expect(2, "logs gpu", "has not run", "lacks gpu:big")
	s.expect(0, "outputs build", `4 B +app`)
	s.expect(0, "outputs build app", `^app\n$`)
	s.expect(0, "why gpu", "no machine", "lacks gpu:big")
	s.expect(0, "tasks --status failed --limit 1", `^ID .*\n\S+ +test +`+broken.Short()+` +FAILURE \(1\) .*\n$`)
	s.expect(0, "jobs --commit main", `gpu +regular .* IN_PROGRESS`, `test +regular .* FAILURE`)
	s.expect(0, "machines", `default +(idle|busy) +\d .*os:`)
	s.expect(0, "pools", `default: 1 machine`, `gpu:big \(no machine has`)
	s.expect(2, "status --server 127.0.0.1:1", "no scheduler answers at http://127.0.0.1:1")

	// The clients print the same JSON fields as "run --json".
	var r results
	for _, command := range []string{"tasks --name test --commit main", "culprits", "flakes"} {
		assert.Equal(t, command, json.Unmarshal([]byte(s.runClient(0, append(strings.Fields(command), "--json")...)), &r), nil)
	}
	assert.Equal(t, "JSON", []any{slices.Compact(r.outcomes()), r.Culprits, r.Tasks[0].Blamelist, string(assert.Must(os.ReadFile(r.Tasks[0].Log)))}, []any{
		[]string{"test FAILURE exit"}, []culprit{{Task: "test", Kind: "commit", Commits: []types.CommitID{broken}}}, []types.CommitID{broken}, "tested\n",
	})
	s.expect(0, "tasks "+r.Tasks[0].ID, fmt.Sprint("test, attempt ", len(r.Tasks)-1), s.url+"/tasks/"+r.Tasks[0].ID)

	s.expect(1, "trigger test --wait", `forced .* FAILURE`, "scheduler logs")
	s.expect(0, "trigger test --wait --commit main~1 --json", `"status":"SUCCESS"`)
	p.Git("checkout", "-qb", "fix")
	p.Git("rm", "-q", "broken")
	p.Commit("mend it", nil)
	s.expect(0, "try --wait", `test +try .* SUCCESS .* refs/heads/fix`)
	s.expect(0, "try fix soak gpu")
	s.expect(0, "cancel --ref fix", `gpu +try .* CANCELED`, `soak +try .* CANCELED`)

	s.expect(0, "pause default --reason moving", "is paused")
	s.expect(0, "cancel gpu")
	s.expect(0, "status", "Paused pools: default", "gpu: canceled")
	waiting := s.client("trigger", "soak", "--wait")
	assert.Equal(t, "starting", waiting.Start(), nil)
	proctest.Eventually(t, "the wait is explained", func() bool { return strings.Contains(waiting.stderr.String(), "The reason: moving") })
	s.expect(0, "why soak", "paused", `100 +base`, `= 50`)
	following := s.client("logs", "-f", "soak")
	assert.Equal(t, "starting", following.Start(), nil)
	s.expect(0, "resume default")
	proctest.Eventually(t, "the log comes", func() bool { return following.stdout.String() == "soaking\n" })
	s.expect(0, "cancel soak --reason enough", "CANCELED", "enough")
	assert.Equal(t, "exit statuses", []int{exitCodeOf(waiting.Wait()), exitCodeOf(following.Wait())}, []int{1, 0})
	s.expect(2, "cancel soak", "no unfinished job soak")

	s.expect(0, "skip add r --task ^nothing --for 2h --commit main~1..main", `r +\^nothing +`+broken.Short()+` .* 2 hours from now`, "matches no task")
	s.expect(2, "skip add s --task ( ", "missing closing")
	for command, want := range map[string]string{"trigger s": "soak", "why b": "build", "pause d": "default", "skip delete r": "r", "logs test --commit m": "main"} {
		s.expect(0, "__complete "+command, "^"+want+"\n:4\n")
	}
	s.expect(0, "skip delete r")
	s.expect(0, "skip --json", `^\{"skip_rules":\[\]\}\n$`)
	s.expect(0, "changes", `local:\S+ +delete_skip_rule +r\n`)
	s.expect(0, "fetch")
	s.stop()
}

func TestALogIsFollowedIntoTheAttemptAfterARestart(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `tasks: {test: {command: 'echo attempt $SCHEDULER_ATTEMPT; [ $SCHEDULER_ATTEMPT = 1 ] || sleep 600'}}`})
	s := p.serve("repos: [{url: " + p.Dir + "}]")
	s.await(func(l logLine) bool { return l.Msg == "task started" })
	following := s.client("logs", "-f", "test")
	assert.Equal(t, "starting", following.Start(), nil)
	proctest.Eventually(t, "the log comes", func() bool { return following.stdout.String() != "" })
	s.stop()
	s = s.restart(p)
	assert.Equal(t, "the end", []any{following.Wait(), strings.HasSuffix(following.stdout.String(), "attempt 1\n")}, []any{nil, true})
	s.stop()
}

// writeCertificate writes a new self-signed certificate to the files "cert" and "key" for the service, and to the file
// name for clients.
func writeCertificate(t *testing.T, dir, name string) {
	key := assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: assert.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}))
	gittest.WriteFiles(t, dir, files{name: certificate, "cert": certificate, "key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: assert.Must(x509.MarshalPKCS8PrivateKey(key))}))})
}

func TestTokensTLSAndReloads(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": passesUnlessBroken})
	in := func(name string) string { return filepath.Join(p.shared, name) }
	newToken := func(role string) {
		out := assert.Must(exec.Command("scheduler", "token", "create", "--role", role, "--name", role, "--data", p.data).Output())
		gittest.WriteFiles(t, p.shared, files{role: "\uFEFF" + strings.TrimSpace(string(out)) + "\r\n"})
	}
	newToken("viewer")
	writeCertificate(t, p.shared, "old")
	config := "repos: [{url: " + p.Dir + "}]\ntls: {cert_file: cert, key_file: key}\naccess: {required: true}\n"
	s := p.serve(config)
	reload := func(config, message string) logLine {
		gittest.WriteFiles(t, p.shared, files{"config.yaml": config})
		assert.Equal(t, "signalling", s.Process.Signal(syscall.SIGHUP), nil)
		return s.await(func(l logLine) bool { return l.Msg == message })
	}
	s.expect(2, "status", "cannot trust", "--ca-file")
	trusting := " --ca-file " + in("old")
	s.expect(2, "status --server "+strings.TrimPrefix(s.url, "https://"), "write https://")
	s.expect(2, "status --server "+strings.TrimPrefix(s.url, "https://")+trusting, "needs the role viewer")
	s.expect(2, "status"+trusting, "needs the role viewer", "SCHEDULER_TOKEN")
	s.expect(2, "pause default --token-file "+in("viewer")+trusting, "token:viewer has the role viewer")
	newToken("editor")
	s.expect(0, "pause default --token-file "+in("editor")+trusting)
	s.expect(0, "token list --data "+p.data, `editor +editor`, `viewer +viewer`)
	for command, want := range map[string]string{"--role admin": "--role must be", "--role viewer --name viewer": "already a token", "--role viewer --pool a": "only for the role worker"} {
		s.expect(2, "token create --data "+p.data+" "+command, want)
	}
	s.expect(0, "token create --role viewer --data "+p.data, `^sch_\w+\n`, `SCHEDULER_TOKEN=sch_\w+ scheduler status`)

	writeCertificate(t, p.shared, "new")
	if refusal := reload(config+"pools: [", "the new configuration is refused; the old one stays"); !strings.Contains(refusal.Error, "config.yaml:4: ") {
		t.Errorf("got %q", refusal.Error)
	}
	s.expect(0, "status --token-file "+in("viewer")+trusting)
	reload(config+"pools: {default: {}, more: {}}", "the configuration was reloaded")
	trusting = " --ca-file " + in("new") + " --token-file " + in("editor")
	s.expect(0, "pools"+trusting, "Paused by token:editor", "more: ")
	s.expect(0, "token revoke viewer --data "+p.data)
	s.expect(0, "changes"+trusting, `revoke_token +viewer`, `create_token +editor`)
	s.stop()
}

// peakMemory returns a running process's peak resident size, in bytes.
func peakMemory(pid int) int {
	status := assert.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return assert.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))) << 10
}

func TestAGigabyteOfLogIsFollowedInBoundedMemory(t *testing.T) {
	proctest.NeedLinux(t)
	slow.Test(t)
	const size, bound = 1 << 30, 150 << 20
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": fmt.Sprintf(`tasks: {loud: {command: 'yes a line of a log | head -c %d; until [ -e $SHARED/go ]; do sleep 0.1; done'}}`, size)})
	s := p.serve("repos: [{url: " + p.Dir + "}]")
	s.await(func(l logLine) bool { return l.Msg == "task started" })
	follower := s.client("logs", "-f", "loud")
	follower.Stdout = nil
	log := assert.Must(follower.StdoutPipe())
	assert.Equal(t, "starting", follower.Start(), nil)
	assert.Equal(t, "bytes while it runs", assert.Must(io.CopyN(io.Discard, log, size)), size)
	peaks := []int{peakMemory(s.Process.Pid), peakMemory(follower.Process.Pid)}
	t.Logf("peak memory: the service %d MiB, the client %d MiB", peaks[0]>>20, peaks[1]>>20)
	assert.Equal(t, "both are within the bound", slices.Max(peaks) < bound, true)
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	assert.Equal(t, "the end", []any{string(assert.Must(io.ReadAll(log))), follower.Wait()}, []any{"", nil})
	s.stop()
}

func TestCommandsTakeAMatrixAndItsParts(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `tasks:
  test: {matrix: {os: [a, x-b], shard: [1, 2]}, command: 'echo ran <(matrix.os) <(matrix.shard); test <(matrix.os) = a'}
  pack: {command: "true", secrets: [NONE]}`})
	s := p.serve("repos: [{url: " + p.Dir + "}]")
	proctest.Eventually(t, "all has run", func() bool { return strings.Count(s.runClient(0, "jobs", "--json"), `"finished"`) == 5 })
	s.expect(0, "status", `test\[os=x-b,shard=1\]`, `  pack could not finish`)
	s.expect(0, "logs pack", `without a result \(setup_failed\)`)
	s.expect(0, "logs test[shard=2,os=a]", "ran a 2")
	s.expect(2, "why test[os=a]", `stands for 2 tasks; name one, such as test\[os=a,shard=1\] test\[os=a,shard=2\]`)
	assert.Equal(t, "jobs for a part", strings.Count(s.runClient(0, "trigger", "test[shard=1]", "test[os=a]", "--json"), `"forced"`), 3)
	assert.Equal(t, "jobs for all", strings.Count(s.runClient(0, "trigger", "test", "--json"), `"forced"`), 4)
	s.expect(0, "skip add part --task test[os=x-b] --json", `"matched_tasks":2`)
	s.expect(0, "skip add one --task test[os=a,shard=1] --json", `"matched_tasks":1`)
	s.stop()
}
