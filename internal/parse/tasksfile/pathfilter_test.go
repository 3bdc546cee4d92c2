package tasksfile

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestPaths(t *testing.T) {
	result := mustParse(t, "t.yaml", `
tasks:
  lint: {command: a}
  lib: {command: a, outputs: [out], paths: [lib/]}
  t: {command: a, dependencies: [lib, lint], matrix: {part: [web]}, paths: ["./<(matrix.part)/**", "!**/*.md"]}`)
	assert.Equal(t, "warnings", result.Warnings, nil)
	assert.Equal(t, "one path", result.File.Task("lib").Paths, []string{"lib"})
	assert.Equal(t, "a list", result.File.Task("t[part=web]").Paths, []string{"web/**", "!**/*.md"})
}

func TestWrongPaths(t *testing.T) {
	for keys, want := range map[string]string{
		`paths: []`:                     "paths is empty",
		`paths: [../x]`:                 "must be a relative path",
		`paths: ["**.go"]`:              `"**" must stand alone`,
		`paths: [docs/a, "!docs"]`:      `"docs/a" in paths has no effect`,
		`paths: [a], dependencies: [b]`: `it takes the outputs of "b", which has no paths`,

		`paths: [` + strings.Repeat("a,", maxPatterns) + `a]`: "more than the limit of 1000 entries",
	} {
		expectOneProblem(t, "\ntasks: {b: {command: a, outputs: [out]}, t: {command: a, "+keys+"}}", "t.yaml:2: ", want)
	}
}
