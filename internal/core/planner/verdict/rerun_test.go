package verdict

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestAPartialRunIsAskedForAllOfSomeTestsOrForNone(t *testing.T) {
	small := testresult.Test{Name: "A", Selector: "a"}
	withBytes := func(total int) testresult.Test {
		return testresult.Test{Name: "B", Selector: strings.Repeat("b", total-len("AaB"))}
	}
	for name, c := range map[string]struct {
		second testresult.Test
		want   int
	}{
		"at the limit":       {withBytes(24 << 10), 2},
		"past the limit":     {withBytes(24<<10 + 1), 0},
		"without a selector": {testresult.Test{Name: "B"}, 0},
	} {
		assert.Equal(t, name, len(Select([]testresult.Test{small, c.second})), c.want)
	}
}
