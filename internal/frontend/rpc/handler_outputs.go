package rpc

import (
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

// outputHandler lists and reads the files that attempts have produced.
type outputHandler struct {
	records *records
	store   *cas.Store
	pools   poolConfigs
}

// outputTree is the outputs of one attempt.
type outputTree struct {
	store *cas.Store
	// remote is the executor's own content store. If it is not nil, each blob is fetched from there before it is read.
	remote *cas.Remote
	root   types.Digest
	// only, if set, is the one top-level folder that list looks into.
	only string
}

func (h *outputHandler) treeOf(ctx context.Context, taskID string) (outputTree, error) {
	t, err := h.records.task(ctx, taskID)
	if err != nil {
		return outputTree{}, err
	}
	tree := outputTree{store: h.store, root: t.Outputs}
	if pool := h.pools.named(t.Pool); pool != nil {
		tree.remote = pool.Files
	}
	return tree, nil
}

func (t outputTree) fetch(ctx context.Context, blob types.Digest) error {
	if t.remote == nil {
		return ctx.Err()
	}
	return t.remote.FetchBlob(ctx, blob)
}

func (t outputTree) folder(ctx context.Context, digest types.Digest) (cas.Folder, error) {
	if err := t.fetch(ctx, digest); err != nil {
		return nil, err
	}
	return t.store.Folder(digest)
}

// list returns up to limit files and links, depth first and in order of name, starting after the path afterPath.
func (t outputTree) list(ctx context.Context, afterPath string, limit int) (found []*pb.Output, _ error) {
	// In walk, after holds the components of afterPath from this folder down. It is empty once that path is behind us.
	var walk func(digest types.Digest, prefix string, after []string) error
	walk = func(digest types.Digest, prefix string, after []string) error {
		folder, err := t.folder(ctx, digest)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(folder)) {
			if len(found) == limit {
				break
			}
			if prefix == "" && t.only != "" && (name != t.only || folder[name].Kind != cas.Directory) {
				continue
			}
			var afterBelow []string
			if len(after) > 0 && name == after[0] {
				afterBelow = after[1:]
			}
			if len(after) > 0 && name <= after[0] && len(afterBelow) == 0 {
				continue
			}
			entry := folder[name]
			if entry.Kind != cas.Directory {
				found = append(found, &pb.Output{Path: prefix + name, SizeBytes: entry.Digest.Size, Executable: entry.Kind == cas.Executable, Target: entry.Target})
				continue
			}
			if err := walk(entry.Digest, prefix+name+"/", afterBelow); err != nil {
				return err
			}
		}
		return nil
	}
	err := walk(t.root, "", strings.Split(afterPath, "/"))
	return found, err
}

// explainMissing turns the error for a blob that has been deleted into one that a user understands.
func explainMissing(err error) error {
	if errors.Is(err, cas.ErrMissing) {
		return notFound("the task's outputs are no longer kept")
	}
	return err
}

func (h *outputHandler) ListOutputs(ctx context.Context, r *pb.ListOutputsRequest) (*pb.ListOutputsResponse, error) {
	p, err := parsePage(r.PageSize, r.PageToken)
	if err != nil {
		return nil, err
	}
	tree, err := h.treeOf(ctx, r.TaskId)
	if err != nil {
		return nil, err
	}
	tree.only = r.Folder
	// One more than fits shows whether another page follows.
	found, err := tree.list(ctx, p.after, p.size+1)
	if err != nil {
		return nil, explainMissing(err)
	}
	response := &pb.ListOutputsResponse{Outputs: found[:min(len(found), p.size)]}
	if len(found) > p.size {
		response.NextPageToken = tokenAfter(found[p.size-1].Path)
	}
	return response, nil
}

// findFile implements API.FindOutput. It does not follow symbolic links.
func (h *outputHandler) findFile(ctx context.Context, taskID, file string) (copyTo func(io.Writer) error, _ error) {
	tree, err := h.treeOf(ctx, taskID)
	if err != nil {
		return nil, err
	}
	entry := cas.Entry{Kind: cas.Directory, Digest: tree.root}
	for name := range strings.SplitSeq(path.Clean(file), "/") {
		var folder cas.Folder
		if entry.Kind == cas.Directory {
			folder, err = tree.folder(ctx, entry.Digest)
			if err != nil {
				return nil, explainMissing(err)
			}
		}
		child, ok := folder[name]
		if !ok {
			return nil, notFound("task %s has no output %q", taskID, file)
		}
		entry = child
	}
	if entry.Kind == cas.Directory || entry.Kind == cas.Symlink {
		return nil, invalid("the output %q is a folder or a link, and not a file", file)
	}
	if err := tree.fetch(ctx, entry.Digest); err != nil {
		return nil, explainMissing(err)
	}
	return func(w io.Writer) error { return explainMissing(tree.store.Read(w, entry.Digest)) }, nil
}

func (h *outputHandler) ReadOutput(ctx context.Context, r *pb.ReadOutputRequest, stream *connect.ServerStream[pb.ReadOutputResponse]) error {
	copyTo, err := h.findFile(ctx, r.TaskId, r.Path)
	if err != nil {
		return err
	}
	return copyTo(writerFunc(func(data []byte) error { return stream.Send(&pb.ReadOutputResponse{Data: data}) }))
}
