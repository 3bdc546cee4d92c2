package compat

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	_ "github.com/scheduler/scheduler/internal/app/service" // so that a change to the program invalidates the cached results of these tests
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestMain(m *testing.M) {
	defer proctest.InstallProgram()()
	m.Run()
}

// site is a folder in which the program runs. Its environment makes git redirect the configured repository's URL to a
// copy of a fixture's bundle.
type site struct {
	*testing.T
	dir, url string
	env      []string
}

const configuration = `
repos: [{url: "https://example.com/shop.git"}]
pools: {default: {}, idle: {}}
worker: {slots: 0}
retention: {records: forever, logs: forever, blobs: forever}`

func newSite(t *testing.T, bundle string) *site {
	s := &site{T: t, dir: t.TempDir()}
	origin := gittest.New(t)
	origin.Git("pull", "--quiet", bundle, "main")
	s.env = []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + origin.Dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://example.com/shop.git"}
	gittest.WriteFiles(t, s.dir, gittest.Files{"config.yaml": configuration})
	return s
}

// command prepares a command line. $PLACE in it is replaced by the flags that locate the configuration and the data
// folder.
func (s *site) command(line string) *exec.Cmd {
	cmd := exec.Command("scheduler", strings.Fields(strings.ReplaceAll(line, "$PLACE", "--config config.yaml --data data"))...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), s.env, []string{"SCHEDULER_SERVER=" + s.url})
	return cmd
}

// output runs a command and returns its standard output. An exit status of 1 is accepted, since it only reports a
// failing job. The path of the site, which differs in each run, is replaced by $DIR.
func (s *site) output(line string) []byte {
	s.Helper()
	out, err := s.command(line).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != 1 {
		s.Fatalf("%s: %v\n%s", line, err, exit.Stderr)
	}
	return bytes.ReplaceAll(out, []byte(s.dir), []byte("$DIR"))
}

// start starts a command in the background. It returns a function that stops it, and one that returns its log so far.
func (s *site) start(line string) (stop func(), log func() string) {
	cmd, file := s.command(line), assert.Must(os.CreateTemp(s.dir, "log"))
	defer file.Close()
	cmd.Stderr = file
	assert.Equal(s, "starting", cmd.Start(), nil)
	log = func() string { return string(assert.Must(os.ReadFile(file.Name()))) }
	stop = sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || s.Failed() {
			s.Errorf("%s: %v\n%s", line, err, log())
		}
	})
	s.Cleanup(stop)
	return stop, log
}

func (s *site) serve() (stop func()) {
	stop, log := s.start("serve $PLACE --listen 127.0.0.1:0")
	proctest.Eventually(s, "it is ready", func() bool {
		s.url = regexp.MustCompile(`http://127[\d.:]+`).FindString(log())
		response, err := http.Get(s.url + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return stop
}
