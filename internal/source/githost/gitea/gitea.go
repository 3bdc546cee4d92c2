// Package gitea implements githost.Host for Gitea, and for Forgejo, which has the same API.
package gitea

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// pageSize is the most that Gitea gives by default. A server may be set to give less, so a short page is not the last.
	pageSize = 50
	maxPages = 200
	// maxDescriptionRunes is our own limit, since Gitea shows a status's description on one line.
	maxDescriptionRunes = 255
)

// Options say which repository a Host is for.
type Options struct {
	// URL is the address of the server's pages.
	URL string
	// Repository is "owner/name".
	Repository string
	Token      githost.TokenSource
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Host is a repository at a Gitea or Forgejo server.
type Host struct {
	options     Options
	owner, name string
	client      *http.Client
}

// New makes no call.
func New(options Options) *Host {
	owner, name, _ := strings.Cut(options.Repository, "/")
	return &Host{options: options, owner: owner, name: name, client: githost.NewHTTPClient(options.Transport)}
}

// call makes one call, and classifies its error. what completes "cannot".
func call[T any](ctx context.Context, h *Host, what string, do func(*sdk.Client) (T, *sdk.Response, error)) (T, error) {
	// The library keeps the context in its client, so each call needs its own. The empty version keeps it from asking
	// the server for one, which Forgejo numbers in another way.
	client, err := sdk.NewClient(h.options.URL,
		sdk.SetHTTPClient(h.client), sdk.SetContext(ctx), sdk.SetToken(h.options.Token()), sdk.SetGiteaVersion(""), sdk.SetUserAgent("scheduler"))
	var none T
	if err != nil {
		return none, &githost.Error{Kind: githost.Invalid, Err: err}
	}
	result, response, err := do(client)
	switch {
	case err == nil:
		return result, nil
	case response == nil:
		return none, githost.Classify(nil, fmt.Errorf("cannot %s: %w", what, err))
	}
	return none, githost.Classify(response.Response, fmt.Errorf("cannot %s: Gitea answered %s: %.300q", what, response.Status, err.Error()))
}

// list reads pages until one is empty.
func list[T any](ctx context.Context, h *Host, what string, do func(*sdk.Client, sdk.ListOptions) ([]T, *sdk.Response, error)) ([]T, error) {
	var all []T
	for page := 1; page <= maxPages; page++ {
		items, err := call(ctx, h, what, func(c *sdk.Client) ([]T, *sdk.Response, error) {
			return do(c, sdk.ListOptions{Page: page, PageSize: pageSize})
		})
		if err != nil || len(items) == 0 {
			return all, err
		}
		all = append(all, items...)
	}
	return nil, &githost.Error{Kind: githost.Invalid, Err: fmt.Errorf("cannot %s: there are more than %d pages", what, maxPages)}
}

// errIncomplete is for an answer that lacks a field which Gitea always sends.
var errIncomplete = &githost.Error{Kind: githost.Temporary, Err: errors.New("the answer is not one of Gitea's; check the url")}

func nameOf(user *sdk.User) githost.User {
	if user == nil {
		return ""
	}
	return githost.User(user.UserName)
}

// SetStatus implements githost.Host. Gitea has no room for failed tests.
func (h *Host) SetStatus(ctx context.Context, status githost.Status) error {
	_, err := call(ctx, h, "set a status", func(c *sdk.Client) (*sdk.Status, *sdk.Response, error) {
		return c.CreateStatus(h.owner, h.name, string(status.Commit), sdk.CreateStatusOption{
			State: sdk.StatusState(status.State), TargetURL: status.URL, Context: status.Context,
			Description: githost.Shorten(status.Description, maxDescriptionRunes),
		})
	})
	return err
}
