package dispatch

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/types"
)

// A reuse key holds the names of a task's images, but a tag can be moved to another image. So each result records the
// digests of the images that it really ran in, and stands in for a later task only if the names still lead to them.

// hasSameImages reports whether a request would run in the images in which an earlier task has run. If that cannot
// be found out, the answer is no.
func (d *Dispatcher) hasSameImages(h *Handle, earlier *types.Task, request *types.TaskRequest) bool {
	if _, resolves := h.pool.Executor.(types.ImageResolver); !resolves {
		// The images are pinned or ignored, or else hasUnknowableImages would have ruled reuse out.
		return true
	}
	if !request.NeedsContainer {
		return earlier.Images == types.ImageDigests{}
	}
	digests, err := h.pool.Calls.ResolveImages(h.ctx, request)
	if err != nil && h.ctx.Err() == nil {
		h.Logger(d.options.Log).Warn("cannot tell whether a task's images have changed, so no result is reused for it", "error", err)
	}
	return err == nil && digests == earlier.Images
}

// hasUnknowableImages reports whether a request runs in an image that is named by a tag, at an executor that cannot say
// which image that is. Its results are never reused.
func hasUnknowableImages(p *pool.Client, request *types.TaskRequest) bool {
	_, resolves := p.Executor.(types.ImageResolver)
	if resolves || !request.NeedsContainer && p.Limits.Containers.Support != spec.OnlyContainers {
		return false
	}
	return !isPinned(request.Image) || slices.ContainsFunc(request.Services, func(s types.Service) bool { return !isPinned(s.Image) })
}

// isPinned reports whether an image's name holds its digest, and so can never mean another image.
func isPinned(image string) bool { return strings.Contains(image, "@sha256:") }
