package testresult

import (
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestSelects(t *testing.T) {
	for _, c := range []struct {
		text string
		name types.TestName
		want bool
	}{
		{"TestCart", "shop::TestCart", true}, {"shop::TestCart", "shop::TestCart/empty", true}, {"test_x", "a.py::TestA::test_x[1]", true},
		{"TestA::test_x", "a.py::TestA::test_x", true}, {"TestCart", "shop::TestCartTotal", false}, {"Cart", "shop::TestCart", false},
		{"shop", "shop/cart::TestTotal", false}, {"shop", "shop::TestCart", false}, {"TestCart/empty", "shop::TestCart", false}, {"", "a", false},
	} {
		assert.Equal(t, c.text+" and "+string(c.name), Selects(c.text, c.name), c.want)
	}
}

func TestDescribe(t *testing.T) {
	names := []types.TestName{"example.com/shop::TestA/x", "a.py::TestB::test_b[c::d]", "my cart::adds one", "plain"}
	for count, want := range []string{"", "TestA/x", "TestA/x and test_b[c::d]", "TestA/x, test_b[c::d] and adds one", "TestA/x, test_b[c::d] and 2 more tests"} {
		assert.Equal(t, "names", Describe(names[:count]), want)
	}
}
