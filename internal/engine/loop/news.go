package loop

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Notices are stored in the same batch as what they tell of, or as the record
// that it has been told. So none is lost in a crash, and none is made twice.

// news is what the session knows of notifications.
type news struct {
	// told is the store's. Its keys are the kind, the repository and more, in lines.
	told map[string]bool
	// reported holds the last commit status of each state.
	reported map[types.RepoState]string
	// tryRuns holds the newest job of each name, for the states whose try jobs are under way.
	tryRuns map[types.RepoState]map[types.JobName]*types.Job
	// untold is set if branches or culprits may have changed. They are not looked at before nextNews.
	untold   bool
	nextNews time.Time
}

func (s *session) queue(notices ...*db.Notice) {
	for _, notice := range notices {
		put(&s.unsaved.Notices, db.NewKey(), notice)
	}
}

// tellOfJobs takes the jobs that are about to be stored.
func (s *session) tellOfJobs(jobs []*types.Job) (err error) {
	changed := map[types.RepoState]bool{}
	for _, job := range jobs {
		if job.Kind == types.JobTry && job.Status.Done() {
			s.queue(s.Outbox.Announce(notify.Event{Type: notify.TryFinished, Repo: job.Repo, Job: job})...)
		}
		if snapshot := s.applied[job.Repo]; job.Kind == types.JobPeriodic && snapshot != nil && len(snapshot.Branches) > 0 {
			s.tellOfVerdict(snapshot.Branches[0], job)
		}
		if !s.Outbox.Reports(job.Repo) {
			continue
		}
		if changed[job.RepoState] = true; job.IsTry() {
			run := s.tryRuns[job.RepoState]
			if run == nil {
				if run, err = s.storedTryJobs(job.RepoState); err != nil {
					return err
				}
				put(&s.tryRuns, job.RepoState, run)
			}
			if last := run[job.Name]; last == nil || !job.Created.Before(last.Created) {
				run[job.Name] = job
			}
		}
	}
	for state := range changed {
		s.report(state)
	}
	return nil
}

// report queues a commit's status, if that is new. Backfill is not worth a call until it has a verdict.
func (s *session) report(state types.RepoState) {
	jobs := s.planner.StandingJobsAt(state.Repo, state.Commit)
	if state.IsTry() {
		jobs = nil
		for _, job := range s.tryRuns[state] {
			if job.Name != unusableFile || len(s.tryRuns[state]) == 1 {
				jobs = append(jobs, *job)
			}
		}
	}
	if len(jobs) == 0 {
		return
	}
	notice, pending := s.Outbox.Report(state, jobs)
	isHead := func(b repowatch.Branch) bool { return b.Head == state.Commit }
	if s.reported[state] != notice.Body && (!pending || state.IsTry() || slices.ContainsFunc(s.applied[state.Repo].Branches, isHead)) {
		put(&s.reported, state, notice.Body)
		s.queue(notice)
	}
	if !slices.ContainsFunc(jobs, func(job types.Job) bool { return !job.Status.Done() }) {
		delete(s.tryRuns, state)
	}
	if len(s.reported) > history.MaxCommits {
		clear(s.reported)
	}
}

// tellOfFindings looks at the whole window, and so keeps to a small share of the time.
func (s *session) tellOfFindings() {
	began := time.Now()
	if s.Outbox == nil || !s.untold || began.Before(s.nextNews) {
		return
	}
	standing := map[string]bool{}
	for _, c := range s.planner.Culprits() {
		if c.Kind != planner.CulpritBeforeWindow {
			key := toldKey("culprit", c.Repo, string(c.Task), string(c.Commits[len(c.Commits)-1]), string(c.Kind))
			standing[key] = true
			s.tell(key, true, notify.Event{Type: notify.CulpritFound, Repo: c.Repo, Culprit: &c, Evidence: s.planner.Evidence(c)})
		}
	}
	for repo, snapshot := range s.applied {
		for _, b := range snapshot.Branches {
			for _, job := range s.planner.HealthOf(repo, b.Head, snapshot.Main()).Verdicts {
				s.tellOfVerdict(b, &job)
			}
		}
	}
	for key := range s.told {
		if !standing[key] && s.isOver(key) {
			delete(s.told, key)
			put(&s.unsaved.Told, key, false)
		}
	}
	s.untold, s.nextNews = false, began.Add(readShare*time.Since(began))
}

func (s *session) tellOfVerdict(b repowatch.Branch, job *types.Job) {
	event := notify.Event{Type: notify.JobFailing, Repo: job.Repo, Branch: b.Name, Job: job}
	if job.Status == types.JobSuccess {
		event.Type = notify.JobFixed
	}
	if job.Status.Done() && job.Status != types.JobCanceled {
		s.tell(toldKey("job", job.Repo, b.Name, string(job.Name)), event.Type == notify.JobFailing, event)
	}
}

func toldKey(kind string, repo types.Repo, more ...string) string {
	return strings.Join(append([]string{kind, string(repo)}, more...), "\n")
}

func (s *session) tell(key string, stands bool, event notify.Event) {
	if s.told[key] == stands {
		return
	}
	put(&s.unsaved.Told, key, stands)
	if put(&s.told, key, true); !stands {
		delete(s.told, key)
	}
	s.queue(s.Outbox.Announce(event)...)
}

// isOver reports whether a key that is no standing culprit's can be forgotten. A failing job's lasts as long as the job and its branch.
func (s *session) isOver(key string) bool {
	parts := strings.Split(key, "\n")
	snapshot := s.applied[types.Repo(parts[1])]
	if snapshot == nil || parts[0] != "job" {
		return snapshot != nil
	}
	return !slices.ContainsFunc(snapshot.Branches, func(b repowatch.Branch) bool {
		file, err := snapshot.Files[b.Head].Usable()
		return b.Name == parts[2] && (err != nil || file.Job(types.JobName(parts[3])) != nil)
	})
}
