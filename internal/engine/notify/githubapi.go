package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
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
	defaultLimitWait = time.Minute
	maxRedirects     = 3
)

// rateLimits keeps the calls that are made with one token within what GitHub allows.
type rateLimits struct {
	pause, hourly *rate.Limiter
	blockedUntil  atomic.Pointer[time.Time]
}

func newRateLimits() *rateLimits {
	return &rateLimits{
		pause:  rate.NewLimiter(rate.Every(gitHubPause), 1),
		hourly: rate.NewLimiter(rate.Every(time.Hour/(gitHubHourly-gitHubBurst)), gitHubBurst),
	}
}

func (a *rateLimits) wait(ctx context.Context) {
	if until := a.blockedUntil.Load(); until != nil {
		retry.Sleep(ctx, time.Until(*until))
	}
	// These fail only when ctx ends, and the call that follows then fails too.
	_ = a.hourly.Wait(ctx)
	_ = a.pause.Wait(ctx)
}

// obey makes later calls wait for as long as an answer asks. It reports whether the call was refused by a rate limit.
func (a *rateLimits) obey(header http.Header, answer responseError) (wait time.Duration, limited bool) {
	wait = answer.retryAfter
	if reset, bad := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); bad == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		wait = max(wait, min(time.Until(time.Unix(reset, 0))+time.Second, maxRetryAfter))
	}
	limited = answer.code == http.StatusTooManyRequests ||
		answer.code == http.StatusForbidden && (wait > 0 || strings.Contains(strings.ToLower(answer.body), "rate limit"))
	if limited && wait <= 0 {
		wait = defaultLimitWait
	}
	if wait > 0 {
		a.blockedUntil.Store(new(time.Now().Add(wait)))
	}
	return wait, limited
}

func (o *Outbox) addGitHub() {
	limitsByToken := map[string]*rateLimits{}
	for repo, g := range o.GitHub {
		if limitsByToken[g.Token] == nil {
			limitsByToken[g.Token] = newRateLimits()
		}
		api := &gitHubAPI{GitHub: g, client: o.client, limits: limitsByToken[g.Token], log: o.Log.With("github", g.Repository)}
		o.queues[gitHubTarget(repo)] = &queue{
			log: api.log, awaitTurn: api.limits.wait,
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error {
				commit, err := o.commitOf(ctx, repo, notice)
				if err != nil {
					return err
				}
				return api.createStatus(ctx, commit, []byte(notice.Body))
			},
		}
	}
}

// gitHubAPI makes the calls for one repository. It is not safe for concurrent use.
type gitHubAPI struct {
	GitHub
	client *http.Client
	limits *rateLimits
	log    *slog.Logger

	// tokenRefused is set from a 401 until GitHub has accepted a token again.
	tokenRefused bool
	// redirected is set once GitHub has redirected a call, and that has been logged.
	redirected bool
}

func (g *gitHubAPI) createStatus(ctx context.Context, commit types.CommitID, body []byte) error {
	if g.tokenRefused && g.ReadToken != nil {
		token, err := g.ReadToken()
		if err != nil {
			return fmt.Errorf("GitHub has refused the token, and it cannot be read again: %w", err)
		}
		g.Token = token
	}
	reply, err := g.call(ctx, http.MethodPost, "/statuses/"+string(commit), body)
	answer, isAnswer := errors.AsType[responseError](err)
	if err != nil && !isAnswer {
		return err
	}
	// After several calls with a bad token, GitHub answers 403 for a while, even to a good one.
	g.tokenRefused = answer.code == http.StatusUnauthorized || g.tokenRefused && answer.code == http.StatusForbidden
	wait, limited := g.limits.obey(reply.header, answer)
	switch {
	case limited, g.tokenRefused:
		// Nothing is wrong with the status itself, so it is kept for as long as during an outage.
		answer.blamesRequest, answer.retryAfter = false, wait
		return answer
	case answer.code == http.StatusUnprocessableEntity: // The commit is unknown, or has 1,000 statuses already.
		return retry.Permanent(err)
	}
	return err
}

// call sends a request to a path below the repository. GitHub redirects the old name of a repository that has been
// renamed or transferred. The request is then repeated with the same method, but only within the API's own scheme, host
// and port, because it carries the token.
func (g *gitHubAPI) call(ctx context.Context, method, path string, body []byte) (response, error) {
	to := g.APIURL + "/repos/" + g.Repository + path
	for redirects := 0; ; redirects++ {
		reply, err := send(ctx, g.client, method, to, http.Header{
			"Authorization": {"Bearer " + g.Token}, "Accept": {"application/vnd.github+json"}, "X-Github-Api-Version": {apiVersion},
		}, body)
		if reply.location == nil || redirects == maxRedirects {
			return reply, err
		}
		if !isSameOrigin(g.APIURL, reply.location) {
			return reply, fmt.Errorf("a redirect to %s://%s is not followed, since it leaves api_url: %w", reply.location.Scheme, reply.location.Host, err)
		}
		if !g.redirected {
			g.redirected = true
			g.log.Warn("GitHub redirects the repository, which has probably been renamed; put its new name in the configuration")
		}
		to = reply.location.String()
		g.limits.wait(ctx)
	}
}

func isSameOrigin(base string, other *url.URL) bool {
	parsed, err := url.Parse(base)
	return err == nil && parsed.Scheme == other.Scheme && strings.EqualFold(parsed.Host, other.Host)
}

// CurrentName asks GitHub for the repository, and returns the "OWNER/NAME" that it has there. That shows that the token
// is valid and can see the repository. Only setting a status would show that it may do that too.
func (g GitHub) CurrentName(ctx context.Context) (string, error) {
	api := &gitHubAPI{GitHub: g, client: newClient(nil), limits: newRateLimits(), log: slog.New(slog.DiscardHandler)}
	defer api.client.CloseIdleConnections()
	reply, err := api.call(ctx, http.MethodGet, "", nil)
	if err != nil {
		return "", err
	}
	var repository struct {
		FullName string `json:"full_name"`
	}
	if json.Unmarshal(reply.body, &repository) != nil || repository.FullName == "" {
		return "", errors.New("the answer does not describe a repository")
	}
	return repository.FullName, nil
}
