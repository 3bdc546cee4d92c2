// Package github implements githost.Host for github.com and GitHub Enterprise Server, with a token or as an App.
// Only an App can create check runs, so a token sets commit statuses instead.
package github

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	// This is the major version that ghinstallation imports, so that the program holds only one.
	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	pageSize = 100
	maxPages = 100
)

// Options say which repository a Host is for, and how it signs in.
type Options struct {
	APIURL string
	// Repository is "owner/name".
	Repository string
	// Token is nil for an App.
	Token githost.TokenSource
	// AppID and AppKey, which is a private key in PEM form, are set for an App.
	AppID  int64
	AppKey []byte
	// Limits must be shared by all hosts that have the same credentials. If it is nil, the host has its own.
	Limits *Limits
	Log    *slog.Logger
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Host is a repository at GitHub.
type Host struct {
	options     Options
	owner, name string
	client      *gh.Client
	// app is nil with a token.
	app *app

	// tokenRefused is set from a 401 until GitHub has accepted the credentials again.
	tokenRefused atomic.Bool
	warnOfRename sync.Once
	heads        requestedHeads
}

// New makes no call. It fails if the App's key cannot be used.
func New(options Options) (h *Host, err error) {
	if options.Limits == nil {
		options.Limits = NewLimits()
	}
	if options.Transport == nil {
		options.Transport = http.DefaultTransport
	}
	h = &Host{options: options}
	h.owner, h.name, _ = strings.Cut(options.Repository, "/")
	var transport http.RoundTripper = tokenTransport{options.Transport, options.Token}
	if options.Token == nil {
		h.app, err = newApp(options, h.owner, h.name)
		if err != nil {
			return nil, err
		}
		transport = h.app
	}
	h.client, err = newClient(options.APIURL, transport)
	return h, err
}

// newClient leaves rate limits to Limits, since the library would keep them for each client alone.
func newClient(apiURL string, transport http.RoundTripper) (*gh.Client, error) {
	client := githost.NewHTTPClient(transport)
	// Each call's context has the time limit. The client's own would keep a goroutine after every error, since the library
	// does not close the body of one.
	client.Timeout = 0
	return gh.NewClient(gh.WithHTTPClient(client), gh.WithURLs(new(apiURL+"/"), nil), gh.WithUserAgent("scheduler"), gh.WithDisableRateLimitCheck())
}

// read makes one call, and classifies its error. what completes "cannot".
func read[T any](ctx context.Context, h *Host, what string, do func(context.Context) (T, *gh.Response, error)) (T, error) {
	var none T
	if err := h.options.Limits.check(); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, githost.CallTimeout)
	defer cancel()
	result, response, err := do(ctx)
	var answer *http.Response
	if response != nil {
		answer = response.Response
		h.noteRedirect(answer)
	}
	if err != nil {
		return none, h.classify(answer, fmt.Errorf("cannot %s: %w", what, err))
	}
	h.tokenRefused.Store(false)
	h.options.Limits.blockUntil(resetTime(answer.Header))
	return result, nil
}

// write is like read, and first waits until GitHub allows another write.
func write[T any](ctx context.Context, h *Host, what string, do func(context.Context) (T, *gh.Response, error)) (T, error) {
	if err := h.options.Limits.awaitWrite(ctx); err != nil {
		var none T
		return none, err
	}
	return read(ctx, h, what, do)
}

// list reads all pages of a list.
func list[T any](ctx context.Context, h *Host, what string, do func(context.Context, gh.ListOptions) ([]T, *gh.Response, error)) ([]T, error) {
	var all []T
	for page := 1; page != 0; {
		if page > maxPages {
			return nil, &githost.Error{Kind: githost.Invalid, Err: fmt.Errorf("cannot %s: there are more than %d pages", what, maxPages)}
		}
		items, err := read(ctx, h, what, func(ctx context.Context) ([]T, *gh.Response, error) {
			items, response, err := do(ctx, gh.ListOptions{Page: page, PerPage: pageSize})
			if err == nil && response.NextPage > page {
				page++
			} else {
				page = 0
			}
			return items, response, err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

func (h *Host) noteRedirect(answer *http.Response) {
	if answer != nil && answer.Request != nil && answer.Request.Response != nil {
		h.warnOfRename.Do(func() {
			h.options.Log.Warn("GitHub redirects the repository, which has probably been renamed; put its new name in the configuration")
		})
	}
}

func (h *Host) classify(answer *http.Response, err error) *githost.Error {
	// An App's call can fail before it is made, while the App signs in.
	if signIn, found := errors.AsType[*ghinstallation.HTTPError](err); found {
		answer = signIn.Response
	} else if signIn, found := errors.AsType[signInError](err); found {
		answer = signIn.response
	}
	failed := githost.Classify(answer, err)
	if answer == nil {
		return failed
	}
	if reset := resetTime(answer.Header); reset.After(failed.RetryAt) {
		failed.RetryAt = reset
	}
	switch {
	case failed.Kind == githost.Unauthenticated:
		h.tokenRefused.Store(true)
	case failed.Kind != githost.Denied:
	case !failed.RetryAt.IsZero():
		failed.Kind = githost.RateLimited
	case strings.Contains(strings.ToLower(err.Error()), "rate limit"):
		// Only its words tell a secondary rate limit without a time from a missing right.
		failed.Kind, failed.RetryAt = githost.RateLimited, time.Now().Add(githost.DefaultLimitWait)
	case h.tokenRefused.Load():
		// After several calls with a bad token, GitHub answers 403 for a while, even to a good one.
		failed.Kind = githost.Unauthenticated
	}
	h.options.Limits.blockUntil(failed.RetryAt)
	return failed
}
