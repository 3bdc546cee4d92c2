package rpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

// finished is the state of an attempt that has ended, whatever became of its task.
const finished planner.State = "finished"

// Explain implements the API.
func (a *API) Explain(ctx context.Context, r *pb.ExplainRequest) (*pb.ExplainResponse, error) {
	if r.Target == "" {
		return nil, invalid("name a task or a job, or give its ID")
	}
	if task, err := a.findTask(ctx, r.Target); err == nil {
		return a.explainAttempt(ctx, task)
	} else if connect.CodeOf(err) != connect.CodeNotFound {
		return nil, err
	}
	if job, err := a.findJob(ctx, r.Target); err == nil {
		return a.explainJob(ctx, job)
	} else if connect.CodeOf(err) != connect.CodeNotFound {
		return nil, err
	}
	w, commit, err := a.place(ctx, r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	file, err := a.fileAt(ctx, w.Name, commit)
	if err != nil {
		return nil, err
	}
	state := types.RepoState{Repo: w.Name, Commit: commit}
	if name := types.TaskName(r.Target); file.Task(name) != nil {
		return a.explainTask(ctx, types.TaskKey{RepoState: state, Name: name})
	} else if name := types.JobName(r.Target); file.Job(name) != nil {
		return a.explainJobNamed(ctx, state, name)
	}
	tasks, jobs := namesOf(file)
	if found := selected(r.Target, tasks); len(found) == 1 {
		return a.Explain(ctx, &pb.ExplainRequest{Repo: string(w.Name), Commit: string(commit), Target: found[0]})
	} else if len(found) > 1 {
		return nil, invalid("%q stands for %d tasks; name one, such as %s", r.Target, len(found), strings.Join(found[:min(len(found), 8)], " "))
	}
	return nil, notFound("%q is no ID, and commit %s has no task or job of that name%s", r.Target, commit.Short(), suggest(r.Target, append(tasks, jobs...)))
}

func responseFor(state types.RepoState, all []planner.Explanation) *pb.ExplainResponse {
	response := &pb.ExplainResponse{Repo: string(state.Repo), Commit: string(state.Commit)}
	for _, x := range all {
		converted := &pb.Explanation{
			Task: string(x.Task), State: string(x.State), Summary: strings.TrimSpace(x.Summary), TaskId: string(x.Attempt),
			Pool: string(x.Dimensions.Pool()), Dimensions: texts(x.Dimensions), Dependency: string(x.Dependency), SkipRule: x.SkipRule,
			NearestMachine: string(x.Nearest), Lacks: texts(x.Lacks), Score: x.Score, Place: int32(x.Place), QueueLength: int32(x.QueueLength),
		}
		for _, term := range x.Terms {
			converted.Terms = append(converted.Terms, &pb.Term{Name: term.Name, Value: term.Value, Meaning: term.Meaning})
		}
		response.Explanations = append(response.Explanations, converted)
	}
	return response
}

// explainTask is for a name. A forced or try job that waits for it is likelier meant than a commit that does not want it, or is done with it.
func (a *API) explainTask(ctx context.Context, key types.TaskKey) (*pb.ExplainResponse, error) {
	chain, err := a.Requests.ExplainTask(ctx, key)
	ended := len(chain) > 0 && (chain[0].State == planner.Succeeded || chain[0].State == planner.Failed)
	if err != nil || len(chain) > 0 && chain[0].State != planner.NotNeeded && !ended {
		return responseFor(key.RepoState, chain), err
	}
	here := []types.CommitID{key.Commit}
	open, jobsErr := a.DB.Jobs(ctx, db.JobQuery{Repo: key.Repo, Commits: here, OpenRequests: true})
	last, err := a.DB.Tasks(ctx, db.TaskQuery{Repo: key.Repo, Commits: here, Name: key.Name, Newest: 1})
	if err := cmp.Or(jobsErr, err); err != nil {
		return nil, err
	}
	asked := map[types.TaskKey]bool{}
	for _, job := range slices.Backward(open) {
		if theirs := job.TaskKey(key.Name); !asked[theirs] && (!ended || !job.IsTry()) {
			asked[theirs] = true
			if waiting, err := a.Requests.ExplainTask(ctx, theirs); err != nil {
				return nil, err
			} else if len(waiting) > 0 && waiting[0].State != planner.NotNeeded {
				if ended {
					waiting[0].Attempt = cmp.Or(waiting[0].Attempt, chain[0].Attempt)
				}
				return responseFor(key.RepoState, waiting), nil
			}
		}
	}
	if !ended && len(last) > 0 && (len(chain) == 0 || last[0].Purpose == types.PurposeRequest) {
		return a.explainAttempt(ctx, last[0])
	} else if len(chain) == 0 {
		chain = []planner.Explanation{{Task: key.Name, State: planner.NotNeeded, Summary: "The commit is outside the window. Trigger a job to run it."}}
	}
	return responseFor(key.RepoState, chain), nil
}

// explainAttempt says why an attempt was made, and what is to follow it.
func (a *API) explainAttempt(ctx context.Context, t *types.Task) (*pb.ExplainResponse, error) {
	chain, err := a.Requests.ExplainTask(ctx, t.TaskKey)
	own := planner.Explanation{Task: t.Name, State: finished, Summary: "It " + ending(t) + ".", Dimensions: types.Dimensions{types.Dimension("pool:" + t.Pool)}}
	switch {
	case len(chain) == 0 && !t.Status.Done():
		own.State, own.Summary = planner.State(strings.ToLower(string(t.Status))), "No job needs it any more."
	case len(chain) == 0:
	case !t.Status.Done():
		own, chain = chain[0], nil
	case chain[0].State == planner.Succeeded || chain[0].State == planner.Failed:
		chain = nil
	}
	own.Attempt, own.Score = t.ID, t.Score
	own.Summary += fmt.Sprintf(" It was chosen %s, with a score of %s.", planner.Aim(t.Purpose), report.Number(t.Score))
	return responseFor(t.RepoState, append([]planner.Explanation{own}, chain...)), err
}

func ending(t *types.Task) string {
	switch {
	case t.ReusedFrom != "":
		return "passed, by the result of an equal task"
	case t.Status == types.TaskSuccess:
		return "passed"
	case t.Reason == types.ReasonCanceled && t.CanceledBy != "":
		return "was stopped, since " + string(t.CanceledBy) + " canceled its job"
	case t.Failed():
		return "failed (" + report.Ending(t) + ")"
	}
	return "ended without a result (" + report.Ending(t) + ")"
}

// explainJobNamed takes the commit's newest job of that name, of any kind.
func (a *API) explainJobNamed(ctx context.Context, state types.RepoState, name types.JobName) (*pb.ExplainResponse, error) {
	jobs, err := a.jobsAt(ctx, db.JobQuery{Repo: state.Repo, Commits: []types.CommitID{state.Commit}})
	if err != nil {
		return nil, err
	} else if i := slices.IndexFunc(jobs, func(j *types.Job) bool { return j.Name == name }); i >= 0 {
		return a.explainJob(ctx, jobs[i])
	}
	return responseFor(state, []planner.Explanation{{
		Task: types.TaskName(name), State: planner.NotNeeded, Summary: "This job does not start by itself at this commit. Trigger it to run it.",
	}}), nil
}

func (a *API) explainJob(ctx context.Context, job *types.Job) (*pb.ExplainResponse, error) {
	all, err := a.Requests.ExplainJob(ctx, job)
	if len(all) == 0 && err == nil {
		all, err = a.explainFromRecords(ctx, job)
	}
	response := responseFor(job.RepoState, all)
	response.Job = jobOf(job)
	return response, err
}

// explainFromRecords is for a job that the planner has let go of.
func (a *API) explainFromRecords(ctx context.Context, job *types.Job) (all []planner.Explanation, _ error) {
	graph, graphErr := a.graphOf(ctx, job)
	stored, err := a.DB.Tasks(ctx, db.TaskQuery{Repo: job.Repo, Commits: []types.CommitID{job.Commit}})
	last := map[types.TaskKey]*types.Task{}
	for _, t := range stored {
		last[t.TaskKey] = t
	}
	for _, node := range graph {
		x := planner.Explanation{Task: types.TaskName(node.Name), State: planner.NotNeeded, Summary: "The job ended before it ran."}
		if t := last[job.TaskKey(x.Task)]; t != nil {
			x.State, x.Attempt, x.Summary = planner.Failed, t.ID, "It "+ending(t)+"."
			if t.Status == types.TaskSuccess {
				x.State = planner.Succeeded
			} else if !t.Failed() {
				x.State = finished
			}
		} else if !job.Status.Done() {
			x.Summary = "The commit has left the window. Trigger the job to run it."
		}
		all = append(all, x)
	}
	return all, cmp.Or(graphErr, err)
}
