package repo

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/types"
)

func FuzzTree(f *testing.F) {
	fuzz := fuzztest.New(f)
	hash := strings.Repeat("h", 20)
	fuzz.Add([]byte("100644 a b\x00" + hash + "40000 dir\x00" + hash + "120000 link\x00" + hash + "160000 sub\x00" + hash))
	fuzz.Add([]byte("40000 ..\x00" + hash))
	fuzz.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := parseTree(ObjectID(hash+hash), data)
		for _, e := range entries {
			if !filepath.IsLocal(e.name) || filepath.Base(e.name) != e.name || e.name == "." || e.id != "" && len(e.id) != 40 {
				t.Errorf("%+v is let through", e)
			}
		}
	})
}

func FuzzRefPatterns(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("refs/pull/*/head", "refs/pull/12/head")
	fuzz.Add("refs/*/a*a", "refs/x/a")
	fuzz.Fuzz(func(t *testing.T, pattern, ref string) {
		if len(pattern) > 100 || !ValidRef(strings.ReplaceAll(pattern, "*", "x")) || !ValidRef(ref) {
			return
		}
		oracle := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if got := (RefPatterns{pattern}).Match(types.Ref(ref)); got != oracle.MatchString(ref) {
			t.Errorf("got %v", got)
		}
	})
}
