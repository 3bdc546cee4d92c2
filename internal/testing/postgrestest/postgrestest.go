// Package postgrestest runs a real PostgreSQL server for tests, on loopback.
package postgrestest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// Password is the password of the user in a Server's URL.
const Password = "test-password"

// Server is a PostgreSQL server with one empty database. It is stopped when the test ends.
type Server struct {
	// URL connects to that database as its owner.
	URL string
	// Address is the server's host and port.
	Address string

	programs, dir, port string
	settings            []string
	// stop is nil while the server is not running.
	stop func()
}

// Start starts a server, or skips the test. Each setting reads NAME=VALUE. Unless one turns fsync on, the server does
// not wait for its disk, so what it has committed survives a crash of its own, but not one of the machine.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	program, err := exec.LookPath("postgres")
	if err != nil {
		t.Skip("no PostgreSQL here: postgres is not in PATH")
	}
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	s := &Server{
		Address: listener.Addr().String(), port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port),
		programs: filepath.Dir(assert.Must(filepath.EvalSymlinks(program))), dir: t.TempDir(),
		settings: append([]string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "log_min_error_statement=panic"}, settings...),
	}
	s.URL = fmt.Sprintf("postgres://ci:%s@%s/postgres?sslmode=disable", Password, s.Address)
	assert.Equal(t, "writing the password", os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o600), nil)
	initdb := s.command(filepath.Join(s.programs, "initdb"), "-D", "data", "-U", "ci", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "--no-locale", "-E", "UTF8")
	if printed, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, printed)
	}
	assert.Equal(t, "freeing the port", listener.Close(), nil)
	t.Cleanup(func() {
		s.Crash()
		if t.Failed() {
			t.Logf("PostgreSQL printed:\n%.4000s", assert.Must(os.ReadFile(filepath.Join(s.dir, "printed"))))
		}
	})
	s.Recover(t)
	return s
}

// command runs one of PostgreSQL's programs. They refuse to run as root, so root runs them in a user namespace in which
// it has another name. Unlike a real change of user, that leaves them able to read an installation in root's home.
func (s *Server) command(words ...string) *exec.Cmd {
	if os.Getuid() == 0 {
		words = append([]string{"unshare", "--user", "--map-user=nobody"}, words...)
	}
	command := exec.Command(words[0], words[1:]...)
	command.Dir = s.dir
	return command
}

// Crash ends the server at once, without a checkpoint or an answer to anybody.
func (s *Server) Crash() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Recover starts the server after Crash, and waits until it accepts connections.
func (s *Server) Recover(t testing.TB) {
	t.Helper()
	// The shell ends the server when its standard input is closed, which happens even if the test is killed.
	words := []string{"sh", "-c", `"$@" >>printed 2>&1 & read -r _; kill -QUIT $!; wait`, "sh", filepath.Join(s.programs, "postgres"), "-D", "data", "-p", s.port}
	for _, setting := range s.settings {
		words = append(words, "-c", setting)
	}
	command := s.command(words...)
	input := assert.Must(command.StdinPipe())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	s.stop = func() { _, _ = input.Close(), command.Wait() } // it was ended by a signal, so its exit status says nothing
	proctest.Eventually(t, "PostgreSQL accepts connections", func() bool {
		return exec.Command(filepath.Join(s.programs, "pg_isready"), "-h", "127.0.0.1", "-p", s.port, "-U", "ci", "-d", "postgres").Run() == nil
	})
}
