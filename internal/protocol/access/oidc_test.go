package access

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

type claimSet = map[string]any

// account is a person as one kind of provider describes them. Its subject is "1".
type account struct {
	idToken claimSet
	// userInfo is nil if that endpoint fails.
	userInfo claimSet
	// groupsNeedScope is set if the groups are given only to a client that asks for the scope "groups".
	groupsNeedScope bool
}

func (account) ID() string { return "1" }

func (a account) granted(all claimSet, scopes []string) claimSet {
	granted := claimSet{"sub": a.ID()}
	maps.Copy(granted, all)
	if a.groupsNeedScope && !slices.Contains(scopes, "groups") {
		delete(granted, "groups")
	}
	return granted
}

func (a account) Userinfo(scopes []string) ([]byte, error) {
	if a.userInfo == nil {
		return nil, http.ErrNotSupported
	}
	return json.Marshal(a.granted(a.userInfo, scopes))
}

func (a account) Claims(scopes []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	all := jwt.MapClaims(a.granted(a.idToken, scopes))
	return all, json.Unmarshal(assert.Must(json.Marshal(base)), &all)
}

// signInWorld is a provider on loopback, and a gate that uses it.
type signInWorld struct {
	*Gate
	provider *mockoidc.MockOIDC
}

func newSignInWorld(t *testing.T) signInWorld {
	w := signInWorld{gateOn(emptyStore(t)), assert.Must(mockoidc.Run())}
	t.Cleanup(func() { assert.Equal(t, "shutting down", w.provider.Shutdown(), nil) })
	w.PublicURL = "http://127.0.0.1"
	w.OIDC = &OIDC{settings: Provider{Issuer: w.provider.Issuer(), ClientID: w.provider.ClientID}, secret: w.provider.ClientSecret, client: http.DefaultClient}
	// Discovery is done here, so a test can give the issuer another name and still talk only to this provider.
	w.OIDC.provider.Store(assert.Must(oidc.NewProvider(t.Context(), w.provider.Issuer())))
	return w
}

// signIn does what a browser does, and returns a request with the cookie that it ends up with.
func (w signInWorld) signIn(t *testing.T, who account) (*http.Request, error) {
	w.provider.QueueUser(who)
	begun, finished := httptest.NewRecorder(), httptest.NewRecorder()
	page := assert.Must(w.BeginOIDC(begun, requestAfter(httptest.NewRecorder(), "/"), "/"))
	answer, err := http.DefaultTransport.RoundTrip(assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, page, nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	_, err = w.FinishOIDC(finished, requestAfter(begun, answer.Header.Get("Location")))
	return requestAfter(finished, "/"), err
}

func TestTheClaimsOfRealProviders(t *testing.T) {
	const address = "user@example.com"
	whole := claimSet{"email": address, "email_verified": true, "groups": []string{"all", "ops"}}
	okta := account{idToken: claimSet{"email": address}, userInfo: whole, groupsNeedScope: true}
	// Entra's UserInfo has the address, but neither the groups nor any word that the address is verified.
	entra := func(idToken claimSet) account { return account{idToken: idToken, userInfo: claimSet{"email": address}} }
	google := func(email, domain string) account {
		all := claimSet{"email": email, "email_verified": true}
		if domain != "" {
			all["hd"] = domain
		}
		return account{idToken: all, userInfo: all}
	}
	w := newSignInWorld(t)
	w.OIDC.settings.Editors = []string{"group:ops", "guest@example.com"}
	w.OIDC.settings.Viewers = []string{"*@Example.com", "*@gmail.com"}
	for name, c := range map[string]struct {
		account account
		issuer  string
		scopes  []string
		// want is empty if the sign-in is refused, with a message that has the text in refusal.
		want    types.Role
		refusal string
	}{
		"Okta":                     {account: okta, scopes: []string{"groups"}, want: "editor"},
		"Okta without the scope":   {account: okta, want: "viewer"},
		"Authelia":                 {account: account{userInfo: whole, groupsNeedScope: true}, scopes: []string{"groups"}, want: "editor"},
		"Entra with xms_edov":      {account: entra(claimSet{"email": address, "xms_edov": true}), want: "viewer"},
		"Entra with groups":        {account: entra(claimSet{"email": address, "groups": []string{"ops"}}), want: "editor"},
		"Entra with neither":       {account: entra(claimSet{"email": address}), refusal: "verified"},
		"Entra, unverified domain": {account: entra(claimSet{"email": address, "xms_edov": false}), refusal: "verified"},
		"JumpCloud, one group":     {account: account{idToken: claimSet{"email": address, "email_verified": "true", "groups": "ops"}}, want: "editor"},
		"AD FS without UserInfo":   {account: account{idToken: claimSet{"email": address, "groups": "ops"}}, want: "editor"},
		"Google Workspace":         {account: google(address, "example.com"), issuer: googleIssuer, want: "viewer"},
		"Google, private account":  {account: google(address, ""), issuer: googleIssuer, refusal: "manages"},
		"Google, another company":  {account: google(address, "example.org"), issuer: googleIssuer, refusal: "manages"},
		"Google, named address":    {account: google("guest@example.com", ""), issuer: googleIssuer, want: "editor"},
		"Gmail":                    {account: google("user@gmail.com", ""), issuer: googleIssuer, want: "viewer"},

		"UserInfo fails":            {account: account{}, refusal: "ask for UserInfo"},
		"UserInfo of somebody else": {account: account{userInfo: claimSet{"sub": "2", "groups": "ops"}}, refusal: "somebody else"},
		"another address is verified": {
			account: account{idToken: claimSet{"email": address}, userInfo: claimSet{"email": "user@example.org", "email_verified": true}}, refusal: "user@example.org",
		},
		"the token denies what others affirm": {
			account: account{idToken: claimSet{"email": address, "email_verified": false, "xms_edov": true}, userInfo: claimSet{"email": address, "email_verified": true}},
			refusal: "verified",
		},
	} {
		w.OIDC.settings.Issuer, w.OIDC.settings.Scopes = c.issuer, c.scopes
		browser, err := w.signIn(t, c.account)
		assert.Equal(t, name, rolesOf(w.Gate, browser), []types.Role{c.want})
		if c.want == "" {
			assert.Error(t, name, err, c.refusal)
		}
	}
}

func TestAChangeOfGroupsReachesOpenSessions(t *testing.T) {
	w := newSignInWorld(t)
	w.OIDC.settings.Viewers = []string{"group:all"}
	member := func(furtherGroups int) account {
		groups := []string{"all", "ops"}
		for n := range furtherGroups {
			groups = append(groups, fmt.Sprintf("%036d", n))
		}
		return account{idToken: claimSet{"groups": groups}}
	}
	few, many := assert.Must(w.signIn(t, member(37))), assert.Must(w.signIn(t, member(200)))
	assert.Equal(t, "at first", rolesOf(w.Gate, few, many), []types.Role{"viewer", "viewer"})

	// A cookie has no room for 200 groups, so that person must sign in again.
	w.OIDC.settings.Editors = []string{"group:ops"}
	assert.Equal(t, "with a new group", rolesOf(w.Gate, few, many, assert.Must(w.signIn(t, member(200)))), []types.Role{"editor", "", "editor"})
	signOut(t, w.Gate, few)
	assert.Equal(t, "after signing out", rolesOf(w.Gate, few), []types.Role{""})
}
