package types

import "context"

// ImageDigests says which images an attempt's containers were made from. Unlike a tag, a digest always means the same
// image. The zero value means that there were no containers, or that the executor does not tell.
type ImageDigests struct {
	// Task is the digest of the command's own image, such as "sha256:4f2a…".
	Task string `json:"task,omitempty"`
	// Services has NAME=DIGEST for each service, in the order of the request, with a space between them.
	Services string `json:"services,omitempty"`
}

// ImageResolver is a [TaskExecutor] that can tell which images the tags in a request stand for. Such an executor also
// gives the digests in each result. An earlier success is then reused only while its images are the same.
type ImageResolver interface {
	// ResolveImages returns the digests of the images with which the request would run now.
	ResolveImages(ctx context.Context, request *TaskRequest) (ImageDigests, error)
}
