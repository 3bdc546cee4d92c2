// Package gerrit implements githost.Host for a project on Gerrit 3.5 or later.
//
// Gerrit has no statuses, cannot edit a message, and lets everybody upload. So a status is a vote with a message, a
// request to land is a vote on a label, and those who "may write" are the members of one group.
package gerrit

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	luci "go.chromium.org/luci/common/api/gerrit"
	gerritpb "go.chromium.org/luci/common/proto/gerrit"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// Options say where a project is, how to sign in, and what its labels are called.
type Options struct {
	// URL is Gerrit's own, as in "https://review.example.com/r".
	URL string
	// Repository is the project's name.
	Repository string
	// User is the name of the service's account.
	User string
	// Token returns the account's HTTP password.
	Token githost.TokenSource
	// StatusLabel gets our votes, and QueueLabel the votes of those who want a change to land.
	StatusLabel, QueueLabel string
	// Writers is the name or the UUID of the group of those who may queue changes. If it is empty, nobody may.
	Writers string
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Host is one project on Gerrit.
type Host struct {
	options Options
	http    *http.Client
	// changes is LUCI's client, which covers changes and reviews. The method call covers the rest.
	changes gerritpb.GerritClient
}

var _ githost.Host = (*Host)(nil)

// New returns a client for a project. It makes no call.
func New(options Options) (*Host, error) {
	options.URL = strings.TrimSuffix(options.URL, "/")
	client := &http.Client{Transport: &transport{
		base: options.URL + "/a", user: options.User, password: options.Token, client: githost.NewHTTPClient(options.Transport),
	}}
	changes, err := luci.NewRESTClient(client, placeholderHost, false)
	if err != nil {
		return nil, fmt.Errorf("make a client for Gerrit at %s: %w", options.URL, err)
	}
	return &Host{options: options, http: client, changes: changes}, nil
}

// userOf returns a name by which Gerrit finds exactly that account. That is its number if it has no username, or one
// that Gerrit would read as the caller's account or as the number of another.
func userOf(account *gerritpb.AccountInfo) githost.User {
	name := account.GetUsername()
	if strings.Trim(name, "0123456789") == "" || name == "self" || name == "me" {
		return githost.User(strconv.FormatInt(account.GetAccountId(), 10))
	}
	return githost.User(name)
}

// account is Gerrit's AccountInfo.
type account struct {
	ID       int64  `json:"_account_id"`
	Username string `json:"username"`
}

// self returns the number of the service's account.
func (h *Host) self(ctx context.Context) (int64, error) {
	var self account
	err := h.get(ctx, "read the account", "/accounts/self", &self)
	return self.ID, err
}

// CanWrite reports whether a user belongs to the group of writers, directly or through other groups.
func (h *Host) CanWrite(ctx context.Context, user githost.User) (bool, error) {
	if h.options.Writers == "" || user == "" {
		return false, nil
	}
	var found account
	err := h.get(ctx, "look up a user", "/accounts/"+url.PathEscape(string(user)), &found)
	if githost.Is(err, githost.NotFound) {
		return false, nil
	}
	// Gerrit also finds an account by its full name, or by a part of one.
	if err != nil || user != userOf(&gerritpb.AccountInfo{AccountId: found.ID, Username: found.Username}) {
		return false, err
	}
	return h.isWriter(ctx, found.ID)
}

// group is Gerrit's GroupInfo.
type group struct {
	// ID is the UUID, escaped for a URL.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Options struct {
		VisibleToAll bool `json:"visible_to_all"`
	} `json:"options"`
}

func (h *Host) isWriter(ctx context.Context, accountID int64) (bool, error) {
	if h.options.Writers == "" {
		return false, nil
	}
	var groups []group
	err := h.get(ctx, "list a user's groups", fmt.Sprintf("/accounts/%d/groups/", accountID), &groups)
	if githost.Is(err, githost.NotFound) {
		return false, nil
	}
	// Whoever may create a group can give it another group's UUID as its name.
	byUUID := uuidPattern.MatchString(h.options.Writers)
	return slices.ContainsFunc(groups, func(g group) bool {
		return byUUID && g.ID == url.QueryEscape(h.options.Writers) || !byUUID && g.Name == h.options.Writers
	}), err
}

// uuidPattern matches the UUID of one of Gerrit's own groups, or of an external one, such as "ldap:cn=team".
var uuidPattern = regexp.MustCompile(`^(?:[0-9a-f]{40}|[a-z-]+:.+)$`)
