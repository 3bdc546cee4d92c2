package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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
	// GitHub asks for a second between two writes, and takes 500 in an hour.
	gitHubPause, gitHubBurst, gitHubHourly = time.Second, 100, 500
	// limitWait is what it asks for after a rate limit that names no time.
	limitWait          = time.Minute
	longestDescription = 140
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
// One for each job would use up an hour's calls with a single commit.
func (o *Outbox) Report(state types.RepoState, jobs []types.Job) (notice *db.Notice, pending bool) {
	s := status{Context: o.GitHub[state.Repo].Context}
	query := url.Values{"repo": {string(state.Repo)}}
	if state.IsTry() {
		s.Context += "/try"
		query.Set("ref", string(state.Patch.Ref))
	}
	s.TargetURL = o.BaseURL + "/commits/" + string(state.Commit) + "?" + query.Encode()
	s.State, s.Description = sumUp(jobs)
	// It refuses characters beyond the basic plane.
	text := slices.DeleteFunc([]rune(s.Description), func(r rune) bool { return r > 0xFFFF })
	if len(text) > longestDescription {
		text = append(text[:longestDescription-1], '…')
	}
	s.Description = string(text)
	notice = &db.Notice{Target: gitHubTarget(state.Repo), Subject: string(state.Commit) + " " + s.Context, Body: marshal(s), Created: time.Now().UTC()}
	return notice, s.State == "pending"
}

// sumUp lets no run pass with a job that was canceled, or not allowed: a merge may depend on it.
// Only one whose head-only task was for a newer commit is left out.
func sumUp(jobs []types.Job) (state, description string) {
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

// allowance is the rate limits of one token.
type allowance struct {
	pause, hourly *rate.Limiter
	blockedUntil  atomic.Pointer[time.Time]
}

func (a *allowance) wait(ctx context.Context) {
	if until := a.blockedUntil.Load(); until != nil {
		retry.Sleep(ctx, time.Until(*until))
	}
	_, _ = a.hourly.Wait(ctx), a.pause.Wait(ctx) // they fail only with ctx, as the call then does
}

func (o *Outbox) addGitHub() {
	allowances := map[string]*allowance{}
	for repo, g := range o.GitHub {
		if allowances[g.Token] == nil {
			allowances[g.Token] = &allowance{
				pause:  rate.NewLimiter(rate.Every(gitHubPause), 1),
				hourly: rate.NewLimiter(rate.Every(time.Hour/(gitHubHourly-gitHubBurst)), gitHubBurst),
			}
		}
		a := allowances[g.Token]
		o.lanes[gitHubTarget(repo)] = &lane{
			log: o.Log.With("github", g.Repository), pace: a.wait,
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error { return o.createStatus(ctx, g, a, notice) },
		}
	}
}

func (o *Outbox) createStatus(ctx context.Context, g GitHub, a *allowance, notice *db.Notice) error {
	commit, _, _ := strings.Cut(notice.Subject, " ")
	header, err := o.post(ctx, g.APIURL+"/repos/"+g.Repository+"/statuses/"+commit, http.Header{
		"Authorization": {"Bearer " + g.Token}, "Accept": {"application/vnd.github+json"}, "X-Github-Api-Version": {apiVersion},
	}, []byte(notice.Body))
	answer, _ := errors.AsType[answerError](err)
	if reset, bad := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); bad == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		answer.wait = max(answer.wait, min(time.Until(time.Unix(reset, 0))+time.Second, longestWait))
	}
	limited := answer.code == http.StatusTooManyRequests ||
		answer.code == http.StatusForbidden && (answer.wait > 0 || strings.Contains(strings.ToLower(answer.body), "rate limit"))
	if limited && answer.wait <= 0 {
		answer.wait = limitWait
	}
	if answer.wait > 0 {
		a.blockedUntil.Store(new(time.Now().Add(answer.wait)))
	}
	switch {
	case limited:
		answer.refuses = false
		return answer
	case answer.code == http.StatusUnprocessableEntity: // an unknown commit, or one with 1,000 statuses
		return retry.Permanent(err)
	}
	return err
}
