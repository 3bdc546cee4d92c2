package loop

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const maxJudgedAtOnce = 8

// judgeHeads finds the tasks that could not start, whether or not a machine is free for them. It takes each tasks file once.
func (s *session) judgeHeads(repo types.Repo, before, snapshot *repowatch.Snapshot) {
	judged := map[*spec.File]bool{nil: true}
	if before != nil {
		for _, c := range before.Commits {
			judged[c.File] = judged[c.File] || c.Head
		}
	}
	for _, c := range snapshot.Commits {
		if c.Head && !judged[c.File] {
			judged[c.File] = true
			id := s.Planner.NewID()
			s.tasks.Go(func() { s.judgeCommit(repo, c, id) })
		}
	}
}

func (s *session) judgeCommit(repo types.Repo, c planner.Commit, id types.TaskID) {
	log := s.Log.With("repo", repo, "commit", c.ID)
	var judges errgroup.Group
	var unfit atomic.Int64
	judges.SetLimit(maxJudgedAtOnce)
	for _, t := range c.File.Tasks {
		o := order{spec: t, task: types.Task{ID: id, Pool: t.Dimensions.Pool(), Resources: t.Resources}}
		o.task.Repo, o.task.Commit, o.task.Name = repo, c.ID, t.Name
		judges.Go(func() error {
			if err := s.judge(executorcall.WithTask(s.ctx, &o.task), o); err != nil && s.ctx.Err() == nil {
				log.Warn("would not start", "task", t.Name, "pool", o.task.Pool, "detail", err)
				unfit.Add(1)
			}
			return nil
		})
	}
	if _ = judges.Wait(); s.ctx.Err() == nil { // none returns an error
		log.Info("checked the tasks of a head", "tasks", len(c.File.Tasks), "would_not_start", unfit.Load())
	}
}

// judge goes through a dispatch up to the trigger, without the outputs of dependencies.
func (s *session) judge(ctx context.Context, o order) error {
	p := s.pools[o.task.Pool]
	if p == nil {
		return fmt.Errorf("there is no pool %q", o.task.Pool)
	}
	request, err := p.request(o)
	if err == nil {
		request.Inputs, err = s.inputs(ctx, p, o)
	}
	if err == nil {
		err = p.calls.CheckRequest(ctx, request)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
