package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestErrorsInAccessAndNotifications(t *testing.T) {
	_, dir, err := read(t, `repos:
  - {url: "https://example.com/a", try_refs: [pull/*], github: {token: ghp_inline, api_url: "http://example.com"}}
pools:
  a: {secrets: {"A B": {env: A}, C: {env: C, file: c}}}
  b: {executor: lab, secrets: [A]}
executors: {lab: {swarming: {host: example.com}}}
trace_url: https://example.com/trace
tls: {cert_file: a}
access:
  anonymous: editor
  oidc: {issuer: "https://example.com", editors: ["*"]}
webhooks:
  - {url: "example.com/hidden", events: [job.failed]}
`)
	assert.Equal(t, "errors", strings.Split(strings.ReplaceAll(fmt.Sprint(err), dir+"/c.yaml:", ""), "\n"), []string{
		`2: "pull/*" is neither a full ref nor a pattern such as "refs/pull/*/head"`,
		`2: token must say where its value is kept: {env: NAME} or {file: PATH}`,
		`2: api_url must start with https://, since credentials are sent there`,
		`2: github needs a token or an app and, unless the url is at github.com, a repository`,
		`2: github needs public_url, the address at which people reach the service`,
		`4: a secret's name is that of a variable: letters, digits and "_"`,
		`4: a secret must say where its value is kept: {env: NAME} or {file: PATH}`,
		`5: pool "b" cannot have secrets: Swarming would show them with the task. Give the task a service_account`,
		`7: trace_url must hold {trace_id}, as in https://jaeger.example.com/trace/{trace_id}`,
		`8: tls needs a cert_file and a key_file`,
		`10: anonymous must be "viewer" or "none"`,
		`11: each of editors must be an e-mail address, "*@domain", "group:NAME" or "sub:ID", not "*"`,
		`11: oidc needs an issuer, a client_id and a client_secret`,
		`11: oidc needs public_url, the address at which people reach the service`,
		`13: url must be a URL that starts with https:// or http://`,
		`13: unknown event "job.failed"; the events are [job.failing job.fixed culprit.found try.finished culprit.retracted flakiness.found flakiness.retracted outage.began outage.ended measure.stepped change.landed change.rejected revert.proposed revert.queued revert.withdrawn]`,
		`13: a webhook needs a url, and a secret to sign with`,
	})
}

func TestARepositoryAtGitHubNamesItself(t *testing.T) {
	for _, address := range []string{"https://github.com/team/my.app", "https://x:y@github.com/team/my.app.git/", "git@github.com:team/my.app.git"} {
		c, _, err := read(t, fmt.Sprintf("public_url: https://CI.example.com:443/\nrepos: [{url: %q, github: {token: {env: T}}}]", address))
		assert.Equal(t, address, []any{err, c.Repos[0].Host.Repository, c.PublicURL, c.SecretVariables}, []any{nil, "team/my.app", "https://ci.example.com", []string{"T"}})
	}
}

func TestATokensPoolMustBeOneOfWorkers(t *testing.T) {
	_, dir, err := read(t, "access: {tokens: {w: {role: worker, pools: [default, other], secret: {env: W}}}}")
	assert.Equal(t, "the error", fmt.Sprint(err), dir+`/c.yaml:1: there is no pool "other" of the service's own workers`)
}
