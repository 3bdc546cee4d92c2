package service

import (
	"fmt"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/giteatest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

// giteaSignIn is a browser, a service, and a real Gitea as the service's provider.
type giteaSignIn struct {
	*browser
	gitea    *giteatest.Server
	clientID string
}

// newGiteaSignIn makes "lead" and "deputy" the members of the team "ci" in the private organization "shop".
func newGiteaSignIn(t *testing.T) giteaSignIn {
	s := newSite(t)
	s.commit("first", breakable, nil)
	g := giteaSignIn{browser: s.start().newBrowser(), gitea: giteatest.Start(t)}
	g.gitea.AddUsers(t, "lead", "deputy", "outsider")
	admin := g.gitea.As(giteatest.Admin)
	_, _, err := admin.CreateOrg(sdk.CreateOrgOption{Name: "shop", Visibility: sdk.VisibleTypePrivate})
	assert.Equal(t, "creating the organization", err, nil)
	team, _, err := admin.CreateTeam("shop", sdk.CreateTeamOption{Name: "CI", Permission: sdk.AccessModeRead, Units: []sdk.RepoUnitType{sdk.RepoUnitCode}})
	for _, member := range []string{"lead", "deputy"} {
		assert.Must(admin.AddTeamMember(assert.Must(team, err).ID, member))
	}
	app, _, err := admin.CreateOauth2(sdk.CreateOauth2Option{Name: "scheduler", ConfidentialClient: true, RedirectURIs: []string{s.Server + access.CallbackPath}})
	g.clientID = assert.Must(app, err).ClientID
	gittest.WriteFiles(t, s.dir, files{"secret": app.ClientSecret})
	return g
}

func (g giteaSignIn) configure(scopes string) {
	g.site.more = fmt.Sprintf(`public_url: %s
access: {oidc: {issuer: %q, client_id: %q, client_secret: {file: secret}, scopes: [%s], editors: ["group:shop:ci"], viewers: [absent@example.com]}}`,
		g.site.Server, g.gitea.URL, g.clientID, scopes)
	g.site.reload()
}

// leave runs a script that loads another page, and waits until that is there. It watches the page itself, because
// the wait for the browser's events can hang on the way between the service and Gitea.
func (g giteaSignIn) leave(what, script string) {
	g.t.Helper()
	g.site.eventually(what+" can be used", func() bool { return g.eval("(() => { "+script+"; return window.isLeft = true })()") == "true" })
	g.site.eventually(what+" has led to another page", func() bool { return g.eval(`!window.isLeft && document.readyState == "complete"`) == "true" })
}

func (g giteaSignIn) visit(url string) {
	g.t.Helper()
	g.leave(url, fmt.Sprintf("setTimeout(() => { location.href = %q })", url))
}

func (g giteaSignIn) open(path string) {
	g.t.Helper()
	g.visit(g.site.Server + path)
}

func (g giteaSignIn) follow(selector string) {
	g.t.Helper()
	g.leave(selector, fmt.Sprintf("const e = document.querySelector(%q); if (!e) return; setTimeout(() => e.click())", selector))
}

func (g giteaSignIn) fill(selector, text string) {
	g.t.Helper()
	g.site.eventually(selector+" is filled in", func() bool {
		return g.eval(fmt.Sprintf("document.querySelector(%q).value = %q", selector, text)) == text
	})
}

// begin opens a page of ours, and signs in at Gitea as a user.
func (g giteaSignIn) begin(page, user string) {
	g.t.Helper()
	g.open(page)
	g.follow(`a[href^="/signin/start"]`)
	g.fill("#user_name", user)
	g.fill("#password", giteatest.Password)
	g.follow(`form[action$="/user/login"] button.primary`)
}

// signInAgain begins a sign-in while Gitea still knows who we are.
func (g giteaSignIn) signInAgain() {
	g.t.Helper()
	g.open("/signin")
	g.follow(`a[href^="/signin/start"]`)
}

func (g giteaSignIn) signOutOfGitea() {
	g.t.Helper()
	g.visit(g.gitea.URL + "/explore/repos")
	g.eval(`fetch("/user/logout", {method: "POST", headers: {"X-Csrf-Token": window.config.csrfToken}}).then(() => { document.body.innerText = "signed out" })`)
	g.see("body", "signed out")
}

func TestPeopleSignInThroughGitea(t *testing.T) {
	const authorize, cancel, signOut = "#authorize-app", `button[name="granted"][value="false"]`, `form[action="/signout"] button`
	g := newGiteaSignIn(t)
	g.configure(`groups, "read:user"`)

	g.begin("/pools", "lead")
	g.follow(authorize)
	g.see("body", "lead@example.com (editor)")
	assert.Equal(t, "the page after signing in", g.eval("location.pathname"), "/pools")
	g.follow(`form[action="/pools/pause"] button`)
	g.open("/changes")
	g.see("main", "lead@example.com")
	g.follow(signOut)
	g.see("h1", "Sign in")
	g.signInAgain()
	g.see("body", "lead@example.com (editor)")
	g.follow(signOut)
	g.signOutOfGitea()

	g.begin("/", "outsider")
	g.follow(cancel)
	g.see("main", "the provider refused: access_denied")
	g.signInAgain()
	g.follow(authorize)
	g.see("main", "outsider@example.com is neither an editor nor a viewer here; their groups, according to the provider: none")
	g.signOutOfGitea()

	// The manual warns of this: by default, Gitea vouches for whichever address somebody has registered with.
	g.visit(g.gitea.URL + "/user/sign_up")
	for field, text := range map[string]string{"#user_name": "newcomer", "#email": "absent@example.com", "#password": giteatest.Password, "#retype": giteatest.Password} {
		g.fill(field, text)
	}
	g.follow(`form[action$="/user/sign_up"] button.primary`)
	g.signInAgain()
	g.follow(authorize)
	g.see("body", "absent@example.com (viewer)")
	g.follow(signOut)
	g.signOutOfGitea()

	// Gitea's UserInfo has the groups even without their scope.
	g.configure(`"read:user"`)
	g.begin("/", "deputy")
	g.follow(authorize)
	g.see("body", "deputy@example.com (editor)")
}
