package worker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/workers/container"
	"github.com/scheduler/scheduler/types"
)

// images are the images that the names in a request stood for at one moment. The containers are made from exactly these,
// even if a tag moves meanwhile.
type images struct {
	task container.Image
	// services are the request's services, with the IDs of their images in place of the names.
	services []types.Service
}

// ResolveImages returns the digests of the images with which a request would run now, and pulls those that are missing.
// It reads only the request's Image and Services. The result is zero for a task that would run without a container.
func (w *Worker) ResolveImages(ctx context.Context, request *types.TaskRequest) (types.ImageDigests, error) {
	if !w.runsInContainer(request) {
		return types.ImageDigests{}, nil
	}
	found, err := w.resolveImages(ctx, request)
	return found.digests(), err
}

func (w *Worker) resolveImages(ctx context.Context, request *types.TaskRequest) (images, error) {
	task, err := w.Containers.Resolve(ctx, request.Image)
	if err != nil {
		return images{}, err
	}
	services := slices.Clone(request.Services)
	for i, service := range services {
		image, err := w.Containers.Resolve(ctx, service.Image)
		if err != nil {
			return images{}, fmt.Errorf("the service %s: %w", service.Name, err)
		}
		services[i].Image = image.ID
	}
	return images{task, services}, nil
}

func (i images) digests() types.ImageDigests {
	var services []string
	for _, service := range i.services {
		services = append(services, string(service.Name)+"="+service.Image)
	}
	return types.ImageDigests{Task: i.task.ID, Services: strings.Join(services, " ")}
}
