package tasksfile

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestWhatLooksRightButIsNotGetsAWarning(t *testing.T) {
	const noBreak, literal = "tasks.yaml:4: this line has a no-break space", "is not expanded"
	for line, want := range map[string]string{
		"environment: {MODE:\u00a0fast}":   noBreak,
		"environment: {MODE\u00a0: fast}":  noBreak,
		"environment: {MODE: \u00a0fast}":  noBreak,
		"environment: {MODE: fast\u00a0}":  noBreak,
		"outputs: [a,\u00a0b]":             noBreak,
		"environment: {PRICE: 5\u00a0EUR}": "",
		"environment: {PAD: '\u00a0'}":     "",

		`environment: {PATH: "$PATH:/x"}`:             "tasks.yaml:4: $PATH in the value of PATH " + literal,
		`environment: {FLAGS: "${FLAGS} -g"}`:         "${FLAGS} in the value of FLAGS " + literal,
		`environment: {GOPATH: "$HOME/go"}`:           "$HOME in the value of GOPATH " + literal,
		`environment: {BIN: "${PWD}/bin"}`:            "${PWD} in the value of BIN " + literal,
		`environment: {OUT: "${ISOLATED_OUTDIR}"}`:    "",
		`environment: {A: "$ORIGIN/$PATHS costs $5"}`: "",

		`caches: [{name: c, path: ~/.m2}]`:     "tasks.yaml:4: ~ in a cache's path " + literal,
		`caches: [{name: c, path: $HOME/.m2}]`: "$HOME in a cache's path " + literal,
		`caches: [{name: c, path: "${HOME}"}]`: "${HOME} in a cache's path " + literal,
		`caches: [{name: c, path: a/~/$b}]`:    "",
	} {
		warnings := mustParse(t, "tasks.yaml", "tasks:\n  test:\n    command: x\n    "+line+"\n").Warnings
		assert.Equal(t, line+" has a warning", len(warnings) > 0, want != "")
		assert.Equal(t, line+" gave "+warnings.Error(), strings.Contains(warnings.Error(), want), true)
	}
}
