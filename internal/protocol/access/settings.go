package access

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// ConfiguredToken is one whose secret is kept where the configuration says, so that a service can start on an empty store.
type ConfiguredToken struct {
	Name   string
	Role   types.Role
	Pools  []types.Pool
	Secret document.Secret
}

// IsRole reports whether a token can have it.
func IsRole(r types.Role) bool {
	return r == types.RoleViewer || r == types.RoleEditor || r == types.RoleWorker
}

// TokenName matches the name of a token.
var TokenName = regexp.MustCompile(`^[A-Za-z0-9][\w.@-]{0,63}$`)

// Provider is an OIDC provider with which people sign in.
type Provider struct {
	Issuer, ClientID string
	ClientSecret     document.Secret
	// Scopes are asked for beside openid and email.
	Scopes []string
	// Each of Editors and Viewers is an address, "*@domain", "group:NAME" or "sub:ID".
	Editors, Viewers []string
}

// IsLoopback reports whether a host, without its port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && address.Unmap().IsLoopback() || strings.EqualFold(host, "localhost")
}
