package loop

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxJobsOfATry bounds what one push by a stranger can start.
	maxJobsOfATry = 5000
	// unusableFile names the one job of a try ref whose tasks file gives none.
	unusableFile types.JobName = "(tasks file)"
)

// DefaultTryJobs returns the jobs that a try run has, unless it names some.
func DefaultTryJobs(file *spec.File) []*spec.Job {
	return slices.DeleteFunc(slices.Clone(file.Jobs), func(j *spec.Job) bool { return !j.TriedByDefault() })
}

// followTryRefs starts the jobs of the try refs that have moved, and cancels those of the refs that are gone.
func (s *session) followTryRefs(repo types.Repo, before, snapshot *repowatch.Snapshot) error {
	isGone := func(state types.RepoState) bool {
		change, _ := repowatch.ChangeOf(state.Patch.Ref)
		return state.Repo == repo && state.Patch.Untrusted && !snapshot.Changes[change].IsTry() && (before == nil || before.Changes[change].IsTry())
	}
	for _, job := range s.planner.OpenJobs() {
		// One that was asked for need not be of a try ref at all.
		if isGone(job.RepoState) && (before != nil || job.RequestedBy == types.TheScheduler) {
			s.cancelJob(job.ID, types.TheScheduler, "its ref is gone, or no longer one of try_refs")
		}
	}
	s.stopLeftovers(types.TheScheduler, func(t *types.Task) bool { return before != nil && isGone(t.RepoState) })
	for _, try := range snapshot.Tries {
		if before != nil && slices.ContainsFunc(before.Tries, func(old repowatch.Try) bool { return old.RepoState == try.RepoState }) {
			continue
		}
		if err := s.tryByItself(try, before != nil); err != nil {
			return err
		}
	}
	return nil
}

// tryByItself makes the jobs that the state has not had yet. An error is the store's.
func (s *session) tryByItself(try repowatch.Try, hasMoved bool) error {
	earlier, err := s.lastTryJobs(try.RepoState)
	if err != nil {
		return err
	}
	// What a restart sees again is no newer push.
	if hasMoved || len(earlier) == 0 {
		s.supersede(try.RepoState)
	}
	sub := Submission{RepoState: try.RepoState, By: types.TheScheduler}
	var problem error
	if sub.File, problem = try.File.Usable(); problem == nil {
		sub.Jobs = slices.DeleteFunc(DefaultTryJobs(sub.File), func(j *spec.Job) bool {
			last := earlier[j.Name]
			return last != nil && (last.CanceledBy != types.TheScheduler || last.Detail == s.objectionTo(sub, j))
		})
		if problem = s.checkRoom(len(sub.Jobs)); len(sub.Jobs) > maxJobsOfATry {
			problem = fmt.Errorf("the tasks file has more than the limit of %d jobs for a try ref", maxJobsOfATry)
		}
	}
	if problem == nil {
		_, err = s.addTryJobs(sub, false)
	} else if earlier[unusableFile] == nil {
		s.addEnded(sub, unusableFile, types.JobMishap, fmt.Sprintf("%.2000s", problem))
	}
	return err
}

// try makes the try jobs that somebody has asked for. One that is under way is returned as it is, and one that has ended runs anew.
func (s *session) try(sub Submission) (jobs []*types.Job, err error) {
	if !slices.ContainsFunc(sub.Jobs, func(j *spec.Job) bool { return s.objectionTo(sub, j) == "" }) {
		return nil, errorf(ErrNotNow, "%s", s.objectionTo(sub, sub.Jobs[0]))
	}
	earlier, err := s.lastTryJobs(sub.RepoState)
	if s.broken = err; err != nil {
		return nil, err
	}
	s.supersede(sub.RepoState)
	first, again := sub, sub
	first.Jobs, again.Jobs = nil, nil
	for _, j := range sub.Jobs {
		switch last := earlier[j.Name]; {
		case last == nil:
			first.Jobs = append(first.Jobs, j)
		case last.Status.Done():
			again.Jobs = append(again.Jobs, j)
		default:
			jobs = append(jobs, last)
		}
	}
	for i, some := range []Submission{first, again} {
		made, err := s.addTryJobs(some, i == 1)
		if s.broken = err; err != nil {
			return nil, err
		}
		jobs = append(jobs, made...)
	}
	return jobs, nil
}

