package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// journal is what the executor remembers of tasks across restarts. A task's log is
// created before it can start, which keeps any ID from running twice; its
// record is written beside it at the end. While a remote worker may have it, the record
// is kept under "running". A log with neither is thus a task that died with the
// service. Nothing is synced: it outlives the process, and a power cut costs at
// most the repeat of a task whose end was not yet stored.
type journal struct{ dir string }

// record is all that is kept of a task. The JSON names here are part of the stored format.
type record struct {
	types.TaskResult
	lifecycle.Process
	Values   lifecycle.Values `json:"values,omitempty"`
	Commands []string         `json:"commands,omitempty"`

	Resources types.Resources  `json:"resources,omitzero"`
	Checkout  *types.RepoState `json:"checkout,omitempty"`
	// Stopping is set once it is to be stopped.
	Stopping types.Reason `json:"stopping,omitempty"`
	Guest    invitation   `json:"guest,omitzero"`
	Traced   bool         `json:"traced,omitempty"`
	Log      logGaps      `json:"log,omitzero"`
}

// logGaps says how a log differs from the worker's, after some of it could not be stored.
type logGaps struct {
	// Skew is the worker's offset less the file's size. Missing counts the bytes whose absence is not marked yet.
	Skew    int64 `json:"skew,omitempty"`
	Missing int64 `json:"missing,omitempty"`
}

// base spreads tasks over folders by the end of their ID, which is its random part.
func (j journal) base(id types.TaskID) string {
	return filepath.Join(j.dir, string(id[max(0, len(id)-2):]), string(id))
}

func (j journal) logPath(id types.TaskID) string { return j.base(id) + ".log" }

func (j journal) resultPath(id types.TaskID) string { return j.base(id) + ".result" }

// begin claims an ID. It returns an os.ErrExist if that was done before.
func (j journal) begin(id types.TaskID) error {
	const onlyIfNew = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	log, err := os.OpenFile(j.logPath(id), onlyIfNew, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(j.base(id)), 0o700); err == nil {
			log, err = os.OpenFile(j.logPath(id), onlyIfNew, 0o600)
		}
	}
	if err != nil {
		return err
	}
	return log.Close()
}

// undo frees an ID whose task has never started.
func (j journal) undo(id types.TaskID) {
	_ = os.Remove(j.logPath(id)) // else the task counts as interrupted
}

func (j journal) runningDir() string { return filepath.Join(j.dir, "running") }

func (j journal) keep(id types.TaskID, r record) error {
	return writeJSON(filepath.Join(j.runningDir(), string(id)), r)
}

// drop undoes keep.
func (j journal) drop(id types.TaskID) {
	_ = os.Remove(filepath.Join(j.runningDir(), string(id))) // the next start finds it over
}

func (j journal) end(id types.TaskID, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(j.resultPath(id), data, 0o600)
}

func (j journal) hasEnded(id types.TaskID) bool {
	r, err := j.result(id)
	return err != nil || r.Reached(lifecycle.Initializing)
}

// result is for tasks that this process does not have.
func (j journal) result(id types.TaskID) (r record, _ error) {
	if !workerproto.ValidID(id) {
		return r, unknown(id)
	}
	data, err := os.ReadFile(j.resultPath(id))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return r, err
	}
	if json.Unmarshal(data, &r) == nil && r.Status.Done() {
		return r, nil
	}
	log, err := os.Stat(j.logPath(id))
	if errors.Is(err, os.ErrNotExist) {
		return record{}, unknown(id)
	} else if err != nil {
		return record{}, err
	}
	r = record{TaskResult: interrupted}
	r.ExecutorID, r.Finished = types.ExecutorTaskID(id), log.ModTime().UTC()
	r.Process = lifecycle.Process{Transitions: []lifecycle.Transition{{Phase: lifecycle.Exited, Time: r.Finished}}, Ending: lifecycle.StatusLost}
	return r, nil
}

// appendLog adds what is new of a piece of a worker's log. It returns the worker's offset for the next, also with an error.
func (j journal) appendLog(id types.TaskID, gaps *logGaps, offset int64, data []byte) (next int64, err error) {
	file, err := os.OpenFile(j.logPath(id), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return offset, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return offset, err
	}
	if next = info.Size() + gaps.Skew; offset > next || offset+int64(len(data)) <= next {
		return next, nil
	}
	if gaps.Missing > 0 {
		n, err := fmt.Fprintf(file, "\n[scheduler: %d bytes of the log could not be stored]\n", gaps.Missing)
		if gaps.Skew -= int64(n); err != nil {
			return next, err
		}
		gaps.Missing = 0
	}
	n, err := file.Write(data[next-offset:])
	return next + int64(n), err
}

func (j journal) openLog(id types.TaskID, offset int64) (io.ReadCloser, error) {
	if !workerproto.ValidID(id) {
		return nil, unknown(id)
	}
	log, err := os.Open(j.logPath(id))
	if errors.Is(err, os.ErrNotExist) {
		return nil, unknown(id)
	} else if err != nil {
		return nil, err
	}
	if _, err := log.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

func unknown(id types.TaskID) error { return fmt.Errorf("%w %s", types.ErrUnknownTask, id) }

const unfinishedSuffix = ".next"

// writeJSON replaces a file in one step.
func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err = os.WriteFile(path+unfinishedSuffix, data, 0o600); errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+unfinishedSuffix, data, 0o600))
	}
	if err != nil {
		return err
	}
	return os.Rename(path+unfinishedSuffix, path)
}

// readAll returns a folder's files by name, and deletes those that a crash has spoiled.
func readAll[T any](dir string, log *slog.Logger) map[string]T {
	entries, _ := os.ReadDir(dir) // mostly there is no such folder
	all := map[string]T{}
	for _, entry := range entries {
		var value T
		path := filepath.Join(dir, entry.Name())
		data, err := os.ReadFile(path)
		if err = errors.Join(err, json.Unmarshal(data, &value)); strings.HasSuffix(path, unfinishedSuffix) {
			_ = os.Remove(path) // it is written over
		} else if err != nil {
			log.Warn("a damaged record of the workers is dropped", "file", path, "error", errors.Join(err, os.Remove(path)))
		} else {
			all[entry.Name()] = value
		}
	}
	return all
}
