package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// CheckRepos reads every repository once, before Run. If none has anything to run, it returns an error that says
// why. If only some have nothing, it logs a warning for each.
func (s *Service) CheckRepos(ctx context.Context) error {
	var problems []error
	for _, w := range s.Watchers() {
		snapshot, err := w.Poll(ctx)
		if err != nil {
			return err
		}
		if problem := nothingToRun(w, snapshot); problem != nil {
			problems = append(problems, problem)
		}
	}
	if len(problems) == len(s.Watchers()) {
		return errors.Join(problems...)
	}
	for _, problem := range problems {
		s.Log.Warn(problem.Error())
	}
	return nil
}

func nothingToRun(w *repowatch.Watcher, snapshot *repowatch.Snapshot) error {
	commits := slices.DeleteFunc(slices.Clone(snapshot.Commits), func(c planner.Commit) bool { return c.Role != history.Scheduled })
	if len(commits) == 0 {
		return fmt.Errorf("%s has no commits %s", w.Name, w.Watching())
	}
	if slices.ContainsFunc(commits, func(c planner.Commit) bool { return c.File != nil && len(c.File.Tasks) > 0 }) {
		return nil
	}
	newest := commits[len(commits)-1].ID
	switch file := snapshot.Files[newest]; {
	case file == nil && w.WorkTree != "" && tasksfile.CheckMisnamed(w.WorkTree) != nil:
		return tasksfile.CheckMisnamed(w.WorkTree)
	case file == nil:
		return fmt.Errorf("%s has no %s: write one with \"scheduler init\", or give a command, as in \"scheduler run -- make test\"", w.Name, tasksfile.YAMLPath)
	case file.Err != nil:
		return fmt.Errorf("the tasks file for commit %s is broken:\n%w", newest.Short(), file.Err)
	}
	return fmt.Errorf("the tasks file for commit %s has no tasks", newest.Short())
}

// Outcome gathers what the report of a finished run needs: the summary, the stored tasks, the descriptions of the
// commits, and the logs.
func (s *Service) Outcome(ctx context.Context, summary *loop.Summary) (*report.Outcome, error) {
	outcome := &report.Outcome{
		HeadJobs: summary.HeadJobs, Culprits: summary.Culprits, Flakes: summary.Flakes, Obstacles: summary.Obstacles, LogPath: s.logs.File,
		Outages: summary.Outages,
	}
	outcome.Suspects, outcome.EvidenceOf = summary.Suspects, summary.EvidenceOf
	outcome.CopyOutputs = func(task *types.Task) string {
		dir, err := s.copyOutputs(ctx, task)
		if err != nil {
			s.Log.Warn("cannot copy a task's outputs", "task", task.Name, "error", err)
		}
		return dir
	}
	outcome.ServiceLogPaths = func(task *types.Task) map[types.ServiceName]string {
		paths, err := s.logs.ServiceFiles(task, s.builder.blobs)
		if err != nil {
			s.Log.Warn("cannot copy the logs of a task's services", "error", err)
		}
		return paths
	}
	outcome.MessagesOf = func(attempt types.TaskID, tests []types.TestName) []testresult.Error {
		messages, err := teststore.New(s.DB).Messages(ctx, attempt)
		if err != nil && !errors.Is(err, teststore.ErrNotFound) {
			s.Log.Warn("cannot read the messages of failed tests", "error", err)
		}
		return messages.Of(tests)
	}
	var all []*types.Task
	for _, w := range s.Watchers() {
		snapshot := summary.Snapshots[w.Name]
		if snapshot == nil {
			continue
		}
		// The list must not be nil, which would select the tasks of all commits.
		ids := []types.CommitID{}
		for _, c := range snapshot.Commits {
			ids = append(ids, c.ID)
		}
		tasks, err := s.DB.Tasks(ctx, db.TaskQuery{Repo: w.Name, Commits: ids})
		if err != nil {
			return nil, err
		}
		// The runs of "scheduler bisect" are no results of this run.
		tasks = slices.DeleteFunc(tasks, func(t *types.Task) bool {
			file, err := snapshot.Files[t.Commit].Usable()
			return t.Name == BisectTask && (err != nil || file.Task(BisectTask) == nil)
		})
		all = append(all, tasks...)
		descriptions, err := w.Describe(ctx, ids)
		if err != nil {
			s.Log.Warn("cannot read the commits' subjects", "error", err)
		}
		outcome.Repos = append(outcome.Repos, report.Repo{Name: w.Name, Snapshot: snapshot, Tasks: tasks, Descriptions: descriptions, Shallow: w.Shallow()})
	}
	// This comes last, since it may use up all of the caller's time.
	if err := s.logs.Download(ctx, all); err != nil {
		s.Log.Warn("cannot download all of the tasks' logs", "error", err)
	}
	return outcome, nil
}
