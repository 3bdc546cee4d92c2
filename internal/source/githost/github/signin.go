package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/bradleyfalzon/ghinstallation/v2"
	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// tokenTransport adds the current token to each request.
type tokenTransport struct {
	next  http.RoundTripper
	token githost.TokenSource
}

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+t.token())
	return t.next.RoundTrip(request)
}

// app is an http.RoundTripper that signs in as the App's installation on one repository.
type app struct {
	options     Options
	owner, name string
	// client calls as the App itself, which may only ask about the App and its installations.
	client *gh.Client
	// installed is nil until the installation has been looked up.
	installed atomic.Pointer[ghinstallation.Transport]
}

func newApp(options Options, owner, name string) (*app, error) {
	a := &app{options: options, owner: owner, name: name}
	signer, err := a.newSigner()
	if err != nil {
		return nil, err
	}
	a.client, err = newClient(options.APIURL, signer)
	return a, err
}

// newSigner makes a signer for each user, because an installation's transport writes to its signer without a lock.
func (a *app) newSigner() (*ghinstallation.AppsTransport, error) {
	signer, err := ghinstallation.NewAppsTransport(a.options.Transport, a.options.AppID, a.options.AppKey)
	if err != nil {
		return nil, errors.New("the App's key must be an RSA private key in PEM form, as GitHub gives it")
	}
	signer.BaseURL = a.options.APIURL
	return signer, nil
}

// signInError is a failure to find the App's installation.
type signInError struct {
	error
	// response is nil if none came.
	response *http.Response
}

func (a *app) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := a.installation(request.Context())
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if refused, found := errors.AsType[*ghinstallation.HTTPError](err); found && refused.Response != nil {
		_ = refused.Response.Body.Close() // it was only to be read
	}
	// An App that was removed and installed again has another installation, and its old token is void.
	if err != nil || response.StatusCode == http.StatusUnauthorized {
		a.installed.Store(nil)
	}
	return response, err
}

func (a *app) installation(ctx context.Context) (*ghinstallation.Transport, error) {
	if transport := a.installed.Load(); transport != nil {
		return transport, nil
	}
	installation, response, err := a.client.Apps.GetRepositoryInstallation(ctx, a.owner, a.name)
	if err != nil {
		failed := signInError{error: fmt.Errorf("find the App's installation: %w", err)}
		if response != nil {
			failed.response = response.Response
		}
		return nil, failed
	}
	signer, err := a.newSigner()
	if err != nil {
		return nil, err
	}
	transport := ghinstallation.NewFromAppsTransport(signer, installation.GetID())
	a.installed.Store(transport)
	return transport, nil
}

// self returns the name under which our comments stand.
func (h *Host) self(ctx context.Context) (string, error) {
	if h.app != nil {
		app, err := read(ctx, h, "read the App", func(ctx context.Context) (*gh.App, *gh.Response, error) { return h.app.client.Apps.Get(ctx, "") })
		return app.GetSlug() + "[bot]", err
	}
	user, err := read(ctx, h, "read the token's account", func(ctx context.Context) (*gh.User, *gh.Response, error) { return h.client.Users.Get(ctx, "") })
	return user.GetLogin(), err
}
