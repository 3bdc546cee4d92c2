package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/types"
)

const maxLogDownloads = 16

// LogPlace returns the file or the page with what a task printed, or "" if it never reached an executor.
func (s *Service) LogPlace(task *types.Task) string {
	return cmp.Or(s.executorURL(task), s.logPath(task))
}

// remote returns the executor of a task that did not run on this machine, or nil.
func (s *Service) remote(task *types.Task) *swarming.Executor {
	return s.current.Load().swarming[task.Pool]
}

func (s *Service) executorURL(task *types.Task) string {
	if remote := s.remote(task); remote != nil && task.ExecutorID != "" {
		return remote.TaskURL(task.ExecutorID)
	}
	return ""
}

// logPath returns the file with what a task printed, or "" if there is none here.
func (s *Service) logPath(task *types.Task) string {
	path := s.downloadedLog(task)
	if s.remote(task) == nil {
		path = s.fleet.LogPath(task.ExecutorID)
	}
	if _, err := os.Stat(path); task.ExecutorID == "" || err != nil {
		return ""
	}
	return path
}

func (s *Service) downloadedLog(task *types.Task) string {
	return filepath.Join(s.Dir.Logs(), "remote", url.PathEscape(string(task.ID))+".log")
}

// downloadLogs gets the logs of finished tasks that ran elsewhere, failures first, until one cannot be had.
func (s *Service) downloadLogs(ctx context.Context, tasks []*types.Task) error {
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(maxLogDownloads)
	for _, failed := range []bool{true, false} {
		for _, task := range tasks {
			if task.Failed() == failed && s.remote(task) != nil && task.ExecutorID != "" && task.Status.Done() && s.logPath(task) == "" {
				downloads.Go(func() error { return s.downloadLog(ctx, task) })
			}
		}
	}
	return downloads.Wait()
}

func (s *Service) downloadLog(ctx context.Context, task *types.Task) error {
	calls := executorcall.New(s.remote(task), executorcall.Options{Kind: "swarming", Pool: task.Pool})
	log, err := calls.OpenLog(executorcall.WithTask(ctx, task), task.ExecutorID, 0)
	if errors.Is(err, types.ErrUnknownTask) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	path := s.downloadedLog(task)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// It gets its name only once it is whole.
	file, err := os.CreateTemp(filepath.Dir(path), "")
	if err != nil {
		return err
	}
	_, err = io.Copy(file, log)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
