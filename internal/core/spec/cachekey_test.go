package spec

import (
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/types"
)

func TestEachKeyGivesACacheANameOfItsOwn(t *testing.T) {
	swarmingsRule := regexp.MustCompile(`^[a-z0-9_]{1,128}$`)
	seen := map[string]bool{}
	for _, name := range []string{"npm", strings.Repeat("a", 127) + "1", strings.Repeat("a", 127) + "2"} {
		task := &Task{Caches: []types.Cache{{Name: "plain"}, {Name: name}}}
		for _, files := range []types.Digest{{}, {Hash: "1", Size: 1}, {Hash: "2", Size: 1}} {
			for _, untrusted := range []bool{false, true} {
				plain := task.Request(attemptAt("repo", types.Patch{Untrusted: untrusted}), Limits{}).Caches
				caches := task.WithCacheKey(plain, name, files)
				keyed := caches[1].Name
				if seen[keyed] || !swarmingsRule.MatchString(keyed) || strings.HasSuffix(keyed, untrustedCacheSuffix) != untrusted || caches[0] != plain[0] {
					t.Errorf("%s with %v, untrusted %v: got %v", name, files, untrusted, caches)
				}
				seen[keyed] = true
			}
		}
	}
}
