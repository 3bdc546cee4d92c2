package swarmingtest

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bazelbuild/remote-apis-sdks/go/pkg/client"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/command"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/digest"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/fakes"
	"github.com/bazelbuild/remote-apis-sdks/go/pkg/filemetadata"
	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// CAS is the Remote Execution SDK's own fake of a content store, served as CASInstance.
type CAS struct {
	*fakes.CAS
	// Endpoint is its host and port.
	Endpoint string

	t      testing.TB
	client *client.Client
	// fault is the gRPC code with which every call fails, or OK.
	fault atomic.Uint32
}

func newCAS(t testing.TB) *CAS {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	c := &CAS{CAS: fakes.NewCAS(), Endpoint: listener.Addr().String(), t: t}
	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := c.intercept(request); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return handle(service, interceptedStream{stream, c})
		}))
	repb.RegisterContentAddressableStorageServer(server, c.CAS)
	bytestream.RegisterByteStreamServer(server, c.CAS)
	go func() { _ = server.Serve(listener) }() // it returns after Stop
	connection := assert.Must(grpc.NewClient(c.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials())))
	c.client = assert.Must(client.NewClientFromConnection(context.Background(), CASInstance, connection, connection, client.StartupCapabilities(false)))
	t.Cleanup(func() {
		assert.Equal(t, "closing the content store's client", c.client.Close(), nil)
		server.Stop()
	})
	return c
}

// FailWith makes every call fail with a code. codes.OK ends the failures.
func (c *CAS) FailWith(code codes.Code) { c.fault.Store(uint32(code)) }

// intercept applies the fault, if there is one. It also renames CASInstance to "instance" in the request: the fake
// accepts no other name, and Swarming does not accept that one.
func (c *CAS) intercept(request any) error {
	if code := codes.Code(c.fault.Load()); code != codes.OK {
		return status.Error(code, "the test says no")
	}
	message := request.(proto.Message).ProtoReflect()
	for _, name := range []protoreflect.Name{"instance_name", "resource_name"} {
		if field := message.Descriptor().Fields().ByName(name); field != nil {
			message.Set(field, protoreflect.ValueOfString(strings.Replace(message.Get(field).String(), CASInstance, "instance", 1)))
		}
	}
	return nil
}

type interceptedStream struct {
	grpc.ServerStream
	cas *CAS
}

func (s interceptedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	return s.cas.intercept(request)
}

func (c *CAS) download(tree types.Digest, dir string) error {
	_, _, err := c.client.DownloadDirectory(context.Background(), digest.Digest(tree), dir, filemetadata.NewNoopCache())
	return err
}

func (c *CAS) upload(dir string) (types.Digest, error) {
	root, entries, _, err := c.client.ComputeMerkleTree(context.Background(), dir, "", "", &command.InputSpec{Inputs: []string{"."}}, filemetadata.NewNoopCache())
	if err == nil {
		_, _, err = c.client.UploadIfMissing(context.Background(), entries...)
	}
	return types.Digest(root), err
}

// PutFiles stores a tree.
func (c *CAS) PutFiles(files gittest.Files) types.Digest {
	dir := c.t.TempDir()
	gittest.WriteFiles(c.t, dir, files)
	return assert.Must(c.upload(dir))
}

// GetFiles downloads a tree. The test fails if a blob is missing.
func (c *CAS) GetFiles(tree types.Digest) gittest.Files {
	dir := c.t.TempDir()
	assert.Equal(c.t, "downloading", c.download(tree, dir), nil)
	return gittest.ReadFiles(c.t, dir)
}

// Moves counts the uploads and the downloads of the blob with this content.
func (c *CAS) Moves(content string) (writes, reads int) {
	d := digest.NewFromBlob([]byte(content))
	return c.BlobWrites(d), c.BlobReads(d)
}
