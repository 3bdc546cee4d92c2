package workerproto

import (
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

// WithContainers returns a worker's dimensions with the one that names its container program, which may be empty.
func WithContainers(dimensions types.Dimensions, program string) types.Dimensions {
	if program == "" {
		return dimensions
	}
	return append(slices.Clip(dimensions), types.Dimension("containers:"+program))
}

func services(all []types.Service) (messages []*pb.TaskService) {
	for _, s := range all {
		messages = append(messages, &pb.TaskService{Name: string(s.Name), Image: s.Image, Command: s.Command, Environment: s.Environment, Ready: s.Ready})
	}
	return messages
}

func servicesOf(messages []*pb.TaskService) (all []types.Service) {
	for _, s := range messages {
		all = append(all, types.Service{Name: types.ServiceName(s.Name), Image: s.Image, Command: s.Command, Environment: s.Environment, Ready: s.Ready})
	}
	return all
}

// ImageQuery returns the message that asks for the digests of a request's images.
func ImageQuery(id string, r *types.TaskRequest) *pb.ImageQuery {
	query := &pb.ImageQuery{Id: id, Image: r.Image}
	for _, s := range r.Services {
		query.Services = append(query.Services, &pb.TaskService{Name: string(s.Name), Image: s.Image})
	}
	return query
}

// QueriedRequest undoes ImageQuery. The request has nothing but the images.
func QueriedRequest(query *pb.ImageQuery) *types.TaskRequest {
	return &types.TaskRequest{Image: query.Image, NeedsContainer: true, Services: servicesOf(query.Services)}
}

// ImageDigests converts digests to their message, which is nil if there are none.
func ImageDigests(digests types.ImageDigests) *pb.ImageDigests {
	if digests == (types.ImageDigests{}) {
		return nil
	}
	return &pb.ImageDigests{Task: digests.Task, Services: digests.Services}
}

// ImageDigestsOf undoes ImageDigests.
func ImageDigestsOf(message *pb.ImageDigests) types.ImageDigests {
	return types.ImageDigests{Task: Text(message.GetTask()), Services: Text(message.GetServices())}
}
