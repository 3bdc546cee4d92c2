package loop

import (
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// startPeriodic makes the jobs whose time has come, at the head of the main
// branch. Each is stored along with its clock, so none is lost or made twice;
// and all the runs that were missed are made up by one.
func (s *session) startPeriodic() {
	if s.UntilIdle || s.now().Before(s.nextPeriodic) {
		return
	}
	s.nextPeriodic = s.now().Add(time.Hour)
	for repo, snapshot := range s.applied {
		file, err := snapshot.Files[snapshot.Main()].Usable()
		if err != nil {
			continue
		}
		sub := Submission{RepoState: types.RepoState{Repo: repo, Commit: snapshot.Main()}, File: file, By: types.TheScheduler}
		prefix, known := string(repo)+"\n", map[string]bool{}
		for _, j := range file.Jobs {
			if key := prefix + string(j.Name); j.Schedule != nil {
				if known[key] = true; s.isDue(repo, j, key) {
					sub.Jobs = append(sub.Jobs, j)
				}
			}
		}
		for key := range s.clocks {
			if strings.HasPrefix(key, prefix) && !known[key] {
				delete(s.clocks, key)
				put(&s.unsaved.Clocks, key, nil)
			}
		}
		if len(sub.Jobs) > 0 {
			s.addJobs(sub, types.JobPeriodic, true)
		}
	}
}

// isDue also moves the job's clock on. A schedule that is new counts from now.
func (s *session) isDue(repo types.Repo, j *spec.Job, key string) (due bool) {
	clock := s.clocks[key]
	isNew := clock == nil || clock.Schedule != j.Schedule.String()
	if !isNew {
		next := j.Schedule.Next(clock.Until)
		due = !next.IsZero() && !s.now().Before(next) && s.makeWay(repo, j.Name)
	}
	if isNew || due {
		clock = &db.Clock{Schedule: j.Schedule.String(), Until: s.now()}
		put(&s.clocks, key, clock)
		put(&s.unsaved.Clocks, key, clock)
	}
	if next := j.Schedule.Next(clock.Until); !next.IsZero() && next.Before(s.nextPeriodic) {
		s.nextPeriodic = next
	}
	return due
}

// makeWay reports whether a periodic job's last run is over. One that can never end is canceled.
func (s *session) makeWay(repo types.Repo, name types.JobName) bool {
	for _, job := range s.planner.OpenJobs() {
		if job.Kind != types.JobPeriodic || job.Repo != repo || job.Name != name {
			continue
		} else if !s.planner.Stuck(job.ID) {
			return false
		}
		s.cancelJob(job.ID, types.TheScheduler, "it could not run before its next run was due")
	}
	return true
}
