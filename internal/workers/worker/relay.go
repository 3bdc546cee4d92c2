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

	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// The variables with which a task reaches its own channel.
const (
	urlVariable   = "SCHEDULER_TASK_URL"
	tokenVariable = "SCHEDULER_TASK_TOKEN"
)

// relay is where tasks publish values and read commands. It listens on loopback
// and is the worker's own, so it works while the service is away, and a task's
// credential is good for nothing else.
type relay struct {
	opening sync.Once
	// url is empty if it could not be opened. bin holds this program.
	url, bin string
	server   *http.Server

	mutex sync.Mutex
	runs  map[string]*run
}

func (l *relay) open(dir string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return // a task that wants it says so
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /report", l.handle((*run).report))
	mux.HandleFunc("POST /receive", l.handle((*run).receive))
	l.url, l.runs, l.bin = "http://"+listener.Addr().String(), map[string]*run{}, filepath.Join(dir, "bin")
	l.server = &http.Server{Handler: http.MaxBytesHandler(mux, 64<<10), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = l.server.Serve(listener) }() // it ends with close
	if self, err := os.Executable(); err == nil {
		_, _, _ = os.RemoveAll(l.bin), os.MkdirAll(l.bin, 0o755), os.Symlink(self, filepath.Join(l.bin, "scheduler"+executable.Suffix())) // else PATH has to have it
	}
}

func (l *relay) close() {
	if l.opening.Do(func() {}); l.server != nil {
		_ = l.server.Close() // no task is left
	}
}

// connect gives a task its credential, and this program at the end of its PATH.
func (r *run) connect(env map[string]string) {
	l := &r.relay
	if r.channel == nil {
		return
	} else if l.opening.Do(func() { l.open(r.Dir) }); l.url == "" {
		return
	}
	r.token = rand.Text()
	env[urlVariable], env[tokenVariable] = l.url, r.token
	env["PATH"] = strings.TrimPrefix(env["PATH"]+string(filepath.ListSeparator)+l.bin, string(filepath.ListSeparator))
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
		} else if err := request.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			serve(r, w, request)
		}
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
		_, _ = io.WriteString(w, command) // the task is gone
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// Report publishes a value, from within a task.
func Report(ctx context.Context, key, value string) error {
	_, _, err := callRelay(ctx, "/report", url.Values{"key": {key}, "value": {value}})
	return err
}

// Receive takes the next command, from within a task. A wait below zero has no end.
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
