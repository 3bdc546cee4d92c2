package skip

import (
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestTheFirstRuleThatMatchesNameAndCommitWins(t *testing.T) {
	rules := assert.Must(CompileAll([]types.SkipRule{
		{Name: "both", TaskPatterns: []string{"^lint$"}, Commits: []types.CommitID{"c1"}},
		{Name: "variant", TaskPatterns: []string{"test[os=Mac]"}},
		{Name: "commit", Commits: []types.CommitID{"c1", "c2"}},
	}))
	for _, c := range []struct {
		task   types.TaskName
		commit types.CommitID
		want   string
	}{
		{"lint", "c1", "both"},
		{"lint", "c2", "commit"},
		{"lint", "c3", ""},
		{"linter", "c1", "commit"},
		{"test[os=Mac,shard=2]", "c3", "variant"},
		{"test[os=Linux,shard=2]", "c3", ""},
		{"tests", "c3", ""}, // which the selector would match as a regular expression
	} {
		var got string
		if rule := rules.ForTask(c.task).At(c.commit); rule != nil {
			got = rule.Name()
		}
		assert.Equal(t, string(c.task)+"@"+string(c.commit), got, c.want)
	}
}

func TestWrongRulesAreRefused(t *testing.T) {
	_, err := CompileAll([]types.SkipRule{{Name: "good", TaskPatterns: []string{"a"}}, {Name: "empty"}})
	assert.Error(t, "a rule without conditions", err, `skip rule "empty" would match everything`)
	_, err = Compile(types.SkipRule{Name: "broken", TaskPatterns: []string{"("}})
	assert.Error(t, "a broken pattern", err, `skip rule "broken": error parsing regexp`)
}
