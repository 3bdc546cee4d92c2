// Package gitlab implements githost.Host for a project on GitLab, of any tier.
package gitlab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	api "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/time/rate"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// pageSize is the largest page that GitLab serves.
	pageSize = 100
	// maxPages bounds the calls that one list can cost.
	maxPages = 100
)

// Options say where a project is, and how to sign in.
type Options struct {
	// URL is GitLab's own, as in "https://gitlab.com".
	URL string
	// Repository is the project's path, as in "group/subgroup/app".
	Repository string
	Token      githost.TokenSource
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Host is one project on GitLab.
type Host struct {
	client  *api.Client
	url     string
	project string
}

var _ githost.Host = (*Host)(nil)

// New returns a client for a project. It makes no call.
func New(options Options) (*Host, error) {
	client, err := api.NewAuthSourceClient(tokenSource(options.Token),
		api.WithBaseURL(options.URL),
		api.WithHTTPClient(githost.NewHTTPClient(options.Transport)),
		// The library would otherwise retry and wait by itself, which is the caller's to decide.
		api.WithoutRetries(),
		api.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)),
	)
	if err != nil {
		return nil, fmt.Errorf("make a client for GitLab at %s: %w", options.URL, err)
	}
	return &Host{client: client, url: strings.TrimSuffix(options.URL, "/"), project: options.Repository}, nil
}

// tokenSource gives the library the current token.
type tokenSource githost.TokenSource

func (tokenSource) Init(context.Context, *api.Client) error { return nil }

func (read tokenSource) Header(context.Context) (key, value string, err error) {
	return api.AccessTokenHeaderName, read(), nil
}

// failed makes an error of a call. doing completes "cannot", as in "read merge request !7".
func (h *Host) failed(doing string, response *api.Response, err error) *githost.Error {
	err = fmt.Errorf("cannot %s: %w", doing, err)
	if response == nil {
		return githost.Classify(nil, err)
	}
	return githost.Classify(response.Response, err)
}

// walk gives each item of a list to visit, page by page, until visit returns false.
func walk[T any](ctx context.Context, list func(...api.RequestOptionFunc) ([]T, *api.Response, error), visit func(T) bool) (*api.Response, error) {
	page := int64(1)
	for range maxPages {
		items, response, err := list(api.WithContext(ctx), api.WithOffsetPaginationParameters(page))
		if err != nil {
			return response, err
		}
		for _, item := range items {
			if !visit(item) {
				return response, nil
			}
		}
		if response.NextPage == 0 {
			return response, nil
		}
		page = response.NextPage
	}
	return nil, errors.New("the list has more than 10,000 items")
}

// collect returns all items of a list.
func collect[T any](ctx context.Context, list func(...api.RequestOptionFunc) ([]T, *api.Response, error)) ([]T, *api.Response, error) {
	var items []T
	response, err := walk(ctx, list, func(item T) bool {
		items = append(items, item)
		return true
	})
	return items, response, err
}

// fullPages asks for as few pages as can be.
func fullPages() api.ListOptions { return api.ListOptions{PerPage: pageSize} }

// self returns the account of the token.
func (h *Host) self(ctx context.Context) (*api.User, error) {
	user, response, err := h.client.Users.CurrentUser(api.WithContext(ctx))
	if err != nil {
		return nil, h.failed("read the account", response, err)
	}
	return user, nil
}

// CanWrite reports whether a user has at least the role Developer, directly or through a group.
func (h *Host) CanWrite(ctx context.Context, name githost.User) (bool, error) {
	users, response, err := h.client.Users.ListUsers(&api.ListUsersOptions{Username: new(string(name))}, api.WithContext(ctx))
	if err != nil {
		return false, h.failed("look up a user", response, err)
	}
	for _, user := range users {
		if strings.EqualFold(user.Username, string(name)) {
			return h.hasRole(ctx, user.ID, api.DeveloperPermissions)
		}
	}
	return false, nil
}

// hasRole reports whether an account has at least that role. A blocked account stays a member, but has no role.
func (h *Host) hasRole(ctx context.Context, user int64, role api.AccessLevelValue) (bool, error) {
	member, response, err := h.client.ProjectMembers.GetInheritedProjectMember(h.project, user, api.WithContext(ctx))
	switch {
	case errors.Is(err, api.ErrNotFound):
		return false, nil
	case err != nil:
		return false, h.failed("read a member", response, err)
	}
	return member.AccessLevel >= role && member.State == "active", nil
}
