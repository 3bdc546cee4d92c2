package rpc

import (
	"cmp"
	"context"
	"maps"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

func (a *API) findTask(ctx context.Context, id string) (*types.Task, error) {
	if err := checkID("task", id); err != nil {
		return nil, err
	}
	found, err := a.DB.Tasks(ctx, db.TaskQuery{ID: types.TaskID(id), WithDiscarded: true})
	if len(found) == 0 {
		return nil, cmp.Or(err, notFound("there is no task %q", id))
	}
	return found[0], nil
}

func (a *API) findJob(ctx context.Context, id string) (*types.Job, error) {
	if err := checkID("job", id); err != nil {
		return nil, err
	}
	found, err := a.DB.Jobs(ctx, db.JobQuery{ID: types.JobID(id)})
	if len(found) > 0 {
		return found[0], nil
	} else if err != nil {
		return nil, err
	}
	job, err := a.Requests.Job(ctx, types.JobID(id))
	if job == nil {
		return nil, cmp.Or(err, notFound("there is no job %q", id))
	}
	return job, nil
}

// checkID matters since an empty ID would select every record.
func checkID(what, id string) error {
	if id == "" {
		return invalid("the ID of a %s is needed", what)
	}
	return nil
}

// GetTask implements the API.
func (a *API) GetTask(ctx context.Context, r *pb.GetTaskRequest) (*pb.GetTaskResponse, error) {
	t, err := a.findTask(ctx, r.Id)
	if err != nil {
		return nil, err
	}
	here := []types.CommitID{t.Commit}
	attempts, tasksErr := a.DB.Tasks(ctx, db.TaskQuery{Repo: t.Repo, Commits: here, Name: t.Name, WithDiscarded: t.Discarded})
	jobs, err := a.DB.Jobs(ctx, db.JobQuery{Repo: t.Repo, Commits: here, Requests: t.IsTry() || t.ForcedJob != ""})
	if err := cmp.Or(tasksErr, err); err != nil {
		return nil, err
	}
	attempts = slices.DeleteFunc(attempts, func(other *types.Task) bool { return other.TaskKey != t.TaskKey })
	response := &pb.GetTaskResponse{Task: a.task(t), Commit: a.commit(ctx, t.Repo, t.Commit), Attempts: a.tasks(attempts)}
	if file, _ := a.fileAt(ctx, t.Repo, t.Commit); file != nil && file.Task(t.Name) != nil { // else the jobs are unknown
		for _, job := range jobs {
			if job.TaskKey(t.Name) == t.TaskKey && slices.Contains(file.Task(t.Name).Jobs, file.Job(job.Name)) {
				response.Jobs = append(response.Jobs, jobOf(job))
			}
		}
	}
	return response, nil
}

// GetJob implements the API.
func (a *API) GetJob(ctx context.Context, r *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	job, err := a.findJob(ctx, r.Id)
	if err != nil {
		return nil, err
	}
	tasks, err := a.graphOf(ctx, job)
	return &pb.GetJobResponse{Job: jobOf(job), Commit: a.commit(ctx, job.Repo, job.Commit), Tasks: tasks}, err
}

// graphOf falls back on the attempts alone, if the commit's tasks file is gone.
func (a *API) graphOf(ctx context.Context, job *types.Job) (graph []*pb.JobTask, _ error) {
	stored, err := a.DB.Tasks(ctx, db.TaskQuery{Repo: job.Repo, Commits: []types.CommitID{job.Commit}})
	attempts := map[types.TaskName][]*types.Task{}
	for _, t := range stored {
		// A regular job also counts what forced ones have shown at its commit.
		if t.TaskKey == job.TaskKey(t.Name) || job.Kind == types.JobRegular && !t.IsTry() {
			attempts[t.Name] = append(attempts[t.Name], t)
		}
	}
	file, _ := a.fileAt(ctx, job.Repo, job.Commit)
	if file == nil || file.Job(job.Name) == nil {
		for _, name := range slices.Sorted(maps.Keys(attempts)) {
			graph = append(graph, &pb.JobTask{Name: string(name), Attempts: a.tasks(attempts[name])})
		}
		return graph, err
	}
	for _, t := range file.Job(job.Name).Tasks {
		node := &pb.JobTask{Name: string(t.Name), Attempts: a.tasks(attempts[t.Name])}
		for _, need := range t.Needs {
			node.Dependencies = append(node.Dependencies, string(need.Name))
		}
		graph = append(graph, node)
	}
	return graph, err
}
