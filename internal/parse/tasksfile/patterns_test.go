package tasksfile

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestPatternsInInputsOutputsAndKeys(t *testing.T) {
	result := mustParse(t, "tasks.yaml", `tasks:
  a:
    command: x
    inputs: ["src/**/*.go", "!src/gen/", "./!odd"]
    outputs: ["[id].js", "out/**/*.png", "!out/tmp"]
    caches: [{name: npm, path: node_modules, key: ["**/package-lock.json", "!docs"]}, {name: go, env: GOCACHE}]
  b: {command: x, inputs: ["!docs"]}
`)
	a, b := result.File.Task("a"), result.File.Task("b")
	assert.Equal(t, "warnings", result.Warnings.Error(), "")
	assert.Equal(t, "inputs", a.Inputs, spec.Inputs{Root: ".", Paths: []string{"src/**/*.go", "!odd"}, Omit: []string{"src/gen"}})
	assert.Equal(t, "only exclusions", b.Inputs, spec.Inputs{Root: ".", Paths: []string{"**"}, Omit: []string{"docs"}})
	assert.Equal(t, "outputs", [][]string{a.Outputs, a.OutputPatterns, a.OutputExcludes}, [][]string{{"[id].js"}, {"out/**/*.png"}, {"out/tmp"}})
	assert.Equal(t, "keys", a.CacheKeys, map[string][]string{"npm": {"**/package-lock.json", "!docs"}})

	result = mustParse(t, "tasks.json", `{"casSpecs": {"s": {"paths": ["a/**/b", "!c"]}}, "tasks": {"a": {"command": ["x"], "casSpec": "s"}}}`)
	assert.Equal(t, "a casSpec keeps its meaning", result.File.Task("a").Inputs, spec.Inputs{Root: ".", Paths: []string{"a/*/b", "!c"}})
}

func TestMistakesInPatterns(t *testing.T) {
	for line, want := range map[string]string{
		`inputs: [src, !docs]`:                                "that starts with !",
		`inputs: [src, !docs/**, b]`:                          "that starts with !",
		"inputs:\n      - !**/*.md":                           "that starts with !",
		"inputs:\n      - **/*.md":                            "* in quotes",
		`outputs: [*.png]`:                                    "* in quotes",
		`inputs: ["**.js"]`:                                   `t.yaml:4: "**.js" in inputs: "**" must stand alone between slashes`,
		`outputs: [a, "!../*"]`:                               "an exclusion must be a relative path",
		`outputs: ["!tmp"]`:                                   "outputs has only exclusions",
		`inputs: [".", "! docs"]`:                             `the space after the "!"`,
		`inputs: ["!docs/**", docs/api]`:                      `"docs/api" in inputs has no effect`,
		`inputs: ["**/*.go", "!**/*_test.go", "!vendor"]`:     "",
		`inputs: ["**", "!*/**"]`:                             "",
		`caches: [{name: c, env: C, key: []}]`:                "a cache's key names no file",
		`caches: [{name: c, env: C, key: [/lock]}]`:           "each of a cache's key must be a relative path",
		"inputs: [" + strings.Repeat("a, ", 1000) + `"**/b"]`: "more than the limit of 1000 entries",
	} {
		result, err := Parse("t.yaml", []byte("tasks:\n  a:\n    command: x\n    "+line+"\n"), "")
		if err == nil {
			err = result.Warnings
		}
		if got := err.Error(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%.60s: got %q, want %q", line, got, want)
		}
	}
}
