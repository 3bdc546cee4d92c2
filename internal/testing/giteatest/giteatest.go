// Package giteatest runs a real Gitea for tests, on loopback. It is a git host, and a provider of OpenID Connect.
package giteatest

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

const (
	// Admin administers the server, and owns its repositories.
	Admin = "team"
	// Password is that of every user.
	Password = "a-password-for-tests"
)

// Pages have two items, so that every list that matters has several. The queues of background work are in memory, where
// they start their work soonest.
const settings = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = http://127.0.0.1:%[3]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
; With its stream of events, a page of Gitea may leave by itself some time after a sign-out.
[ui.notification]
EVENT_SOURCE_UPDATE_TIME = -1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Server is a running Gitea.
type Server struct {
	// URL has no slash at its end.
	URL string

	dir     string
	account *user.User
	// tokens holds the token with all scopes of each user.
	tokens map[string]string
	// names counts the names that were made up for repositories and tokens.
	names atomic.Int64
}

// Start starts a server that stops at the end of the test. It skips the test if gitea is not in PATH.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("gitea")
	if err != nil {
		t.Skip("no Gitea here; .ci/run tools installs it")
	}
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	port := listener.Addr().(*net.TCPAddr).Port
	s := &Server{URL: "http://" + listener.Addr().String(), tokens: map[string]string{}}
	s.install(t, program, port)
	s.run(t, "migrate")
	s.run(t, "admin", "user", "create", "--admin", "--must-change-password=false", "--username", Admin, "--password", Password, "--email", Admin+"@example.com")
	assert.Equal(t, "freeing the port", listener.Close(), nil)
	s.serve(t)
	s.tokens[Admin] = s.NewToken(t, Admin, sdk.AccessTokenScopeAll)
	return s
}

// install makes the server's folder. Gitea refuses to run as root, so root runs it as nobody, who needs a copy of the
// program outside root's home.
func (s *Server) install(t testing.TB, program string, port int) {
	s.account = assert.Must(user.Current())
	if os.Getuid() == 0 {
		s.account = assert.Must(user.Lookup("nobody"))
	}
	s.dir = assert.Must(os.MkdirTemp("", "gitea"))
	t.Cleanup(func() { assert.Equal(t, "removing Gitea's folder", os.RemoveAll(s.dir), nil) })
	config, copied := filepath.Join(s.dir, "app.ini"), filepath.Join(s.dir, "gitea")
	assert.Equal(t, "writing app.ini", os.WriteFile(config, fmt.Appendf(nil, settings, s.account.Username, s.dir, port), 0o600), nil)
	if os.Link(assert.Must(filepath.EvalSymlinks(program)), copied) != nil {
		assert.Equal(t, "copying gitea", os.WriteFile(copied, assert.Must(os.ReadFile(program)), 0o755), nil)
	}
	for _, path := range []string{s.dir, config} {
		assert.Equal(t, "handing over "+path, os.Chown(path, assert.Must(strconv.Atoi(s.account.Uid)), -1), nil)
	}
}

func (s *Server) command(name string, arguments ...string) *exec.Cmd {
	command := exec.Command(name, arguments...)
	command.Dir = s.dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "USER=" + s.account.Username}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{
			Uid: uint32(assert.Must(strconv.Atoi(s.account.Uid))), Gid: uint32(assert.Must(strconv.Atoi(s.account.Gid))),
		}
	}
	return command
}

func (s *Server) run(t testing.TB, arguments ...string) {
	t.Helper()
	printed, err := s.command(filepath.Join(s.dir, "gitea"), append([]string{"--config", filepath.Join(s.dir, "app.ini")}, arguments...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("gitea %s: %v\n%s", arguments[0], err, printed)
	}
}

func (s *Server) serve(t testing.TB) {
	t.Helper()
	// The shell kills its own process group when its standard input is closed, which happens even if the test is killed.
	command := s.command("sh", "-c", `"$PWD/gitea" --config "$PWD/app.ini" web & read -r _; kill -9 0`)
	log := assert.Must(os.Create(filepath.Join(s.dir, "printed")))
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	input := assert.Must(command.StdinPipe())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _ = input.Close(), command.Wait() // it was killed, so its exit status says nothing
		if t.Failed() {
			t.Logf("Gitea printed:\n%.4000s", assert.Must(os.ReadFile(log.Name())))
		}
	})
	proctest.Eventually(t, "Gitea answers", func() bool {
		response, err := http.Get(s.URL + "/api/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// AddUsers creates users, each with the address NAME@example.com. It must not be called while the server is in use.
func (s *Server) AddUsers(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		must(s.As(Admin).AdminCreateUser(sdk.CreateUserOption{Username: name, Email: name + "@example.com", Password: Password, MustChangePassword: new(false)}))
		s.tokens[name] = s.NewToken(t, name, sdk.AccessTokenScopeAll)
	}
}

// NewToken creates an access token of a user.
func (s *Server) NewToken(t testing.TB, name string, scopes ...sdk.AccessTokenScope) string {
	t.Helper()
	client := assert.Must(sdk.NewClient(s.URL, sdk.SetBasicAuth(name, Password), sdk.SetGiteaVersion("")))
	return must(client.CreateAccessToken(sdk.CreateAccessTokenOption{Name: s.newName("token"), Scopes: scopes})).Token
}

// As returns a client of the API that acts as a user.
func (s *Server) As(name string) *sdk.Client {
	return assert.Must(sdk.NewClient(s.URL, sdk.SetToken(s.tokens[name]), sdk.SetGiteaVersion("")))
}

func (s *Server) newName(kind string) string { return fmt.Sprint(kind, s.names.Add(1)) }

// must returns the result of a call of the API, and panics if that has failed.
func must[T any](result T, _ *sdk.Response, err error) T { return assert.Must(result, err) }
