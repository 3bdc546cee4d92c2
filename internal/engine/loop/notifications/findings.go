package notifications

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// reviewPause is how many times as long as a review has taken the next one is put off. A review looks at the whole
// window, and this keeps reviews to about a twentieth of the loop's time.
const reviewPause = 20

// findingKey identifies a failing job or a culprit. It is part of the stored format. Its lines are the kind, the
// repository, and then what identifies a finding of that kind.
type findingKey string

const (
	jobFinding     = "job"
	tagJobFinding  = "tag job"
	culpritFinding = "culprit"
)

func newFindingKey(kind string, repo types.Repo, more ...string) findingKey {
	return findingKey(strings.Join(append([]string{kind, string(repo)}, more...), "\n"))
}

// FindingsChanged makes the next Review look at the verdicts and the culprits again.
func (n *Notifications) FindingsChanged() { n.findingsChanged = true }

// Review announces new culprits, and the jobs that have begun to fail or to pass on a branch.
func (n *Notifications) Review() {
	began := time.Now()
	if n.options.Outbox == nil || !n.findingsChanged || began.Before(n.nextReview) {
		return
	}
	standing := n.announceCulprits()
	n.announceOutages(standing)
	n.announceRetractions(standing)
	n.announceShifts(standing)
	n.announceSteps(standing)
	for repo, snapshot := range n.options.Repos.Snapshots() {
		for _, branch := range snapshot.Branches {
			for _, job := range n.options.Planner.HealthOf(repo, branch.Head, snapshot.Main(), branch.Name).Verdicts {
				n.announceVerdict(branch, &job)
			}
		}
	}
	for key := range n.announced {
		if !standing[key] && n.canForget(key) {
			n.setAnnounced(key, false)
		}
	}
	n.findingsChanged = false
	n.nextReview = began.Add(reviewPause * time.Since(began))
}

// announceCulprits returns the keys of all culprits that stand, whether or not they are new.
func (n *Notifications) announceCulprits() map[findingKey]bool {
	standing := map[findingKey]bool{}
	for _, c := range n.options.Planner.Culprits() {
		if c.Kind == planner.CulpritBeforeWindow || c.Allowed {
			continue
		}
		key := newFindingKey(culpritFinding, c.Repo, string(c.Task), string(c.Commits[len(c.Commits)-1]), string(c.Kind))
		standing[key] = true
		// While a culprit stands unfixed, it may turn out to have broken the tests of further owners.
		if !n.announced[key] || !c.Fixed && n.options.Outbox.HasOwners() {
			n.announceStanding(key, notify.Event{Type: notify.CulpritFound, Repo: c.Repo, Culprit: &c, Evidence: n.options.Planner.Evidence(c)})
		}
	}
	return standing
}

// announceVerdict announces a job's first failure on a branch, and its first pass after a failure.
func (n *Notifications) announceVerdict(branch repowatch.Branch, job *types.Job) {
	n.announceOutcome(newFindingKey(jobFinding, job.Repo, branch.Name, string(job.Name)), branch.Name, job)
}

// announceTagVerdict announces the first failure of a tag's job, and a pass if somebody runs it again. Each commit
// that the tag is moved to counts as another tag.
func (n *Notifications) announceTagVerdict(job *types.Job) {
	n.announceOutcome(newFindingKey(tagJobFinding, job.Repo, string(job.Refs.Tag), string(job.Commit), string(job.Name)), "", job)
}

func (n *Notifications) announceOutcome(key findingKey, branch string, job *types.Job) {
	if !job.Status.Done() || job.Status == types.JobCanceled {
		return
	}
	if job.Status != types.JobSuccess {
		n.announceStanding(key, n.jobEvent(notify.JobFailing, branch, job))
	} else if n.announced[key] {
		n.announceEnd(key, n.jobEvent(notify.JobFixed, branch, job))
	}
}

func (n *Notifications) setAnnounced(key findingKey, announced bool) {
	n.options.Writer.SetAnnounced(string(key), announced)
	if announced {
		n.announced[key] = true
	} else {
		delete(n.announced, key)
		n.forgetOwners(key)
	}
}

// canForget reports whether a finding that is not a standing culprit can be dropped. Nothing is dropped before its
// repository has been read. A failing job is kept while both the job and its branch exist, or its tag stays, so that its next
// pass is announced as a fix.
func (n *Notifications) canForget(key findingKey) bool {
	lines := strings.Split(string(key), "\n")
	snapshot := n.options.Repos.Snapshot(types.Repo(lines[1]))
	if snapshot == nil {
		return false
	}
	if lines[0] == tagJobFinding {
		return snapshot.Tags == nil || snapshot.Tags.Trusted[types.Ref(lines[2])] != types.CommitID(lines[3])
	}
	if lines[0] != jobFinding {
		return true
	}
	branch, job := lines[2], types.JobName(lines[3])
	return !slices.ContainsFunc(snapshot.Branches, func(b repowatch.Branch) bool {
		file, err := snapshot.Files[b.Head].Usable()
		return b.Name == branch && (err != nil || file.Job(job) != nil)
	})
}
