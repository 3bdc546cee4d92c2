package rpc

import (
	"context"
	"maps"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// recordHandler returns single commits, jobs and attempts, and the audit log.
type recordHandler struct {
	db           db.DB
	repos        *repos
	records      *records
	descriptions *descriptions
	converter    taskConverter
}

func (h *recordHandler) GetCommit(ctx context.Context, r *pb.GetCommitRequest) (*pb.GetCommitResponse, error) {
	w, commit, err := h.repos.findCommit(ctx, r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	response := &pb.GetCommitResponse{Repo: string(w.Name), Commit: h.descriptions.commit(ctx, w.Name, commit)}
	file, err := h.repos.tasksFile(ctx, w.Name, commit)
	if err != nil {
		response.Error = Classify(err).Message()
		return response, nil
	}
	response.Tasks, response.Jobs = taskAndJobNames(file)
	return response, nil
}

func (h *recordHandler) GetJob(ctx context.Context, r *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	job, err := h.records.job(ctx, r.Id)
	if err != nil {
		return nil, err
	}
	graph, err := h.records.jobGraph(ctx, job)
	if err != nil {
		return nil, err
	}
	response := &pb.GetJobResponse{Job: jobMessage(job), Commit: h.descriptions.commit(ctx, job.Repo, job.Commit)}
	for _, node := range graph {
		response.Tasks = append(response.Tasks, &pb.JobTask{
			Name: string(node.name), Dependencies: toStrings(node.dependencies), Attempts: h.converter.messages(node.attempts),
		})
	}
	return response, nil
}

func (h *recordHandler) GetTask(ctx context.Context, r *pb.GetTaskRequest) (*pb.GetTaskResponse, error) {
	t, err := h.records.task(ctx, r.Id)
	if err != nil {
		return nil, err
	}
	commits := []types.CommitID{t.Commit}
	attempts, err := h.db.Tasks(ctx, db.TaskQuery{Repo: t.Repo, Commits: commits, Name: t.Name, WithDiscarded: t.Discarded})
	if err != nil {
		return nil, err
	}
	jobs, err := h.db.Jobs(ctx, db.JobQuery{Repo: t.Repo, Commits: commits, Requests: t.IsTry() || t.ForcedJob != ""})
	if err != nil {
		return nil, err
	}
	attempts = slices.DeleteFunc(attempts, func(other *types.Task) bool { return other.TaskKey != t.TaskKey })
	response := &pb.GetTaskResponse{
		Task: h.converter.message(t), Commit: h.descriptions.commit(ctx, t.Repo, t.Commit), Attempts: h.converter.messages(attempts),
	}
	// Only the tasks file says which jobs need the task. If it cannot be read, the response lists none.
	file, _ := h.repos.tasksFile(ctx, t.Repo, t.TestedCommit())
	if file == nil || file.Task(t.Name) == nil {
		return response, nil
	}
	for _, job := range jobs {
		if job.TaskKey(t.Name) == t.TaskKey && slices.Contains(file.Task(t.Name).Jobs, file.Job(job.Name)) {
			response.Jobs = append(response.Jobs, jobMessage(job))
		}
	}
	return response, nil
}

func (h *recordHandler) ListChanges(ctx context.Context, _ *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
	state, err := h.db.State(ctx, db.Changes)
	if err != nil {
		return nil, err
	}
	response := &pb.ListChangesResponse{}
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(state.Changes))) {
		c := state.Changes[key]
		response.Changes = append(response.Changes, &pb.Change{Time: timestamp(c.Time), By: string(c.By), Action: string(c.Action), Subject: c.Subject})
	}
	return response, nil
}
