package jobs

import (
	"maps"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// maxPeriodicSleep is the longest time between two looks at the schedules.
const maxPeriodicSleep = time.Hour

// Periodic starts the jobs that have a cron schedule, at the head of the main branch.
//
// Each such job has a stored clock, which says until when its schedule has been served. A run is stored in the same
// batch as its clock, so a crash neither loses a run nor repeats one. However many runs were missed while the
// service was down, one run makes up for them. A Periodic is for the loop's goroutine only.
type Periodic struct {
	jobs *Jobs
	// clocks are by repository and job name, with a newline between the two.
	clocks map[string]*db.Clock
	// nextCheck is the earliest time at which any job can be due.
	nextCheck time.Time
}

// NewPeriodic continues from the stored clocks.
func NewPeriodic(jobs *Jobs, stored db.State) *Periodic {
	p := &Periodic{jobs: jobs, clocks: map[string]*db.Clock{}}
	maps.Copy(p.clocks, stored.Clocks)
	return p
}

// SchedulesChanged makes StartDue read the schedules again, since a new commit may have changed them.
func (p *Periodic) SchedulesChanged() { p.nextCheck = time.Time{} }

// StartDue creates the jobs whose time has come.
func (p *Periodic) StartDue() {
	now := p.jobs.options.Now()
	if now.Before(p.nextCheck) {
		return
	}
	p.nextCheck = now.Add(maxPeriodicSleep)
	for repo, snapshot := range p.jobs.options.Repos.Snapshots() {
		p.startDueIn(repo, snapshot)
	}
}

func (p *Periodic) startDueIn(repo types.Repo, snapshot *repowatch.Snapshot) {
	file, err := snapshot.Files[snapshot.Main()].Usable()
	if err != nil {
		// The clocks stay, so that a missed run is made up for once the file is repaired.
		return
	}
	sub := Submission{RepoState: types.RepoState{Repo: repo, Commit: snapshot.Main()}, File: file, By: types.TheScheduler}
	sub.Refs.Branch = snapshot.MainRef()
	prefix := string(repo) + "\n"
	inUse := map[string]bool{}
	for _, j := range file.Jobs {
		if j.Schedule == nil {
			continue
		}
		key := prefix + string(j.Name)
		inUse[key] = true
		if p.advanceClock(repo, j, key) {
			sub.Jobs = append(sub.Jobs, j)
		}
	}
	for key := range p.clocks {
		if strings.HasPrefix(key, prefix) && !inUse[key] {
			delete(p.clocks, key)
			p.jobs.options.Writer.SetClock(key, nil)
		}
	}
	if len(sub.Jobs) > 0 {
		p.jobs.add(sub, types.JobPeriodic, ownTasks)
	}
}

// advanceClock reports whether a job is due, and if so moves its clock to now. A new or changed schedule counts from now.
func (p *Periodic) advanceClock(repo types.Repo, j *spec.Job, key string) (due bool) {
	now := p.jobs.options.Now()
	clock := p.clocks[key]
	isNew := clock == nil || clock.Schedule != j.Schedule.String()
	if !isNew {
		next := j.Schedule.Next(clock.Until)
		due = !next.IsZero() && !now.Before(next) && p.endLastRun(repo, j.Name)
	}
	if isNew || due {
		clock = &db.Clock{Schedule: j.Schedule.String(), Until: now}
		p.clocks[key] = clock
		p.jobs.options.Writer.SetClock(key, clock)
	}
	if next := j.Schedule.Next(clock.Until); !next.IsZero() && next.Before(p.nextCheck) {
		p.nextCheck = next
	}
	return due
}

// endLastRun reports whether a job's last run is over, so that runs do not pile up. It cancels a run that could
// never end, which would otherwise block all later ones.
func (p *Periodic) endLastRun(repo types.Repo, name types.JobName) bool {
	for _, job := range p.jobs.options.Planner.OpenJobs() {
		if job.Kind != types.JobPeriodic || job.Repo != repo || job.Name != name {
			continue
		}
		if !p.jobs.options.Planner.Stuck(job.ID) {
			return false
		}
		p.jobs.cancel(job.ID, types.TheScheduler, "it could not run before its next run was due")
	}
	return true
}
