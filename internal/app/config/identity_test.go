package config

import (
	"path/filepath"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAnIdentityIsANameWithoutCredentials(t *testing.T) {
	c, dir, err := read(t, `repos: [{url: a, identity: old/}, {url: b, identity: "https://me:secret@example.com/b.git"}, {url: c, identity: c}]`)
	if err != nil {
		t.Fatal(err)
	}
	assert.Equal(t, "identities", []types.Repo{c.Repos[0].Identity, c.Repos[1].Identity, c.Repos[2].Identity},
		[]types.Repo{types.Repo(filepath.Join(dir, "old")), "https://example.com/b.git", types.Repo(filepath.Join(dir, "c"))})
}

func TestTwoRepositoriesCannotShareAnIdentity(t *testing.T) {
	const shared = "c.yaml:3: host:old is already the url or the identity of another repository"
	for second, want := range map[string]string{
		`{url: "host:b", identity: "host:old"}`:   shared,
		`{url: "host:old"}`:                       shared,
		`{url: "host:old", identity: "host:new"}`: shared,
		`{url: "host:b", identity: "host:a"}`:     "c.yaml:3: host:a is already",
		`{url: "host:b", identity: ""}`:           "c.yaml:3: identity must be the URL or the path",
	} {
		_, _, err := read(t, "repos:\n- {url: \"host:a\", identity: \"host:old\"}\n- "+second)
		assert.Error(t, second, err, want)
	}
}
