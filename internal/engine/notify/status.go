package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxDescriptionRunes keeps a stored status small. A host may shorten it further.
	maxDescriptionRunes = 1000
	// maxWaitForMirror is how long a status is kept while git cannot find its commit, as when the mirror is being cloned
	// again. It is short, because the status holds up every later one of the repository.
	maxWaitForMirror = 5 * time.Minute
)

// Reports says whether a repository's commits get statuses.
func (o *Outbox) Reports(repo types.Repo) bool {
	_, found := o.Hosts[repo]
	return found
}

// Report returns the one status that sums up the jobs of a commit, or of a try run.
// With a status for each job, a single commit could use up an hour's calls.
//
// notTried names the default jobs that a try run lacks. A branch rule may require the status, so it stays pending
// until those have passed too.
func (o *Outbox) Report(state types.RepoState, jobs []types.Job, notTried ...string) (notice *db.Notice, pending bool) {
	s := storedStatus{Status: githost.Status{Context: o.Hosts[state.Repo].Context, RerunToken: string(state.Patch.Ref)}}
	query := url.Values{"repo": {string(state.Repo)}}
	if state.IsTry() {
		s.Context += "/try"
		query.Set("ref", string(state.Patch.Ref))
	}
	s.URL = o.BaseURL + "/commits/" + string(state.Commit) + "?" + query.Encode()
	s.State, s.Description = summarize(jobs)
	if s.State == githost.Success && len(notTried) > 0 {
		s.State = githost.Pending
		s.Description = "Not tried yet: " + strings.Join(notTried, ", ")
	}
	if s.State == githost.Failure && o.Hosts[state.Repo].FailedTests != nil {
		s.Tested = &jobs[0].RepoState
	}
	s.Description = githost.Shorten(s.Description+describeStanding(jobs), maxDescriptionRunes)
	notice = &db.Notice{Target: hostTarget(state.Repo), Subject: string(state.Commit) + " " + s.Context, Body: marshal(s), Created: time.Now().UTC()}
	return notice, s.State == githost.Pending
}

// mergeRef matches the ref at which GitHub keeps a pull request merged into its target.
var mergeRef = regexp.MustCompile(`^refs/pull/\d+/merge$`)

// secondParent, after the commit in a notice's subject, sends the status to that commit's second parent.
const secondParent = "^2"

// CopyForPullRequest returns a copy of a try run's status for the head of its pull request, if the run is of a merge
// ref, and otherwise nil. GitHub shows a pull request only the statuses of its head, which is the second parent of the
// merge. The copy has a context of its own, so that a run of the head alone cannot overwrite it.
func (o *Outbox) CopyForPullRequest(state types.RepoState, notice *db.Notice) *db.Notice {
	var s storedStatus
	if !mergeRef.MatchString(string(state.Patch.Ref)) || json.Unmarshal([]byte(notice.Body), &s) != nil {
		return nil
	}
	s.Context += "-merge"
	return &db.Notice{Target: notice.Target, Subject: string(state.Commit) + secondParent + " " + s.Context, Body: marshal(s), Created: notice.Created}
}

// summarize returns the state and the description of a commit status. A merge may depend on that status, so it is
// never a success while a job was canceled or was not allowed to run. The one exception is a job that nobody canceled:
// its head-only task belongs to a newer commit, and it is left out.
func summarize(jobs []types.Job) (state githost.StatusState, description string) {
	names, leftOut := map[types.JobStatus][]string{}, 0
	// inherited names the jobs that fail on the change's target too.
	var inherited []string
	// excused names the jobs that have passed without one of their tasks.
	var excused []string
	slices.SortFunc(jobs, func(a, b types.Job) int { return cmp.Compare(a.Name, b.Name) })
	for _, job := range jobs {
		if job.Status == types.JobCanceled && job.CanceledBy == "" {
			leftOut++
			continue
		}
		name := string(job.Name)
		if job.AlsoFailsAt != "" {
			inherited = append(inherited, name)
			continue
		}
		if job.Status == types.JobFailure && job.Detail != "" {
			name += " (" + strings.TrimSuffix(job.Detail, " failed") + ")"
		}
		if job.Status == types.JobSuccess && strings.HasPrefix(job.Detail, planner.AllowedFailurePrefix) {
			excused = append(excused, name)
		}
		names[job.Status] = append(names[job.Status], name)
	}
	list := func(status types.JobStatus) string { return strings.Join(names[status], ", ") }
	switch {
	case names[types.JobFailure] != nil && inherited != nil:
		return githost.Failure, "Failed: " + list(types.JobFailure) + ". Failed on the target too: " + strings.Join(inherited, ", ")
	case inherited != nil:
		return githost.Failure, "Failed on the target too, so not by this change: " + strings.Join(inherited, ", ")
	case names[types.JobFailure] != nil:
		return githost.Failure, "Failed: " + list(types.JobFailure)
	case names[types.JobMishap] != nil:
		return githost.Errored, "Could not finish: " + list(types.JobMishap)
	case names[types.JobInProgress] != nil:
		return githost.Pending, "Testing"
	case names[types.JobCanceled] != nil:
		return githost.Errored, "Canceled: " + list(types.JobCanceled)
	case excused != nil:
		return githost.Success, fmt.Sprintf("%d of %d jobs passed, with allowed failures in %s", len(jobs)-leftOut, len(jobs), strings.Join(excused, ", "))
	}
	return githost.Success, fmt.Sprintf("%d of %d jobs passed", len(jobs)-leftOut, len(jobs))
}

// commitOf returns the commit that a notice's status is for.
func (o *Outbox) commitOf(ctx context.Context, repo types.Repo, notice *db.Notice) (types.CommitID, error) {
	revision, _, _ := strings.Cut(notice.Subject, " ")
	if !strings.HasSuffix(revision, secondParent) {
		return types.CommitID(revision), nil
	}
	// The parent is looked up only now, because the loop that created the notice must not wait for git.
	parent, err := o.Resolve(ctx, repo, revision)
	if err == nil {
		return parent, nil
	}
	err = fmt.Errorf("find the head of the pull request: %w", err)
	if time.Since(notice.Created) > maxWaitForMirror {
		return "", retry.Permanent(err)
	}
	return "", err
}
