package config

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func readRepoKeys(t *testing.T, keys string) (*Config, error) {
	c, _, err := read(t, "public_url: https://ci.example.com\nrepos: [{"+keys+"}]")
	return c, err
}

func TestARepositoryAtGiteaNamesItself(t *testing.T) {
	for address, want := range map[string]string{
		"https://git.example.com/team/app":                     "https://git.example.com team/app",
		"https://x:y@example.com:8443/git/my.team/my.app.git/": "https://example.com:8443/git my.team/my.app",
	} {
		h := assert.Must(readRepoKeys(t, fmt.Sprintf("url: %q, gitea: {token: {env: T}}", address))).Repos[0].Host
		assert.Equal(t, address, h.URL+" "+h.Repository, want)
	}
}

func TestTasksDoNotGetTheSecretsOfAHost(t *testing.T) {
	c := assert.Must(readRepoKeys(t, `url: "https://github.com/a/b", github: {app: {id: 7, key: {env: KEY}}, webhook_secret: {env: HOOK}}`))
	assert.Equal(t, "the App", c.Repos[0].Host.App.ID, 7)
	assert.Equal(t, "the variables", c.SecretVariables, []string{"KEY", "HOOK"})
}

func TestATokenThatOnlySetsStatusesAtGitHubWritesNoComments(t *testing.T) {
	for keys, want := range map[string]bool{
		"github: {token: {env: T}}":                                          false,
		"github: {token: {env: T}, comment_on_culprits: true}":               true,
		"github: {token: {env: T}}, queue: true":                             true,
		"github: {token: {env: T}, comment_on_culprits: false}, queue: true": false,
		"github: {app: {id: 7, key: {env: KEY}}}":                            true,
		"gitea: {token: {env: T}}":                                           true,
	} {
		assert.Equal(t, keys, assert.Must(readRepoKeys(t, `url: "https://github.com/a/b", `+keys)).Repos[0].Host.CommentOnCulprits, want)
	}
}

func TestErrorsInAHost(t *testing.T) {
	const atGitHub = `url: "https://github.com/a/b", `
	for keys, want := range map[string]string{
		atGitHub + "github: {token: {env: T}}, gitea: {token: {env: T}}":          "has both github and gitea",
		atGitHub + "github: {token: {env: T}, app: {id: 1, key: {env: K}}}":       "not both",
		atGitHub + "github: {app: {id: Iv1.abc, key: {env: K}}}":                  "App ID",
		atGitHub + "github: {app: {id: 1}}":                                       "needs an id and a key",
		atGitHub + "github: {token: {env: T}, repository: ../app}":                "must be OWNER/NAME",
		`url: "git@example.com:a/b", gitea: {token: {env: T}}`:                    "a url and a repository",
		`url: a, gitea: {token: {env: T}, repository: a/b, url: "http://x.test"}`: "must start with https://",
	} {
		_, err := readRepoKeys(t, keys)
		assert.Error(t, keys, err, want)
	}
}
