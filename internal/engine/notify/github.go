package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	apiVersion = "2022-11-28"
	// GitHub asks for a pause of a second between two writes, and accepts 500 writes in an hour. We allow a burst of
	// 100 of those, and spread the rest evenly.
	gitHubPause  = time.Second
	gitHubHourly = 500
	gitHubBurst  = 100
	// defaultLimitWait is how long GitHub wants us to wait after a rate limit that names no time.
	defaultLimitWait    = time.Minute
	maxDescriptionRunes = 140
)

// GitHub says where a repository's commit statuses go.
type GitHub struct{ APIURL, Repository, Context, Token string }

// status is the body of "create a commit status".
type status struct {
	State       string `json:"state"`
	TargetURL   string `json:"target_url"`
	Description string `json:"description"`
	Context     string `json:"context"`
}

// Reports says whether a repository's commits get statuses.
func (o *Outbox) Reports(repo types.Repo) bool { return o.GitHub[repo] != GitHub{} }

func gitHubTarget(repo types.Repo) string { return "github " + string(repo) }

// Report returns the one status that sums up the jobs of a commit, or of a try run.
// With a status for each job, a single commit could use up an hour's calls.
//
// notTried names the default jobs that a try run lacks. A branch rule may require the status, so it stays pending
// until those have passed too.
func (o *Outbox) Report(state types.RepoState, jobs []types.Job, notTried ...string) (notice *db.Notice, pending bool) {
	s := status{Context: o.GitHub[state.Repo].Context}
	query := url.Values{"repo": {string(state.Repo)}}
	if state.IsTry() {
		s.Context += "/try"
		query.Set("ref", string(state.Patch.Ref))
	}
	s.TargetURL = o.BaseURL + "/commits/" + string(state.Commit) + "?" + query.Encode()
	s.State, s.Description = summarize(jobs)
	if s.State == "success" && len(notTried) > 0 {
		s.State = "pending"
		s.Description = "Not tried yet: " + strings.Join(notTried, ", ")
	}
	// GitHub refuses characters outside Unicode's Basic Multilingual Plane, such as most emoji.
	text := slices.DeleteFunc([]rune(s.Description), func(r rune) bool { return r > 0xFFFF })
	if len(text) > maxDescriptionRunes {
		text = append(text[:maxDescriptionRunes-1], '…')
	}
	s.Description = string(text)
	notice = &db.Notice{Target: gitHubTarget(state.Repo), Subject: string(state.Commit) + " " + s.Context, Body: marshal(s), Created: time.Now().UTC()}
	return notice, s.State == "pending"
}

// mergeRef matches the ref at which GitHub keeps a pull request merged into its target.
var mergeRef = regexp.MustCompile(`^refs/pull/\d+/merge$`)

// secondParent, after the commit in a notice's subject, sends the status to that commit's second parent.
const secondParent = "^2"

// CopyForPullRequest returns a copy of a try run's status for the head of its pull request, if the run is of a merge
// ref, and otherwise nil. GitHub shows a pull request only the statuses of its head, which is the second parent of the
// merge. The copy has a context of its own, so that a run of the head alone cannot overwrite it.
func (o *Outbox) CopyForPullRequest(state types.RepoState, notice *db.Notice) *db.Notice {
	var s status
	if !mergeRef.MatchString(string(state.Patch.Ref)) || json.Unmarshal([]byte(notice.Body), &s) != nil {
		return nil
	}
	s.Context += "-merge"
	return &db.Notice{Target: notice.Target, Subject: string(state.Commit) + secondParent + " " + s.Context, Body: marshal(s), Created: notice.Created}
}

