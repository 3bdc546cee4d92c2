package history

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestABranchHasItsOwnCommitsAndTheOneItWasCutFrom(t *testing.T) {
	// Each commit is followed by its parents. The branch "old" has merged m3, and main has merged "done".
	var commits []Commit
	for text := range strings.SplitSeq("m1, m2 m1, d m1, m3 m2 d, m4 m3, m5 m4, o1 m2, o2 o1 m3, f o1", ",") {
		words := strings.Fields(text)
		c := Commit{ID: types.CommitID(words[0])}
		for _, parent := range words[1:] {
			c.Parents = append(c.Parents, types.CommitID(parent))
		}
		commits = append(commits, c)
	}
	AssignBranches(commits, []NamedHead{{"main", "m5"}, {"old", "o2"}, {"fresh", "m5"}, {"fix", "f"}, {"done", "d"}, {"absent", "x"}})
	got := map[types.CommitID]string{}
	for _, c := range commits {
		got[c.ID] = strings.Join(c.Branches, " ") + "; " + strings.Join(c.HeadOf, " ")
	}
	assert.Equal(t, "branches; heads", got, map[types.CommitID]string{
		"m1": "main done; ", "m2": "main fix old; ", "d": "main done; done", "m3": "main; ", "m4": "main; ", "m5": "main fresh; main fresh",
		"o1": "fix old; ", "o2": "old; old", "f": "fix; fix",
	})
}
