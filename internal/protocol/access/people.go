package access

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/types"
)

const (
	googleIssuer = "https://accounts.google.com"
	// maxGroupBytes is the room for a person's groups, as JSON. A browser keeps a cookie of 4,096 bytes, and sealing
	// makes the content almost twice as long.
	maxGroupBytes = 1500
)

// identity is a person who has signed in, as the sign-in cookie holds them.
type identity struct {
	// Subject is the provider's ID for the person.
	Subject string `json:"sub"`
	// Email is set only if the provider has verified it.
	Email string `json:"email"`
	// HostedDomain is Google's claim "hd".
	HostedDomain string   `json:"hd,omitempty"`
	Groups       []string `json:"groups"`
	// GroupsCutFor is set if the cookie had no room for all groups. Groups then holds only those that decided the role,
	// and this is the hash of the groups that the configuration named at that time.
	GroupsCutFor types.Fingerprint `json:"cut,omitempty"`
}

func (who identity) name() types.Actor { return types.Actor(cmp.Or(who.Email, "sub:"+who.Subject)) }

// caller looks up a person's role. It returns the zero Caller if they have none, or must sign in again to learn it.
func (o *OIDC) caller(who identity) Caller {
	switch {
	case who.GroupsCutFor != "" && who.GroupsCutFor != o.hashOfNamedGroups():
		return Caller{}
	case o.isAmong(who, o.settings.Editors):
		return Caller{Actor: who.name(), Role: types.RoleEditor}
	case o.isAmong(who, o.settings.Viewers):
		return Caller{Actor: who.name(), Role: types.RoleViewer}
	}
	return Caller{}
}

// whyNoRole tells somebody who has no role what the provider has said of them, as far as that could be the cause.
func (o *OIDC) whyNoRole(who identity) string {
	reasons := []string{string(who.name()) + " is neither an editor nor a viewer here"}
	if who.Email == "" {
		reasons = append(reasons, "an address counts only if the provider has verified it")
	}
	if o.settings.Issuer == googleIssuer {
		reasons = append(reasons, "a domain counts only if its organization manages the Google account")
	}
	if slices.ContainsFunc(slices.Concat(o.settings.Editors, o.settings.Viewers), func(p string) bool { return strings.HasPrefix(p, "group:") }) {
		reasons = append(reasons, fmt.Sprintf("their groups, according to the provider: %.300s", cmp.Or(strings.Join(who.Groups, ", "), "none")))
	}
	return strings.Join(reasons, "; ")
}

// isAmong reports whether a person is in a list of editors or viewers; see Provider for its forms.
func (o *OIDC) isAmong(who identity, people []string) bool {
	return slices.ContainsFunc(people, func(p string) bool {
		if group, isGroup := strings.CutPrefix(p, "group:"); isGroup {
			return slices.Contains(who.Groups, group)
		}
		if subject, isSubject := strings.CutPrefix(p, "sub:"); isSubject {
			return subject == who.Subject
		}
		if domain, isDomain := strings.CutPrefix(p, "*@"); isDomain {
			return o.isInDomain(who, lowerASCII(domain))
		}
		return who.Email != "" && lowerASCII(p) == lowerASCII(who.Email)
	})
}

// isInDomain takes a domain in lower case.
//
// Anybody who once received mail at an address can make a private Google account for it, which stays verified after
// they have left the company. Only the claim "hd" shows that the company manages the account. Gmail's own addresses
// never have that claim.
func (o *OIDC) isInDomain(who identity, domain string) bool {
	if o.settings.Issuer == googleIssuer && domain != "gmail.com" && lowerASCII(who.HostedDomain) != domain {
		return false
	}
	return strings.HasSuffix(lowerASCII(who.Email), "@"+domain)
}

// lowerASCII lowers only ASCII letters. Unicode's rules would also turn the Kelvin sign into "k", for example, and
// so let one person's address match another's.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII {
			return unicode.ToLower(r)
		}
		return r
	}, text)
}

// fitGroups makes a person fit into a cookie. It keeps all groups if it can, so that a reload may give any of them a
// role. Otherwise it keeps one group for each role that the person's groups give them.
func (o *OIDC) fitGroups(who identity) identity {
	if encoded, _ := json.Marshal(who.Groups); len(encoded) <= maxGroupBytes { // a list of strings cannot fail
		return who
	}
	var kept []string
	for _, people := range [][]string{o.settings.Editors, o.settings.Viewers} {
		i := slices.IndexFunc(who.Groups, func(group string) bool { return slices.Contains(people, "group:"+group) })
		if i >= 0 {
			kept = append(kept, who.Groups[i])
		}
	}
	who.Groups, who.GroupsCutFor = kept, o.hashOfNamedGroups()
	return who
}

// hashOfNamedGroups changes whenever a group gains or loses a role.
func (o *OIDC) hashOfNamedGroups() types.Fingerprint {
	groupsAmong := func(people []string) []string {
		return slices.DeleteFunc(slices.Sorted(slices.Values(people)), func(p string) bool { return !strings.HasPrefix(p, "group:") })
	}
	return hashOf(fmt.Sprintf("%q %q", groupsAmong(o.settings.Editors), groupsAmong(o.settings.Viewers)))
}
