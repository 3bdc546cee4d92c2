package config

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestGitLabAndGerritAreFoundInTheURL(t *testing.T) {
	const gitLab, gerrit = "gitlab: {token: {env: T}}", "gerrit: {user: ci, token: {env: T}}"
	for _, c := range []struct{ repoURL, key, server, project string }{
		{"https://gitlab.com/team/tools/my.app.git", gitLab, "https://gitlab.com", "team/tools/my.app"},
		{"https://ci:secret@git.example.com:8443/team/app/", gitLab, "https://git.example.com:8443", "team/app"},
		{"https://review.example.com/app", gerrit, "https://review.example.com", "app"},
		{"https://review.example.com/tools/app.git", gerrit, "https://review.example.com", "tools/app"},
		{"https://ci@example.com/r/a/tools/a/app", gerrit, "https://example.com/r", "tools/a/app"},
		{"https://example.com/a/app", gerrit, "https://example.com", "app"},
	} {
		got, _, err := read(t, fmt.Sprintf("public_url: https://ci.example.com\nrepos: [{url: %q, %s}]", c.repoURL, c.key))
		host := assert.Must(got, err).Repos[0].Host
		assert.Equal(t, c.repoURL, []string{host.URL, host.Repository}, []string{c.server, c.project})
	}
}

func TestKeysOfGerrit(t *testing.T) {
	got, _, err := read(t, `public_url: https://ci.example.com
repos: [{url: "https://example.com/app", gerrit: {user: ci, token: {env: T}, writers: app committers, queue_label: Land}}]`)
	assert.Equal(t, "the settings", assert.Must(got, err).Repos[0].Host.Gerrit, GerritSettings{User: "ci", StatusLabel: "Verified", QueueLabel: "Land", Writers: "app committers"})
}

func TestErrorsInGitLabAndGerrit(t *testing.T) {
	_, problems := readText(t, `public_url: https://ci.example.com
repos:
  - {url: "git@gitlab.com:team/app.git", gitlab: {token: {env: T}}}
  - {url: "https://example.com/team/a", gitlab: {token: {env: T}, url: "http://example.com", repository: ../app}}
  - {url: "https://example.com/b", gerrit: {token: {env: T}, repository: 'a" OR b', status_label: "Verified+1"}}
  - {url: "https://example.com/c", gerrit: {user: ci, token: {env: T}, queue_label: Verified}}
  - {url: "https://example.com/d", gerrit: {user: ci, token: {env: T}, queue_label: Code-Review}}
`)
	assert.Equal(t, "the problems", problems, []string{
		`3: gitlab needs a token and, unless the repository's url starts with https://, a url and a repository`,
		`4: url must start with https://, since credentials are sent there`,
		`4: repository must be GROUP/NAME, not "../app"`,
		`5: repository must be a project's name, not "a\" OR b"`,
		`5: status_label must be a label's name, of letters, digits and hyphens, not "Verified+1"`,
		`5: gerrit needs a user, a token and, unless the repository's url starts with https://, a url and a repository`,
		`6: status_label and queue_label must differ`,
		`7: neither status_label nor queue_label can be Code-Review, because the queue does not wait for votes on them`,
	})
}
