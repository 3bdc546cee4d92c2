package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/workers/container"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// The variables with which a task reaches its own channel.
const (
	urlVariable   = "SCHEDULER_TASK_URL"
	tokenVariable = "SCHEDULER_TASK_TOKEN"
)

// relay is where tasks publish values and read commands. It listens on loopback,
// and on a Unix socket for containers. It is the worker's own, so it works while the service is
// unreachable, and a task's credential is good for nothing else.
type relay struct {
	// opening starts the server, when the first task needs it.
	opening sync.Once
	// url is empty if the server could not be started.
	url string
	// bin is a folder with a link to this program, for the tasks' PATH.
	bin    string
	server *http.Server
	// serving starts to serve containers, when the first needs it.
	serving sync.Once

	mutex sync.Mutex
	// runs holds the running tasks by their tokens.
	runs map[string]*run
}

func (l *relay) open(dir string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return // Tasks still run. One that calls the relay gets an error.
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /report", l.handle((*run).report))
	mux.HandleFunc("POST /receive", l.handle((*run).receive))
	l.url = "http://" + listener.Addr().String()
	l.runs = map[string]*run{}
	l.bin = filepath.Join(dir, "bin")
	l.server = &http.Server{Handler: http.MaxBytesHandler(mux, 64<<10), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = l.server.Serve(listener) }() // Serve returns when the relay is closed.
	if self, err := os.Executable(); err == nil {
		// If this fails, a task finds the program only if its PATH has it anyway.
		_ = os.RemoveAll(l.bin)
		_ = os.MkdirAll(l.bin, 0o755)
		_ = os.Symlink(self, filepath.Join(l.bin, "scheduler"+executable.Suffix()))
	}
}

func (l *relay) serveContainers(host *container.Host) {
	// If this fails, tasks still run, and one that calls the relay gets an error.
	if listener, err := host.Listen(); err == nil {
		go func() { _ = l.server.Serve(listener) }() // Serve returns when the relay is closed.
	}
}

func (l *relay) close() {
	// This waits for an open that is in progress, and prevents a later one.
	l.opening.Do(func() {})
	if l.server != nil {
		_ = l.server.Close() // No task is left that could notice an error.
	}
}

// connectToRelay gives a task its credential, and puts this program at the end of its PATH.
func (r *run) connectToRelay(env map[string]string) {
	l := &r.relay
	if r.channel == nil {
		return
	}
	l.opening.Do(func() { l.open(r.Dir) })
	if l.url == "" {
		return
	}
	r.token = rand.Text()
	env[tokenVariable] = r.token
	bin := l.bin
	if r.contained == nil {
		env[urlVariable] = l.url
	} else {
		// The address is known only once the container runs.
		bin = container.BinDir
		l.serving.Do(func() { l.serveContainers(r.containers) })
	}
	env["PATH"] = strings.TrimPrefix(env["PATH"]+string(filepath.ListSeparator)+bin, string(filepath.ListSeparator))
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.runs[r.token] = r
}

func (l *relay) forget(token string) {
	if token != "" {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		delete(l.runs, token)
	}
}

func (l *relay) handle(serve func(*run, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		l.mutex.Lock()
		r := l.runs[strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")]
		l.mutex.Unlock()
		if r == nil {
			http.Error(w, "the token is not that of a running task", http.StatusUnauthorized)
			return
		}
		if err := request.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		serve(r, w, request)
	}
}

func (r *run) report(w http.ResponseWriter, request *http.Request) {
	secrets := slices.Collect(maps.Values(r.request.Secrets))
	if err := r.channel.publish(process.Mask(request.Form.Get("key"), secrets), process.Mask(request.Form.Get("value"), secrets)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (r *run) receive(w http.ResponseWriter, request *http.Request) {
	ctx := request.Context()
	if wait, err := time.ParseDuration(request.Form.Get("wait")); err == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	if command, found := r.channel.next(ctx); found {
		_, _ = io.WriteString(w, command) // An error means that the task is gone.
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// Report publishes a value, from within a task.
func Report(ctx context.Context, key, value string) error {
	_, _, err := callRelay(ctx, "/report", url.Values{"key": {key}, "value": {value}})
	return err
}

// Receive takes the next command, from within a task. With a negative wait, it waits until there is one.
func Receive(ctx context.Context, wait time.Duration) (command string, found bool, _ error) {
	form := url.Values{}
	if wait >= 0 {
		form.Set("wait", wait.String())
	}
	return callRelay(ctx, "/receive", form)
}

func callRelay(ctx context.Context, path string, form url.Values) (string, bool, error) {
	if os.Getenv(urlVariable) == "" {
		return "", false, fmt.Errorf("this is for a task on one of scheduler's own workers, which sets %s", urlVariable)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv(urlVariable)+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", false, err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv(tokenVariable))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", false, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		err = errors.New(strings.TrimSpace(string(body)))
	}
	return string(body), response.StatusCode == http.StatusOK, err
}
