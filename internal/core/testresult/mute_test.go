package testresult

import (
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestOnlyAPersonsMuteCoversSubtestsAndVariants(t *testing.T) {
	for by, wide := range map[types.Actor]bool{"local:me": true, types.TheScheduler: false} {
		mutes := Mutes{{Repo: "r", Task: "test", Test: "shop::TestCart", AddedBy: by}}
		assert.Equal(t, "the test in a shard", mutes.ForTask("r", "test[shard=2]").Cover("shop::TestCart"), true)
		assert.Equal(t, "another repository", mutes.ForTask("other", "test").Cover("shop::TestCart"), false)
		assert.Equal(t, "a subtest", mutes.ForTask("r", "test").Cover("shop::TestCart/empty"), wide)
		assert.Equal(t, "a variant", mutes.ForTask("r", "test[os=Mac]").Cover("shop::TestCart"), wide)
	}
}
