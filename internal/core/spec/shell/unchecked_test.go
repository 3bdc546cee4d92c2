package shell

import (
	"strings"
	"testing"
)

func TestIgnoredFailure(t *testing.T) {
	for script, want := range map[string]int{
		"make test\necho done":                      1,
		"# build\necho start\nmake\nmake test\n":    3,
		"make && make test\nrm -r out":              1,
		"make test | tee log\ncat log":              1,
		"for t in a b; do ./$t; done\necho done":    1,
		"git checkout <(REVISION)\nmake test":       1,
		"make\nset -e\nmake test\necho done":        1,
		"set -x\nmake test\necho done":              2,
		"set -e\nmake\nmake test":                   0,
		"set -euo pipefail\nmake\nmake test":        0,
		"set -o errexit\nmake\nmake test":           0,
		"make test\n":                               0,
		"make \\\n  test":                           0,
		"make &&\nmake test":                        0,
		"make || exit 125\nmake test":               0,
		"export A=1\nB=$(date)\nserve &\nmake test": 0,
		"make test\ncode=$?\nexit $code":            0,
		"f() { make; }\nf":                          0,
		"sh <<END\nmake\nEND":                       0,
		"make\n) oops":                              0,

		"make\n" + strings.Repeat("(", 100_000): 0,
	} {
		if got := IgnoredFailure(script); got != want {
			t.Errorf("%.60q: got line %d, want %d", script, got, want)
		}
	}
}
