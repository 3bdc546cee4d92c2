package window

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// An attempt in a stretch decides jobs at all of the stretch's commits. Each of those jobs gets a record, as if the
// attempt were its own, because the record is what gives a commit its status on a git host.

// recountedTask is a task of a stretch whose attempts have changed since its jobs were settled.
type recountedTask struct {
	stretch *stretch
	name    types.TaskName
}

// unsettle notes that the commit has joined or left a stretch, so that any of its results may have changed.
func (c *Commit) unsettle() { c.isUnsettled, c.repo.hasUnsettled = true, true }

// followSharedRecount passes the change in a task's attempts on to the other commits of its stretch.
func (c *Commit) followSharedRecount(t *spec.Task) {
	s := c.stretchOf(t)
	if s == nil {
		return
	}
	var file *catalog.File
	for _, other := range s.commits {
		there := other.Task(t.Name)
		c.repo.clock.expect(other.RetryTime(there))
		// The task may have other dependants in another tasks file.
		if other.TasksFile() != file {
			file = other.TasksFile()
			file.MarkAffectedStale(there, true)
		}
	}
	c.repo.recounted = append(c.repo.recounted, recountedTask{s, t.Name})
}

// SettleSharedJobs brings the jobs up to date that depend on attempts at other commits. It must follow each Recount and
// each SetCommits, but only once the stored jobs of new commits have been restored.
func (r *Repo) SettleSharedJobs(now time.Time) {
	if r.hasUnsettled {
		for _, c := range r.commits {
			if c.isUnsettled {
				c.settleAfterRegrouping(now)
			}
		}
		// That has covered every commit of every stretch.
		r.hasUnsettled, r.recounted = false, nil
	}
	for _, changed := range r.recounted {
		for _, c := range changed.stretch.commits {
			t := c.Task(changed.name)
			c.SettleJobsOf(now, t)
			c.noteOrigins(t.Jobs)
		}
	}
	r.recounted = nil
}

// SettleSharedJobs calls the method of that name for each repository.
func (s *Set) SettleSharedJobs(now time.Time) {
	for _, r := range s.repos {
		r.SettleSharedJobs(now)
	}
}

func (c *Commit) settleAfterRegrouping(now time.Time) {
	c.isUnsettled = false
	for _, t := range c.File.Tasks {
		lacksRecord := func(j *spec.Job) bool { return !c.HasRecord(j) && c.hasJob(j) }
		if c.stretchOf(t) != nil && len(c.Runs(t).Attempts()) > 0 && slices.ContainsFunc(t.Jobs, lacksRecord) {
			c.SettleJobsOf(now, t)
		}
	}
	c.settleAllJobs(now)
	c.noteOrigins(c.File.Jobs)
}

// noteOrigins writes into the records of some jobs from which commit their results stand.
func (c *Commit) noteOrigins(jobs []*spec.Job) {
	for _, j := range jobs {
		job := c.record(j)
		if job == nil {
			continue
		}
		if from := c.idUnlessSelf(c.JobOrigin(j)); from != job.StandsFrom {
			job.StandsFrom = from
			c.repo.changes.AddJob(job)
		}
	}
}

// AtOrigin returns a job as it is at the last commit that changed its paths, so that nobody is told of a failure at a
// commit that cannot have caused it. It returns the job itself if the other has no record, or another status.
func (c *Commit) AtOrigin(job types.Job) types.Job {
	origin := c.newestOver(c.File.Job(job.Name), func(t *spec.Task) *Commit { return c.Origin(t.Name) })
	j := origin.File.Job(job.Name)
	if origin == c || j == nil || !origin.HasRecord(j) || origin.EffectiveStatus(j) != job.Status {
		return job
	}
	there := origin.Job(j)
	there.Status = job.Status
	return there
}