// summarize returns the state and the description of a commit status. A merge may depend on that status, so it is
// never a success while a job was canceled or was not allowed to run. The one exception is a job that nobody canceled:
// its head-only task belongs to a newer commit, and it is left out.
func summarize(jobs []types.Job) (state, description string) {
	names, leftOut := map[types.JobStatus][]string{}, 0
	slices.SortFunc(jobs, func(a, b types.Job) int { return cmp.Compare(a.Name, b.Name) })
	for _, job := range jobs {
		if job.Status == types.JobCanceled && job.CanceledBy == "" {
			leftOut++
		} else {
			names[job.Status] = append(names[job.Status], string(job.Name))
		}
	}
	list := func(status types.JobStatus) string { return strings.Join(names[status], ", ") }
	switch {
	case names[types.JobFailure] != nil:
		return "failure", "Failed: " + list(types.JobFailure)
	case names[types.JobMishap] != nil:
		return "error", "Could not finish: " + list(types.JobMishap)
	case names[types.JobInProgress] != nil:
		return "pending", "Testing"
	case names[types.JobCanceled] != nil:
		return "error", "Canceled: " + list(types.JobCanceled)
	}
	return "success", fmt.Sprintf("%d of %d jobs passed", len(jobs)-leftOut, len(jobs))
}

// rateLimits keeps the calls that are made with one token within what GitHub allows.
type rateLimits struct {
	pause, hourly *rate.Limiter
	blockedUntil  atomic.Pointer[time.Time]
}

func (a *rateLimits) wait(ctx context.Context) {
	if until := a.blockedUntil.Load(); until != nil {
		retry.Sleep(ctx, time.Until(*until))
	}
	// These fail only when ctx ends, and the call that follows then fails too.
	_ = a.hourly.Wait(ctx)
	_ = a.pause.Wait(ctx)
}

func (o *Outbox) addGitHub() {
	limitsByToken := map[string]*rateLimits{}
	for repo, g := range o.GitHub {
		if limitsByToken[g.Token] == nil {
			limitsByToken[g.Token] = &rateLimits{
				pause:  rate.NewLimiter(rate.Every(gitHubPause), 1),
				hourly: rate.NewLimiter(rate.Every(time.Hour/(gitHubHourly-gitHubBurst)), gitHubBurst),
			}
		}
		a := limitsByToken[g.Token]
		o.queues[gitHubTarget(repo)] = &queue{
			log: o.Log.With("github", g.Repository), awaitTurn: a.wait,
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error {
				return o.createStatus(ctx, repo, a, notice)
			},
		}
	}
}

func (o *Outbox) createStatus(ctx context.Context, repo types.Repo, a *rateLimits, notice *db.Notice) error {
	g := o.GitHub[repo]
	commit, _, _ := strings.Cut(notice.Subject, " ")
	// The parent is looked up only now, because the loop that created the notice must not wait for git.
	if strings.HasSuffix(commit, secondParent) {
		parent, err := o.Resolve(ctx, repo, commit)
		if err != nil {
			// Retries would hold up every later status of the repository.
			return retry.Permanent(fmt.Errorf("find the head of the pull request: %w", err))
		}
		commit = string(parent)
	}
	header, err := o.post(ctx, g.APIURL+"/repos/"+g.Repository+"/statuses/"+commit, http.Header{
		"Authorization": {"Bearer " + g.Token}, "Accept": {"application/vnd.github+json"}, "X-Github-Api-Version": {apiVersion},
	}, []byte(notice.Body))
	answer, _ := errors.AsType[responseError](err)
	if reset, bad := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); bad == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		answer.retryAfter = max(answer.retryAfter, min(time.Until(time.Unix(reset, 0))+time.Second, maxRetryAfter))
	}
	limited := answer.code == http.StatusTooManyRequests ||
		answer.code == http.StatusForbidden && (answer.retryAfter > 0 || strings.Contains(strings.ToLower(answer.body), "rate limit"))
	if limited && answer.retryAfter <= 0 {
		answer.retryAfter = defaultLimitWait
	}
	if answer.retryAfter > 0 {
		a.blockedUntil.Store(new(time.Now().Add(answer.retryAfter)))
	}
	switch {
	case limited:
		answer.blamesRequest = false
		return answer
	case answer.code == http.StatusUnprocessableEntity: // The commit is unknown, or has 1,000 statuses already.
		return retry.Permanent(err)
	}
	return err
}
