package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/scheduler/scheduler/types"
)

// journal is what the executor remembers across restarts. A task's log is
// created before it can start, which keeps any ID from running twice; its
// result is written beside it at the end. A log without a result is thus a task
// that died with the service. Neither is synced: they outlive the process, and
// a power cut costs at most the repeat of a task whose end was not yet stored.
type journal struct{ dir string }

var idPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{2,128}$`)

func validID(id types.TaskID) bool { return idPattern.MatchString(string(id)) }

// base spreads tasks over folders by the end of their ID, which is its random part.
func (j journal) base(id types.TaskID) string {
	return filepath.Join(j.dir, string(id[max(0, len(id)-2):]), string(id))
}

func (j journal) logPath(id types.TaskID) string { return j.base(id) + ".log" }

func (j journal) resultPath(id types.TaskID) string { return j.base(id) + ".result" }

// begin claims an ID. It returns an os.ErrExist if that was done before.
func (j journal) begin(id types.TaskID) error {
	if err := os.MkdirAll(filepath.Dir(j.base(id)), 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(j.logPath(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return log.Close()
}

func (j journal) end(id types.TaskID, result types.TaskResult) error {
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return os.WriteFile(j.resultPath(id), data, 0o600)
}

// result is for tasks that are not running in this process.
func (j journal) result(id types.TaskID) (types.TaskResult, error) {
	if !validID(id) {
		return types.TaskResult{}, unknown(id)
	}
	var result types.TaskResult
	data, err := os.ReadFile(j.resultPath(id))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return result, err
	}
	if json.Unmarshal(data, &result) == nil && result.Status.Done() {
		return result, nil
	}
	log, err := os.Stat(j.logPath(id))
	if errors.Is(err, os.ErrNotExist) {
		return types.TaskResult{}, unknown(id)
	} else if err != nil {
		return types.TaskResult{}, err
	}
	result = interrupted
	result.ExecutorID, result.Finished = types.ExecutorTaskID(id), log.ModTime().UTC()
	return result, nil
}

func (j journal) openLog(id types.TaskID, offset int64) (io.ReadCloser, error) {
	if !validID(id) {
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
