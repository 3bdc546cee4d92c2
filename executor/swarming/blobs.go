package swarming

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bazelbuild/remote-apis-sdks/go/pkg/client"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/digest"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/uploadinfo"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/types"
)

const (
	defaultCASEndpoint = "remotebuildexecution.googleapis.com"
	// maxTransfers keeps within the 100 streams that one connection is usually allowed.
	maxTransfers = 32
)

var errNoInstance = errors.New("the task has inputs or outputs, and its executor has no cas_instance to put them in")

// contentStore is connected on first use, so that tasks without files need no credentials for it.
type contentStore struct {
	mutex  sync.Mutex
	client *client.Client
}

func (e *Executor) casClient(ctx context.Context) (*client.Client, error) {
	if e.options.CASInstance == "" {
		return nil, fmt.Errorf("%w: %w", types.ErrRejected, errNoInstance)
	}
	e.files.mutex.Lock()
	defer e.files.mutex.Unlock()
	if e.files.client != nil {
		return e.files.client, nil
	}
	connection, err := e.dialCAS(ctx)
	if err != nil {
		return nil, err
	}
	// The library repeats the parts of a transfer that fail, each under a deadline of its own.
	e.files.client, err = client.NewClientFromConnection(context.WithoutCancel(ctx), e.options.CASInstance, connection, connection,
		client.StartupCapabilities(false), client.CASConcurrency(maxTransfers))
	return e.files.client, err
}

func (e *Executor) dialCAS(ctx context.Context) (*grpc.ClientConn, error) {
	endpoint, err := google.ParseEndpoint(cmp.Or(e.options.CASEndpoint, defaultCASEndpoint))
	if err != nil {
		return nil, fmt.Errorf("the endpoint %q: %w", e.options.CASEndpoint, err)
	}
	traced := grpc.WithStatsHandler(otelgrpc.NewClientHandler())
	if endpoint.Plain {
		return grpc.NewClient(endpoint.Address(), traced, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
	found, err := google.Credentials(ctx, e.options.KeyFile, google.CloudScope)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient(endpoint.Address(), traced, google.KeepAlive(),
		grpc.WithTransportCredentials(credentials.NewTLS(nil)), grpc.WithPerRPCCredentials(google.PerCall(found.TokenSource)))
}

func (s *contentStore) close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.client == nil {
		return nil
	}
	return s.client.Close()
}

// MissingBlobs implements types.BlobStore.
func (e *Executor) MissingBlobs(ctx context.Context, blobs []types.Digest) ([]types.Digest, error) {
	c, err := e.casClient(ctx)
	if err != nil {
		return nil, err
	}
	asked := make([]digest.Digest, len(blobs))
	for i, d := range blobs {
		asked[i] = digest.Digest(d)
	}
	answer, err := c.MissingBlobs(ctx, asked)
	if err != nil {
		return nil, e.casError("FindMissingBlobs", err, codes.InvalidArgument, codes.NotFound, codes.Unimplemented)
	}
	missing := make([]types.Digest, len(answer))
	for i, d := range answer {
		missing[i], err = types.ParseDigest(d.String())
		if err != nil {
			return nil, fmt.Errorf("the answer of %s: %w", e.options.CASInstance, err)
		}
	}
	return missing, nil
}

// PutBlobs implements types.BlobStore.
func (e *Executor) PutBlobs(ctx context.Context, files map[types.Digest]string) error {
	c, err := e.casClient(ctx)
	if err != nil {
		return err
	}
	var entries []*uploadinfo.Entry
	for d, path := range files {
		entries = append(entries, uploadinfo.EntryFromFile(digest.Digest(d), path))
	}
	_, _, err = c.UploadIfMissing(ctx, entries...)
	return e.casError("an upload", err)
}

// GetBlobs implements types.BlobStore.
func (e *Executor) GetBlobs(ctx context.Context, blobs []types.Digest, dir string) error {
	c, err := e.casClient(ctx)
	if err != nil {
		return err
	}
	outputs := map[digest.Digest]*client.TreeOutput{}
	for _, d := range blobs {
		outputs[digest.Digest(d)] = &client.TreeOutput{Digest: digest.Digest(d), Path: d.Hash}
	}
	_, err = c.DownloadFiles(ctx, dir, outputs)
	return e.casError("a download", err)
}

// casError describes the error of a call to the content store, or returns nil for none. It wraps
// types.ErrRejected around a missing permission, and around the codes in refusals.
func (e *Executor) casError(what string, err error, refusals ...codes.Code) error {
	switch s := status.Convert(err); {
	case err == nil:
		return nil
	case s.Code() == codes.PermissionDenied || slices.Contains(refusals, s.Code()):
		return fmt.Errorf("%s %w %s: %s", e.options.CASInstance, types.ErrRejected, what, s.Message())
	}
	return fmt.Errorf("%s failed at %s: %w", e.options.CASInstance, what, err)
}
