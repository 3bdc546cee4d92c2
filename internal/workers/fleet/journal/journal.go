// Package journal stores the fleet's records of tasks and machines on disk, so that they survive a
// restart. It reads and writes files, and keeps nothing in memory. The fleet calls it through
// package statelock, which keeps the operations on each record in order.
//
// # The files
//
//	XY/ID.log      is created before a task can start. XY is the end of the ID.
//	running/ID     holds the task's record for as long as a remote worker may have the task.
//	XY/ID.result   holds the task's final record.
//	machines/HASH  holds one machine's record.
//
// # Recovery after a crash
//
// The service can be killed between any two writes, so each combination of files has to mean
// something that is true. The order of the writes sees to that.
//
// A task's log is created, exclusively, before the task is queued. That claims the ID. The
// scheduler repeats a trigger whose answer it has not stored, and the repeat then finds the log
// and starts nothing. So no ID runs twice, however often the service restarts.
//
// The running record is written before the answer that gives the task to a remote worker, and
// again before anybody learns of a later change. So if a worker has a task, the next service
// knows which worker, and takes the task up. The converse does not hold, since the answer may
// have been lost. The worker's first poll then shows that it lacks the task, which ends as
// interrupted: it cannot be sent again, because its request is not stored.
//
// The result is written before the scheduler or the worker learns that the task is over, and
// only then is the running record deleted. A worker keeps a task's end until it has that
// answer, so a crash before the write makes it send the end again. A crash between the write
// and the deletion leaves both files, and the result wins. If the write fails, it is repeated, and
// until then the running record stays and the worker is asked to send the end again.
//
// A log with neither record belongs to a task that died with the service: it was queued, or on the
// embedded worker. It is reported as interrupted, which does not count against the limit on
// attempts. The same goes for a task whose result was cut short by the crash, unless its running
// record is still there. This is why a task on the embedded worker needs only two writes, and why a
// result needs no rename.
//
// A machine's record is written before its handshake is answered, and so before it can have a
// task. A running record whose machine is unknown or offline is dropped.
//
// Nothing is synced. The files outlive the process, and a power cut costs at most the repeat
// of a task whose end the scheduler had not yet stored.
package journal

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduler/scheduler/internal/workers/fleet/tasklog"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// temporarySuffix marks a file that is being written, and will then replace another.
const temporarySuffix = ".next"

// Journal is the records in one folder.
type Journal struct {
	logs                    tasklog.Dir
	runningDir, machinesDir string
	log                     *slog.Logger
}

// New returns the journal that lies among the logs.
func New(logs tasklog.Dir, log *slog.Logger) *Journal {
	return &Journal{
		logs:        logs,
		runningDir:  filepath.Join(string(logs), "running"),
		machinesDir: filepath.Join(string(logs), "machines"),
		log:         log,
	}
}

// Claim reserves an ID for a task that is about to start. It returns an fs.ErrExist if the ID
// was claimed before, by this service or an earlier one.
func (j *Journal) Claim(id types.TaskID) error { return j.logs.Create(id) }

// Unclaim frees the ID of a task that has never started.
func (j *Journal) Unclaim(id types.TaskID) {
	_ = j.logs.Remove(id) // If this fails, the task counts as interrupted.
}

// SaveRunning replaces the record of a task that a remote worker may have.
func (j *Journal) SaveRunning(id types.TaskID, record Task) error {
	return replaceFile(filepath.Join(j.runningDir, string(id)), record)
}

// DeleteRunning undoes SaveRunning.
func (j *Journal) DeleteRunning(id types.TaskID) {
	_ = os.Remove(filepath.Join(j.runningDir, string(id))) // If this fails, the next start deletes it.
}

// LoadRunning returns the unfinished tasks that an earlier service had given to remote workers.
// It deletes the running records of tasks that have a result.
func (j *Journal) LoadRunning() map[types.TaskID]Task {
	unfinished := map[types.TaskID]Task{}
	for name, record := range readFolder[Task](j.runningDir, j.log) {
		id := types.TaskID(name)
		// A stored result has all of the task's phases. One that Result makes up has only the exit.
		result, err := j.Result(id)
		if err != nil || result.Reached(lifecycle.Initializing) {
			j.DeleteRunning(id)
			continue
		}
		unfinished[id] = record
	}
	return unfinished
}

func (j *Journal) resultPath(id types.TaskID) string { return j.logs.PathWithSuffix(id, ".result") }

// SaveResult stores the final record of a task.
func (j *Journal) SaveResult(id types.TaskID, record Task) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return os.WriteFile(j.resultPath(id), data, 0o600)
}

// Result returns the final record of a task that is not running in this service. A task that
// was claimed and has no result was interrupted. For an ID that was never claimed, Result
// returns a types.ErrUnknownTask.
func (j *Journal) Result(id types.TaskID) (Task, error) {
	if !workerproto.ValidID(id) {
		return Task{}, tasklog.UnknownTask(id)
	}
	data, err := os.ReadFile(j.resultPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Task{}, err
	}
	var record Task
	err = json.Unmarshal(data, &record)
	if err == nil && record.Status.Done() {
		return record, nil
	}
	lastWritten, err := j.logs.LastWritten(id)
	if err != nil {
		return Task{}, err
	}
	record = Task{TaskResult: lifecycle.Interrupted()}
	record.ExecutorID = types.ExecutorTaskID(id)
	record.Finished = lastWritten.UTC()
	record.Transitions = []lifecycle.Transition{{Phase: lifecycle.Exited, Time: record.Finished}}
	record.Ending = lifecycle.StatusLost
	return record, nil
}

func (j *Journal) machinePath(id types.MachineID) string {
	return filepath.Join(j.machinesDir, string(Hash(string(id))[:32]))
}

// SaveMachine replaces a machine's record.
func (j *Journal) SaveMachine(record Machine) error {
	return replaceFile(j.machinePath(record.ID), record)
}

// DeleteMachine undoes SaveMachine.
func (j *Journal) DeleteMachine(id types.MachineID) {
	_ = os.Remove(j.machinePath(id)) // If this fails, the next service lists the machine as offline.
}

// LoadMachines returns the machines that an earlier service knew.
func (j *Journal) LoadMachines() []Machine {
	var all []Machine
	for _, record := range readFolder[Machine](j.machinesDir, j.log) {
		all = append(all, record)
	}
	return all
}

// replaceFile writes a record by way of a rename, so that a crash leaves the old one or the new.
// Two calls for one path must not overlap, since they would share the temporary file.
func replaceFile[T Task | Machine](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	temporary := path + temporarySuffix
	err = os.WriteFile(temporary, data, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(temporary, data, 0o600))
	}
	if err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// readFolder returns a folder's records by file name, and deletes the files that a crash has spoiled.
func readFolder[T Task | Machine](dir string, log *slog.Logger) map[string]T {
	entries, _ := os.ReadDir(dir) // The folder does not exist until it has had a record.
	records := map[string]T{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasSuffix(path, temporarySuffix) {
			_ = os.Remove(path) // If this fails, the record's next write reuses the file.
			continue
		}
		var record T
		data, readErr := os.ReadFile(path)
		if err := errors.Join(readErr, json.Unmarshal(data, &record)); err != nil {
			log.Warn("a damaged record of the workers is dropped", "file", path, "error", errors.Join(err, os.Remove(path)))
			continue
		}
		records[entry.Name()] = record
	}
	return records
}
