package access

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// ConfiguredToken is a token that is defined in the configuration rather than in the store. It lets a
// service that needs authentication start on an empty store.
type ConfiguredToken struct {
	Name   string
	Role   types.Role
	Pools  []types.Pool
	Secret document.Secret
}

// IsRole reports whether r is a role that a token can have.
func IsRole(r types.Role) bool {
	return r == types.RoleViewer || r == types.RoleEditor || r == types.RoleWorker
}

// TokenName matches the valid names of tokens.
var TokenName = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)

// Provider is an OIDC provider with which people sign in.
type Provider struct {
	Issuer, ClientID string
	ClientSecret     document.Secret
	// Scopes are requested in addition to "openid" and "email".
	Scopes []string
	// Editors and Viewers list the people who have each role. An element is an email address, "*@DOMAIN",
	// "group:NAME" or "sub:ID".
	Editors, Viewers []string
}

// IsLoopback reports whether a host, without its port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && address.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}
