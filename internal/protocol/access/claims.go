package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// claims are what a provider says about a person, in an ID token or at its UserInfo endpoint. A field is nil or empty
// if the provider has left that claim out.
type claims struct {
	Email    string       `json:"email"`
	Verified *lenientBool `json:"email_verified"`
	// DomainVerified is what Microsoft Entra ID can send in place of Verified. It says that the address is in a domain
	// whose owner Microsoft has verified, and that the account belongs to that owner.
	DomainVerified *lenientBool `json:"xms_edov"`
	// HostedDomain is the domain of the organization that manages a Google account.
	HostedDomain string      `json:"hd"`
	Groups       lenientList `json:"groups"`
}

// lenientBool is a boolean that some providers write as a string. Anything but true counts as false.
type lenientBool bool

func (b *lenientBool) UnmarshalJSON(data []byte) error {
	*b = lenientBool(strings.EqualFold(strings.Trim(string(data), `"`), "true"))
	return nil
}

// lenientList is a list of strings. JumpCloud and AD FS write a list of one as a plain string.
type lenientList []string

func (l *lenientList) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(l))
	}
	*l = lenientList{""}
	return json.Unmarshal(data, &(*l)[0])
}

// verdict says whether the address is verified, or is nil if the provider has not said.
func (c *claims) verdict() *lenientBool {
	if c.Verified != nil {
		return c.Verified
	}
	return c.DomainVerified
}

func (c *claims) lacksAddress() bool { return c.Email == "" || c.verdict() == nil }

// complete asks the UserInfo endpoint for the claims that an ID token lacks. Okta and Authelia give some only there.
func (c *claims) complete(ctx context.Context, provider *oidc.Provider, grant *oauth2.Token, subject string) error {
	if provider.UserInfoEndpoint() == "" || !c.lacksAddress() && c.Groups != nil {
		return nil
	}
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(grant))
	if err != nil {
		return fmt.Errorf("ask for UserInfo: %w", err)
	}
	if info.Subject != subject {
		return errors.New("UserInfo describes somebody else than the ID token does")
	}
	var more claims
	if err := info.Claims(&more); err != nil {
		return fmt.Errorf("read UserInfo: %w", err)
	}
	// An address and the word that it is verified are taken only together, since that word is about no other address.
	if c.lacksAddress() {
		c.Email, c.Verified, c.DomainVerified = more.Email, more.Verified, more.DomainVerified
	}
	if c.Groups == nil {
		c.Groups = more.Groups
	}
	return nil
}

func (c *claims) identity(subject string) identity {
	who := identity{Subject: subject, HostedDomain: c.HostedDomain, Groups: c.Groups}
	if verified := c.verdict(); verified != nil && bool(*verified) {
		who.Email = c.Email
	}
	return who
}
