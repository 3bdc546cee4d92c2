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

		`environment: {BIN: "$SDK/bin", SDK: /sdk}`:   "$SDK in the value of BIN " + literal,
		`environment: {V: "v-$SCHEDULER_REVISION"}`:   "$SCHEDULER_REVISION in the value of V " + literal,
		`environment: {V: "<(REVISION)"}`:             "<(REVISION) in the value of V " + literal,
		`environment: {KEY: "${{ secrets.KEY }}"}`:    "${{ secrets.KEY }} in the value of KEY " + literal,
		`environment: {PATH: "%PATH%;bin"}`:           "%PATH% in the value of PATH " + literal,
		`environment: {GOPATH: ~/go}`:                 "~/ in the value of GOPATH " + literal,
		`environment: {FORMAT: "%Y%m%d"}`:             "",
		`env_prefixes: {PATH: [$HOME/bin]}`:           "$HOME in the prefixes of PATH " + literal,
		`outputs: [~/out]`:                            "~/ in outputs " + literal,
		`inputs: [routes/$id.tsx, "[id].js", "a, b"]`: "",

		`inputs: [src, "!src/docs"]`: "",
		`inputs: ["go.{mod, sum}"]`:  "a space beside a comma",
		`inputs: ["part{1..3}"]`:     "no ranges in braces",
		`outputs: ["part{1..3}"]`:    "are taken as text",

		"inputs: [\u200bsrc]":               "an invisible character (U+200B)",
		"environment: {MODE:\u3000fast}":    "an invisible character (U+3000)",
		"service_account: a\u00a0# comment": noBreak,
		"inputs: [“src”]":                   "curly quotes",
	} {
		warnings := mustParse(t, "tasks.yaml", "tasks:\n  test:\n    command: x\n    "+line+"\n").Warnings
		assert.Equal(t, line+" has a warning", len(warnings) > 0, want != "")
		assert.Equal(t, line+" gave "+warnings.Error(), strings.Contains(warnings.Error(), want), true)
	}
}

func TestANoBreakSpaceBetweenTheWordsOfACommandGetsAWarning(t *testing.T) {
	for script, want := range map[string]bool{"make\u00a0test": true, "echo '5\u00a0EUR' \"6\u00a0EUR\" # 7\u00a0EUR": false} {
		warnings := mustParse(t, "tasks.yaml", "tasks:\n  test:\n    command: |\n      "+script+"\n").Warnings
		assert.Equal(t, script, strings.Contains(warnings.Error(), "the command has a no-break space"), want)
	}
}
