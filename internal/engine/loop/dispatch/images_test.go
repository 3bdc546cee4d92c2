package dispatch

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestWithoutAResolverOnlyPinnedOrIgnoredImagesAllowReuse(t *testing.T) {
	const pinned = "golang@sha256:4f2a"
	for name, c := range map[string]struct {
		support    spec.ContainerSupport
		request    types.TaskRequest
		unknowable bool
	}{
		"a tag in a pod":        {spec.OnlyContainers, types.TaskRequest{Image: "golang:1.26"}, true},
		"a digest in a pod":     {spec.OnlyContainers, types.TaskRequest{Image: pinned, Services: []types.Service{{Image: pinned}}}, false},
		"a service's tag":       {spec.OnlyContainers, types.TaskRequest{Image: pinned, Services: []types.Service{{Image: "postgres"}}}, true},
		"a tag that is ignored": {spec.NoContainers, types.TaskRequest{Image: "golang:1.26"}, false},
		"a task with no image":  {spec.NoContainers, types.TaskRequest{}, false},
	} {
		p := &pool.Client{Config: pool.Config{Limits: spec.Limits{Containers: spec.Containers{Support: c.support}}}}
		assert.Equal(t, name, hasUnknowableImages(p, &c.request), c.unknowable)
	}
}
