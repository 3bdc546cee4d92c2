package repo

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/types"
)

func FuzzTree(f *testing.F) {
	hash := strings.Repeat("h", 20)
	f.Add([]byte("100644 a b\x00" + hash + "40000 dir\x00" + hash + "120000 link\x00" + hash + "160000 sub\x00" + hash))
	f.Add([]byte("40000 ..\x00" + hash))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := parseTree(ObjectID(hash+hash), data)
		for _, e := range entries {
			if !filepath.IsLocal(e.name) || filepath.Base(e.name) != e.name || e.name == "." || e.id != "" && len(e.id) != 40 {
				t.Errorf("%+v is let through", e)
			}
		}
	})
}

func FuzzRefPatterns(f *testing.F) {
	f.Add("refs/pull/*/head", "refs/pull/12/head")
	f.Add("refs/*/a*a", "refs/x/a")
	f.Fuzz(func(t *testing.T, pattern, ref string) {
		if len(pattern) > 100 || !ValidRef(strings.ReplaceAll(pattern, "*", "x")) || !ValidRef(ref) {
			return
		}
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if got := (RefPatterns{pattern}).Match(types.Ref(ref)); got != oracle.MatchString(ref) {
			t.Errorf("got %v", got)
		}
	})
}
