package rpc

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

// records looks up attempts and jobs. A regular job is not stored until its first attempt is, so for jobs it also asks
// the loop.
type records struct {
	db       db.DB
	requests *loop.Requests
	repos    *repos
}

// task returns the attempt with an ID, even if it has been discarded.
func (rs *records) task(ctx context.Context, id string) (*types.Task, error) {
	if err := checkID("task", id); err != nil {
		return nil, err
	}
	found, err := rs.db.Tasks(ctx, db.TaskQuery{ID: types.TaskID(id), WithDiscarded: true})
	if len(found) == 0 {
		return nil, cmp.Or(err, notFound("there is no task %q", id))
	}
	return found[0], nil
}

// job returns the job with an ID.
func (rs *records) job(ctx context.Context, id string) (*types.Job, error) {
	if err := checkID("job", id); err != nil {
		return nil, err
	}
	found, err := rs.db.Jobs(ctx, db.JobQuery{ID: types.JobID(id)})
	if len(found) > 0 {
		return found[0], nil
	}
	if err != nil {
		return nil, err
	}
	job, err := rs.requests.Job(ctx, types.JobID(id))
	if job == nil {
		return nil, cmp.Or(err, notFound("there is no job %q", id))
	}
	return job, nil
}

// jobsAtCommit returns the jobs that match a query for one commit, newest first.
func (rs *records) jobsAtCommit(ctx context.Context, q db.JobQuery) ([]*types.Job, error) {
	var regular []types.Job
	jobs, err := rs.db.Jobs(ctx, q)
	if err == nil && !q.Requests {
		regular, err = rs.requests.JobsAt(ctx, q.Repo, q.Commits[0])
	}
	stored := map[types.JobID]bool{}
	for _, j := range jobs {
		stored[j.ID] = true
	}
	for i, j := range regular {
		if !stored[j.ID] {
			jobs = append(jobs, &regular[i])
		}
	}
	slices.SortFunc(jobs, func(a, b *types.Job) int { return jobPosition(b).Compare(jobPosition(a)) })
	return jobs, err
}

func jobPosition(j *types.Job) db.Position { return db.Position{Created: j.Created, ID: string(j.ID)} }

// jobTask is one node of a job's dependency graph.
type jobTask struct {
	name         types.TaskName
	dependencies []types.TaskName
	// attempts are ordered oldest first.
	attempts []*types.Task
}

// jobGraph returns a job's tasks, each after its dependencies. If the commit's tasks file can no longer be read, it
// returns the tasks that have attempts, in order of name and without dependencies.
func (rs *records) jobGraph(ctx context.Context, job *types.Job) (graph []jobTask, _ error) {
	stored, err := rs.db.Tasks(ctx, db.TaskQuery{Repo: job.Repo, Commits: []types.CommitID{job.Commit}})
	if err != nil {
		return nil, err
	}
	attempts := map[types.TaskName][]*types.Task{}
	for _, t := range stored {
		// A regular job also counts the results that forced jobs have produced at its commit.
		if t.TaskKey == job.TaskKey(t.Name) || job.Kind == types.JobRegular && !t.IsTry() && !t.ForTag {
			attempts[t.Name] = append(attempts[t.Name], t)
		}
	}
	file, _ := rs.repos.tasksFile(ctx, job.Repo, job.TestedCommit())
	if file == nil || file.Job(job.Name) == nil {
		for _, name := range slices.Sorted(maps.Keys(attempts)) {
			graph = append(graph, jobTask{name: name, attempts: attempts[name]})
		}
		return graph, nil
	}
	for _, t := range file.Job(job.Name).Tasks {
		node := jobTask{name: t.Name, attempts: attempts[t.Name]}
		for _, need := range t.Needs {
			node.dependencies = append(node.dependencies, need.Name)
		}
		graph = append(graph, node)
	}
	return graph, nil
}