// addTryJobs also records the jobs that may not run, so that people can see why.
func (s *session) addTryJobs(sub Submission, isolated bool) (jobs []*types.Job, err error) {
	sub.Jobs = slices.DeleteFunc(slices.Clone(sub.Jobs), func(j *spec.Job) bool {
		objection := s.objectionTo(sub, j)
		if objection != "" {
			jobs = append(jobs, s.addEnded(sub, j.Name, types.JobCanceled, objection))
		}
		return objection != ""
	})
	var shared []*types.Task
	if !isolated && len(sub.Jobs) > 0 {
		ctx, cancel := s.storeContext()
		defer cancel()
		if shared, err = s.DB.Tasks(ctx, db.TaskQuery{Repo: sub.Repo, Commits: []types.CommitID{sub.Commit}}); err != nil {
			return nil, err
		}
	}
	jobs = append(jobs, s.addJobs(sub, types.JobTry, isolated)...)
	s.planner.Restore(s.now(), planner.Records{Tasks: slices.DeleteFunc(shared, func(t *types.Task) bool { return t.RepoState != sub.RepoState })})
	return jobs, nil
}

func (s *session) objectionTo(sub Submission, j *spec.Job) string {
	for _, t := range j.Tasks {
		if p := s.pools[t.Dimensions.Pool()]; sub.Patch.Untrusted && (p == nil || !p.AllowTry) {
			return notAllowed(t.Dimensions.Pool()).Error()
		}
	}
	return ""
}

func notAllowed(pool types.Pool) error {
	return fmt.Errorf("pool %q runs the code of a pull request or a try ref, which anyone may have written, only with allow_try", pool)
}

// addEnded stores a try job that is over before it began.
func (s *session) addEnded(sub Submission, name types.JobName, status types.JobStatus, detail string) *types.Job {
	job := s.newJob(sub, name, types.JobTry)
	if job.Status, job.Detail, job.Finished = status, detail, job.Created; status == types.JobCanceled {
		job.CanceledBy = types.TheScheduler
	}
	s.ended = append(s.ended, job)
	return job
}

// supersede cancels the jobs of a change's older versions.
func (s *session) supersede(state types.RepoState) {
	change, patchset := repowatch.ChangeOf(state.Patch.Ref)
	isOlder := func(other types.RepoState) bool {
		itsChange, itsPatchset := repowatch.ChangeOf(other.Patch.Ref)
		return other.Repo == state.Repo && other != state && itsChange == change && itsPatchset <= patchset
	}
	for _, job := range s.planner.OpenJobs() {
		if isOlder(job.RepoState) {
			s.cancelJob(job.ID, types.TheScheduler, "a newer push, "+state.Commit.Short()+", takes its place")
		}
	}
	s.stopLeftovers(types.TheScheduler, func(t *types.Task) bool { return isOlder(t.RepoState) })
}

// lastTryJobs returns a state's newest job of each name. It first stores all that the planner may have forgotten.
func (s *session) lastTryJobs(state types.RepoState) (map[types.JobName]*types.Job, error) {
	if err := s.save(); err != nil {
		return nil, err
	}
	return s.storedTryJobs(state)
}

func (s *session) storedTryJobs(state types.RepoState) (map[types.JobName]*types.Job, error) {
	ctx, cancel := s.storeContext()
	defer cancel()
	jobs, err := s.DB.Jobs(ctx, db.JobQuery{Repo: state.Repo, Commits: []types.CommitID{state.Commit}, Requests: true})
	last := map[types.JobName]*types.Job{}
	for _, job := range jobs {
		if job.RepoState == state {
			last[job.Name] = job
		}
	}
	return last, err
}
