package loop

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// What these methods return may be shared with other callers, and must not be changed.

// Overview is how all repositories stand.
type Overview struct {
	Repos    map[types.Repo]RepoView
	Culprits []Culprit
	Flakes   []planner.Flake
}

// RepoView is a repository that has been read.
type RepoView struct {
	*repowatch.Snapshot
	// Healths follows Branches.
	Healths   []planner.Health
	Obstacles []planner.Obstacle
}

// Culprit is one with an attempt that failed there.
type Culprit struct {
	planner.Culprit
	Evidence types.TaskID
}

// Overview returns how all repositories stand.
func (d *Requests) Overview(ctx context.Context) (*Overview, error) {
	return d.overview.get(ctx, d, struct{}{}, func(s *session) *Overview {
		o := &Overview{Repos: map[types.Repo]RepoView{}, Flakes: s.planner.Flakes()}
		for repo, snapshot := range s.applied {
			view := RepoView{Snapshot: snapshot, Obstacles: s.planner.Obstacles(repo)}
			for _, b := range snapshot.Branches {
				view.Healths = append(view.Healths, s.planner.HealthOf(repo, b.Head, snapshot.Main()))
			}
			o.Repos[repo] = view
		}
		for _, c := range s.planner.Culprits() {
			o.Culprits = append(o.Culprits, Culprit{c, s.planner.Evidence(c)})
		}
		return o
	})
}

// Rows returns the results at some commits.
func (d *Requests) Rows(ctx context.Context, repo types.Repo, commits []types.CommitID) ([]planner.Row, error) {
	return d.rows.get(ctx, d, fmt.Sprint(repo, commits), func(s *session) []planner.Row { return s.planner.Rows(repo, commits) })
}

// Job returns a job that is unfinished or of a scheduled commit, which the store may not have. It returns nil for any other.
func (d *Requests) Job(ctx context.Context, id types.JobID) (*types.Job, error) {
	return ask(ctx, d, func(s *session) *types.Job {
		if job, found := s.planner.Job(id); found {
			return &job
		}
		return nil
	})
}

// JobsAt returns the regular jobs of a scheduled commit.
func (d *Requests) JobsAt(ctx context.Context, repo types.Repo, commit types.CommitID) ([]types.Job, error) {
	return ask(ctx, d, func(s *session) []types.Job { return s.planner.JobsAt(repo, commit) })
}

// ExplainTask is the planner's, with what only the loop knows.
func (d *Requests) ExplainTask(ctx context.Context, key types.TaskKey) ([]planner.Explanation, error) {
	return ask(ctx, d, func(s *session) []planner.Explanation { return s.addCauses(s.planner.ExplainTask(s.now(), key)) })
}

// ExplainJob is the planner's, with what only the loop knows.
func (d *Requests) ExplainJob(ctx context.Context, job *types.Job) ([]planner.Explanation, error) {
	return ask(ctx, d, func(s *session) []planner.Explanation { return s.addCauses(s.planner.ExplainJob(s.now(), job)) })
}

// setback is a call that failed, and will be made again.
type setback struct {
	err  error
	next time.Time
}

func (b *setback) String() string {
	return fmt.Sprintf("%v. The next try is in %v.", b.err, max(0, time.Until(b.next)).Round(time.Second))
}

func (s *session) addCauses(all []planner.Explanation) []planner.Explanation {
	for i := range all {
		x := &all[i]
		switch p, f := s.pools[x.Dimensions.Pool()], s.flights[x.Attempt]; {
		case x.State == planner.Paused:
			pause := s.pauses[p.Name]
			x.Summary = fmt.Sprintf("Pool %q was paused by %s.", p.Name, pause.By)
			if pause.Reason != "" {
				x.Summary += " The reason: " + pause.Reason
			}
		case x.State == planner.Queued && p != nil && p.setback.Load() != nil:
			x.State, x.Summary = planner.BackOff, fmt.Sprintf("Pool %q cannot be listed: %v", p.Name, p.setback.Load())
		case x.State == planner.Queued && p != nil && p.Quota != nil:
			p.explainQuota(x)
		case x.State == planner.Pending && f != nil && !f.triggered() && f.setback.Load() != nil:
			x.State, x.Summary = planner.BackOff, fmt.Sprintf("It has been chosen, and cannot be handed over: %v", f.setback.Load())
		}
	}
	return all
}

// PoolView is how a pool stands.
type PoolView struct {
	Pool
	Pause *types.Pause
	// Trouble says why its executor cannot be used, if so.
	Trouble  string
	Machines []types.Machine
	// Tasks are those of ours that run on each machine of its executor.
	Tasks   map[types.MachineID][]types.TaskID
	Demands []planner.Demand
	// Waits follows Demands, with those of the last few tasks that started.
	Waits [][]time.Duration
}

// Pools returns the configured pools, and then those that only tasks name.
func (d *Requests) Pools(ctx context.Context) ([]PoolView, error) {
	return d.pools.get(ctx, d, struct{}{}, func(s *session) (views []PoolView) {
		for _, config := range s.Pools {
			views = append(views, s.viewOf(s.pools[config.Name]))
		}
		demands := s.planner.Demands(s.now())
		slices.SortFunc(demands, func(a, b planner.Demand) int { return slices.Compare(a.Dimensions, b.Dimensions) })
		for _, demand := range demands {
			i := slices.IndexFunc(views, func(v PoolView) bool { return v.Name == demand.Dimensions.Pool() })
			if i < 0 {
				i, views = len(views), append(views, PoolView{Pool: Pool{Name: demand.Dimensions.Pool()}, Trouble: "tasks ask for this pool, and it is not configured"})
			}
			views[i].Demands = append(views[i].Demands, demand)
			views[i].Waits = append(views[i].Waits, slices.Clone(s.waits[waitKey{demand.Dimensions.String(), demand.Resources}]))
		}
		return views
	})
}

func (s *session) viewOf(p *pool) PoolView {
	view := PoolView{Pool: p.Pool, Pause: s.pauses[p.Name], Machines: p.machines, Tasks: map[types.MachineID][]types.TaskID{}}
	if b := p.setback.Load(); b != nil {
		view.Trouble = b.String()
	}
	for id, f := range s.flights {
		if f.pool == nil || f.pool.Executor != p.Executor {
			continue
		}
		// Where the pool is one machine, a task has its slot from the trigger on.
		if len(p.machines) == 1 && p.OneMachine && f.triggered() {
			view.Tasks[p.machines[0].ID] = append(view.Tasks[p.machines[0].ID], id)
		} else if f.task.Status == types.TaskRunning {
			view.Tasks[f.task.Machine] = append(view.Tasks[f.task.Machine], id)
		}
	}
	return view
}

type waitKey struct {
	dimensions string
	resources  types.Resources
}

func (s *session) noteWait(f *flight, wait time.Duration) {
	const maxWaits, maxKeys = 50, 10_000
	if f.spec == nil || f.task.Purpose == types.PurposeBackfill || s.UntilIdle {
		return
	}
	if len(s.waits) >= maxKeys {
		clear(s.waits)
	}
	key := waitKey{f.spec.Dimensions.String(), f.spec.Resources}
	s.waits[key] = append(s.waits[key][max(0, len(s.waits[key])+1-maxWaits):], wait)
}
