package cas

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/scheduler/scheduler/types"
)

// ErrRemote is wrapped by the errors of a remote store, which may be away for a while.
var ErrRemote = errors.New("the remote content store failed")

const (
	// memoryLife is far below the days for which a store keeps a blob that it was asked about.
	memoryLife = time.Hour
	// maxRemembered bounds the memory to some 200 MB.
	maxRemembered  = 1_000_000
	maxFolderBytes = 256 << 20
)

// Remote moves trees between the store on disk and an executor's, and only what
// is missing. To merge trees it takes their folders alone: the files stay where they are.
type Remote struct {
	local *Store
	blobs types.BlobStore
	// sending and fetching let the tasks that want one tree share the work.
	sending, fetching singleflight.Group

	mutex sync.Mutex
	// present holds the blobs that the remote store was seen to have since a
	// time, and whole the trees of which it has every blob.
	present, whole map[types.Digest]bool
	since          time.Time
	// claims holds the blobs that are being sent. The channel is closed once that is over.
	claims map[types.Digest]chan struct{}
}

// NewRemote returns the link between two stores.
func NewRemote(local *Store, blobs types.BlobStore) *Remote {
	r := &Remote{local: local, blobs: blobs, claims: map[types.Digest]chan struct{}{}}
	r.forget()
	return r
}

// Forget has every blob asked about again, after one was found to be missing.
func (r *Remote) Forget() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.forget()
}

func (r *Remote) forget() {
	r.present, r.whole, r.since = map[types.Digest]bool{}, map[types.Digest]bool{}, time.Now()
}

func (r *Remote) isWhole(tree types.Digest) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if time.Since(r.since) > memoryLife {
		r.forget()
	}
	return r.whole[tree]
}

// Send sees to it that the remote store has all of a tree, and the local one its
// folders. It wraps ErrMissing if a blob is in neither.
func (r *Remote) Send(ctx context.Context, tree types.Digest) error {
	_, err, _ := r.sending.Do(tree.String(), func() (any, error) {
		folders, files, err := r.walk(ctx, tree, r.isWhole)
		if err == nil {
			err = r.send(ctx, slices.Concat(folders, files))
		}
		if err != nil {
			return nil, err
		}
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if len(r.present) > maxRemembered {
			r.forget()
		}
		for _, folder := range folders {
			r.whole[folder] = true
		}
		return nil, nil
	})
	return err
}

// Fetch sees to it that the local store has all of a tree. It wraps ErrMissing if a blob is in neither.
func (r *Remote) Fetch(ctx context.Context, tree types.Digest) error {
	_, err, _ := r.fetching.Do(tree.String(), func() (any, error) {
		_, files, err := r.walk(ctx, tree, func(types.Digest) bool { return false })
		if err != nil {
			return nil, err
		}
		return nil, r.download(ctx, files)
	})
	return err
}

// FetchBlob sees to it that the local store has one file, or one level of a tree.
func (r *Remote) FetchBlob(ctx context.Context, blob types.Digest) error {
	if blob.IsEmpty() {
		return nil
	}
	return r.download(ctx, []types.Digest{blob})
}

// walk lists a tree's distinct blobs, less the subtrees to skip. It downloads folders as needed, a level at a time.
func (r *Remote) walk(ctx context.Context, tree types.Digest, skip func(types.Digest) bool) (folders, files []types.Digest, err error) {
	seen := map[Entry]bool{}
	for level := []types.Digest{tree}; len(level) > 0; {
		level = slices.DeleteFunc(level, func(d types.Digest) bool { return d.IsEmpty() || skip(d) })
		if i := slices.IndexFunc(level, func(d types.Digest) bool { return d.Size > maxFolderBytes }); i >= 0 {
			return nil, nil, fmt.Errorf("blob %s is too large to be a folder", level[i])
		}
		if err := r.download(ctx, level); err != nil {
			return nil, nil, err
		}
		var next []types.Digest
		for _, d := range level {
			folder, err := r.local.Folder(d)
			if err != nil {
				return nil, nil, err
			}
			for _, entry := range folder {
				if entry.Kind == Executable {
					entry.Kind = File
				}
				switch {
				case seen[entry] || entry.Digest.IsEmpty():
				case entry.Kind == Directory:
					next = append(next, entry.Digest)
				default:
					files = append(files, entry.Digest)
				}
				seen[entry] = true
			}
		}
		folders, level = append(folders, level...), next
	}
	return folders, files, nil
}

// send leaves the blobs that others are sending to them, and takes over any that they fail at.
func (r *Remote) send(ctx context.Context, blobs []types.Digest) error {
	for len(blobs) > 0 {
		done := make(chan struct{})
		own, others, awaited := r.claim(blobs, done)
		err := r.upload(ctx, own)
		r.mutex.Lock()
		for _, d := range own {
			delete(r.claims, d)
			r.present[d] = err == nil
		}
		r.mutex.Unlock()
		close(done)
		if err != nil {
			return err
		}
		for claim := range awaited {
			select {
			case <-claim:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		blobs = others
	}
	return nil
}

func (r *Remote) claim(blobs []types.Digest, done chan struct{}) (own, others []types.Digest, awaited map[chan struct{}]bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	awaited = map[chan struct{}]bool{}
	for _, d := range blobs {
		switch claim := r.claims[d]; {
		case r.present[d]:
		case claim == nil:
			own, r.claims[d] = append(own, d), done
		default:
			others, awaited[claim] = append(others, d), true
		}
	}
	return own, others, awaited
}

func (r *Remote) upload(ctx context.Context, blobs []types.Digest) error {
	if len(blobs) == 0 {
		return nil
	}
	lacking, err := r.blobs.MissingBlobs(ctx, blobs)
	if err != nil || len(lacking) == 0 {
		return remoteError(err)
	}
	files := map[types.Digest]string{}
	var unreadable error
	for _, d := range lacking {
		// The remote store would refuse a damaged blob for ever. Reading clears out all that are.
		if err := r.local.Read(io.Discard, d); err != nil {
			unreadable = err
		}
		files[d] = r.local.path(d)
	}
	if unreadable != nil {
		return unreadable
	}
	return remoteError(r.blobs.PutBlobs(ctx, files))
}

// download gets those of the blobs that the local store lacks.
func (r *Remote) download(ctx context.Context, blobs []types.Digest) (err error) {
	if blobs = slices.DeleteFunc(slices.Clone(blobs), r.local.Has); len(blobs) == 0 {
		return nil
	}
	var dir string
	if err := inFolder(r.local.tempDir(), func() (err error) {
		dir, err = os.MkdirTemp(r.local.tempDir(), "")
		return err
	}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := r.blobs.GetBlobs(ctx, blobs, dir); err != nil {
		if lacking, _ := r.blobs.MissingBlobs(ctx, blobs); len(lacking) > 0 { // else the first error stands
			return missing(lacking[0])
		}
		return remoteError(err)
	}
	for _, d := range blobs {
		if err := r.local.adopt(filepath.Join(dir, d.Hash), d); err != nil {
			return err
		}
	}
	return nil
}

func remoteError(err error) error {
	if err == nil || errors.Is(err, types.ErrRejected) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrRemote, err)
}
