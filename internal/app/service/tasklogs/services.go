package tasklogs

import (
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// ServiceFiles returns a file on this machine for the log of each of a task's services. The logs are among the task's
// outputs, so it copies them out of the content store. It leaves out those that the store no longer has.
func (l *Logs) ServiceFiles(task *types.Task, store *cas.Store) (map[types.ServiceName]string, error) {
	logs, err := serviceLogsIn(task.Outputs, store)
	if err != nil {
		return nil, withoutMissing(err)
	}
	files := map[types.ServiceName]string{}
	var failures error
	for name, entry := range logs {
		service := format.ServiceOfLog(path.Join(types.ServiceLogsFolder, name))
		if service == "" || entry.Kind != cas.File {
			continue
		}
		file := filepath.Join(l.dir, copiesFolder, url.PathEscape(string(task.ID)+"."+name))
		if _, err := os.Stat(file); err != nil {
			err = writeWhole(file, func(w io.Writer) error { return store.Read(w, entry.Digest) })
			if err != nil {
				failures = errors.Join(failures, withoutMissing(err))
				continue
			}
		}
		files[types.ServiceName(service)] = file
	}
	return files, failures
}

func serviceLogsIn(outputs types.Digest, store *cas.Store) (cas.Folder, error) {
	root, err := store.Folder(outputs)
	logs := root[types.ServiceLogsFolder]
	if err != nil || logs.Kind != cas.Directory {
		return nil, err
	}
	return store.Folder(logs.Digest)
}

func withoutMissing(err error) error {
	if errors.Is(err, cas.ErrMissing) {
		return nil
	}
	return err
}
