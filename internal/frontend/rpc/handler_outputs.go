package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// outputs reads what one task left, wherever that is kept.
type outputs struct {
	store *cas.Store
	// remote is nil if the files are here.
	remote *cas.Remote
	root   types.Digest
}

func (a *API) outputsOf(ctx context.Context, id string) (outputs, error) {
	t, err := a.findTask(ctx, id)
	if err != nil {
		return outputs{}, err
	}
	o := outputs{store: a.Store, root: t.Outputs}
	if p := a.pool(t.Pool); p != nil {
		o.remote = p.Files
	}
	return o, nil
}

func (o outputs) fetch(ctx context.Context, blob types.Digest) error {
	if o.remote == nil {
		return ctx.Err()
	}
	return o.remote.FetchBlob(ctx, blob)
}

func (o outputs) folder(ctx context.Context, tree types.Digest) (cas.Folder, error) {
	if err := o.fetch(ctx, tree); err != nil {
		return nil, err
	}
	return o.store.Folder(tree)
}

func gone(err error) error {
	if errors.Is(err, cas.ErrMissing) {
		return notFound("the task's outputs are no longer kept")
	}
	return err
}

// ListOutputs implements the API.
func (a *API) ListOutputs(ctx context.Context, r *pb.ListOutputsRequest) (*pb.ListOutputsResponse, error) {
	p, pageErr := pageOf(r.PageSize, r.PageToken)
	o, err := a.outputsOf(ctx, r.TaskId)
	if err := cmp.Or(pageErr, err); err != nil {
		return nil, err
	}
	var found []*pb.Output
	var walk func(tree types.Digest, at string, after []string) error
	walk = func(tree types.Digest, at string, after []string) error {
		folder, err := o.folder(ctx, tree)
		for _, name := range slices.Sorted(maps.Keys(folder)) {
			var below []string
			if len(after) > 0 && name == after[0] {
				below = after[1:]
			}
			switch entry := folder[name]; {
			case err != nil || len(found) > p.size:
				return err
			case len(after) > 0 && name <= after[0] && len(below) == 0:
			case entry.Kind == cas.Directory:
				err = walk(entry.Digest, at+name+"/", below)
			default:
				found = append(found, &pb.Output{Path: at + name, SizeBytes: entry.Digest.Size, Executable: entry.Kind == cas.Executable, Target: entry.Target})
			}
		}
		return err
	}
	err = walk(o.root, "", strings.Split(p.after, "/"))
	response := &pb.ListOutputsResponse{Outputs: found[:min(len(found), p.size)]}
	if len(found) > p.size {
		response.NextPageToken = tokenAfter(found[p.size-1].Path)
	}
	return response, gone(err)
}

// FindOutput returns what copies a file. What that wrote is good only if it returns nil.
func (a *API) FindOutput(ctx context.Context, id, file string) (copyTo func(io.Writer) error, _ error) {
	o, err := a.outputsOf(ctx, id)
	if err != nil {
		return nil, err
	}
	entry := cas.Entry{Kind: cas.Directory, Digest: o.root}
	for name := range strings.SplitSeq(path.Clean(file), "/") {
		var folder cas.Folder
		if entry.Kind == cas.Directory {
			if folder, err = o.folder(ctx, entry.Digest); err != nil {
				return nil, gone(err)
			}
		}
		var found bool
		if entry, found = folder[name]; !found {
			return nil, notFound("task %s has no output %q", id, file)
		}
	}
	if entry.Kind == cas.Directory || entry.Kind == cas.Symlink {
		return nil, invalid("the output %q is a folder or a link, and not a file", file)
	}
	return func(w io.Writer) error { return gone(o.store.Read(w, entry.Digest)) }, gone(o.fetch(ctx, entry.Digest))
}

// ReadOutput implements the API.
func (a *API) ReadOutput(ctx context.Context, r *pb.ReadOutputRequest, stream *connect.ServerStream[pb.ReadOutputResponse]) error {
	copyTo, err := a.FindOutput(ctx, r.TaskId, r.Path)
	if err != nil {
		return err
	}
	return copyTo(writerFunc(func(data []byte) error { return stream.Send(&pb.ReadOutputResponse{Data: data}) }))
}
