package tasksfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func fileWithTrigger(trigger string) string {
	return "tasks: {a: {command: x}}\njobs:\n  j: {tasks: [a], trigger: " + trigger + "}"
}

func TestATriggerSelectsBranchesTagsAndTargets(t *testing.T) {
	for trigger, want := range map[string]string{
		`{branches: [main, "release/*"], tags: ["v*"], pull_requests: true}`: "main release/1 release/1/fix v1 v1-rc >main >release/1",
		`{branches: 1.10}`:                          "1.10",
		`{branches: ["!release/*/*", "release/*"]}`: "release/1",
		`{branches: "!main"}`:                       "release/1 release/1/fix 1.10",
		`{tags: ["v[0-9]*", "!*-rc"]}`:              "v1",
		`{pull_requests: "release/*"}`:              ">release/1",
		`{pull_requests: no, tags: "*"}`:            "v1 v1-rc lib/v1",
		`main`:                                      "main",
		`""`:                                        "main release/1 release/1/fix 1.10 >main >release/1",
	} {
		result := mustParse(t, "t.yaml", fileWithTrigger(trigger))
		j := result.File.Job("j")
		got := slices.DeleteFunc([]string{"main", "release/1", "release/1/fix", "1.10"}, func(name string) bool { return !j.Applies(name == "main", name) })
		for _, tag := range []string{"v1", "v1-rc", "lib/v1"} {
			if j.RunsForTag(spec.TagRef(tag)) {
				got = append(got, tag)
			}
		}
		for _, target := range []string{"main", "release/1"} {
			if j.TriedByDefault(spec.BranchRef(target)) {
				got = append(got, ">"+target)
			}
		}
		assert.Equal(t, trigger, strings.Join(got, " "), want)
		assert.Equal(t, "the warnings of "+trigger, result.Warnings, nil)
	}
}

func TestAWrongTriggerIsExplained(t *testing.T) {
	for trigger, want := range map[string]string{
		`[main]`:              "trigger cannot be a list",
		`{branch: main}`:      `unknown key "branch" in the trigger of job "j"`,
		`{cron: 0 2 * * *}`:   "a schedule is one text",
		`{tags: true}`:        "tags takes patterns, and not true",
		`{tags: {only: v1}}`:  "tags must be a pattern or a list",
		`{tags: [[v1]]}`:      "each of tags must be text",
		`{tags: ["v[1"]}`:     `"v[1" in tags is not a valid pattern`,
		`{branches: ["!"]}`:   "a pattern in branches must have from 1 to 255 bytes",
		`{branches: [!old ]}`: `YAML reads "!old" as a tag`,
		`{pull_requests: [` + strings.Repeat("a, ", 101) + `]}`: "pull_requests has more than the limit of 100 patterns",
	} {
		_, err := Parse("t.yaml", []byte(fileWithTrigger(trigger)), "default")
		assert.Error(t, trigger, err, "t.yaml:3: "+want)
	}
}

func TestATriggerWithoutEffectGetsAWarning(t *testing.T) {
	for trigger, want := range map[string]string{
		`{}`:                            `the trigger of job "j" can never fire`,
		`{pull_requests: false}`:        `the trigger of job "j" can never fire`,
		`{branches: [], tags: v1}`:      "branches is empty",
		`{branches: main, tags: }`:      "tags has no value",
		`{tags: "!*"}`:                  `"!*" excludes everything`,
		`{branches: ["!r/*", r/1]}`:     `"r/1" in branches has no effect`,
		`{tags: "!refs/tags/v*"}`:       `"!refs/tags/v*" in tags is compared with short names, so write it as "!v*"`,
		`{tags: "v[0-9]+"}`:             `"v[0-9]+" in tags is unlikely to match`,
		`{branches: "main, next"}`:      `"main, next" in branches is unlikely to match`,
		`{tags: v1}, timezone: Etc/UTC`: "timezone has no effect",
	} {
		assert.Error(t, trigger, mustParse(t, "t.yaml", fileWithTrigger(trigger)).Warnings, "t.yaml:3: "+want)
	}
	headOnly := strings.Replace(fileWithTrigger("{pull_requests: true}"), "x}", "x, head_only: true}", 1)
	assert.Error(t, "head_only", mustParse(t, "t.yaml", headOnly).Warnings, `t.yaml:3: pull_requests has no effect, since job "j" needs a head_only task`)
}
