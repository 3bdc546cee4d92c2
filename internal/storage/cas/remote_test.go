package cas

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// fakeRemote is a remote store that counts the blobs of each kind of call, and whose uploads take a second.
type fakeRemote struct {
	mutex           sync.Mutex
	blobs           map[types.Digest][]byte
	asked, put, got int
	uploadsToFail   int
}

func (f *fakeRemote) MissingBlobs(_ context.Context, blobs []types.Digest) ([]types.Digest, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.asked += len(blobs)
	return slices.DeleteFunc(slices.Clone(blobs), func(d types.Digest) bool { return f.blobs[d] != nil }), nil
}

func (f *fakeRemote) PutBlobs(_ context.Context, files map[types.Digest]string) error {
	time.Sleep(time.Second)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.uploadsToFail--
	if f.uploadsToFail >= 0 {
		return errors.New("away")
	}
	for d, path := range files {
		f.blobs[d] = assert.Must(os.ReadFile(path))
		f.put++
	}
	return nil
}

func (f *fakeRemote) GetBlobs(_ context.Context, blobs []types.Digest, dir string) (err error) {
	for _, d := range blobs {
		f.got++
		if f.blobs[d] == nil {
			return errors.New("not found")
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, d.Hash), f.blobs[d], 0o600))
	}
	return err
}

// takeCounts returns the counts of blobs, and resets them.
func (f *fakeRemote) takeCounts() string {
	defer func() { f.asked, f.put, f.got = 0, 0, 0 }()
	return fmt.Sprintf("asked %d, put %d, got %d", f.asked, f.put, f.got)
}

func withRemote(t *testing.T, test func(*testing.T, *Remote, *fakeRemote, func(gittest.Files) types.Digest)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeRemote{blobs: map[types.Digest][]byte{}}
		r := NewRemote(New(t.TempDir()), f)
		test(t, r, f, func(files gittest.Files) types.Digest {
			dir := t.TempDir()
			gittest.WriteFiles(t, dir, files)
			return assert.Must(r.local.Collect(t.Context(), dir, []string{"."}))
		})
	})
}

func TestOnlyWhatIsMissingMoves(t *testing.T) {
	withRemote(t, func(t *testing.T, r *Remote, f *fakeRemote, put func(gittest.Files) types.Digest) {
		files := gittest.Files{"a/1": "1", "a/same": "1", "a/empty": "", "b/2": "2", "b/link": "-> 2"}
		send := func(what string, r *Remote, want string) {
			t.Helper()
			assert.Equal(t, what, r.Send(t.Context(), put(files)), nil)
			assert.Equal(t, what, f.takeCounts(), want)
		}
		send("three folders and two files", r, "asked 5, put 5, got 0")
		send("again", r, "asked 0, put 0, got 0")
		files["b/3"] = "3"
		send("a new file, its folder and the root", r, "asked 3, put 3, got 0")
		time.Sleep(rememberFor + time.Second)
		send("later", r, "asked 6, put 0, got 0")

		other := NewRemote(New(t.TempDir()), f)
		send("from a store that lacks it, only the folders", other, "asked 6, put 0, got 3")
		assert.Equal(t, "fetching", other.Fetch(t.Context(), put(files)), nil)
		assert.Equal(t, "the files", f.takeCounts(), "asked 0, put 0, got 3")
		dir := t.TempDir()
		assert.Equal(t, "laying out", other.local.Materialize(t.Context(), put(files), dir), nil)
		assert.Equal(t, "what arrived", gittest.ReadFiles(t, dir), files)
	})
}

func TestTreesThatOverlapSendEachBlobOnce(t *testing.T) {
	for failures := range 2 {
		withRemote(t, func(t *testing.T, r *Remote, f *fakeRemote, put func(gittest.Files) types.Digest) {
			f.uploadsToFail = failures
			errs := make(chan error)
			for i := range 10 {
				tree := put(gittest.Files{"shared/file": "shared", "own": fmt.Sprint(i)})
				go func() { errs <- r.Send(t.Context(), tree) }()
			}
			failed := 0
			for range 10 {
				if err := <-errs; errors.Is(err, ErrRemote) {
					failed++
				} else if err != nil {
					t.Error(err)
				}
			}
			assert.Equal(t, "failures, uploads and blobs", []int{failed, f.put, len(f.blobs)}, []int{failures, 22 - 2*failures, 22 - 2*failures})
		})
	}
}

func TestABlobThatIsNowhereWholeIsMissing(t *testing.T) {
	withRemote(t, func(t *testing.T, r *Remote, f *fakeRemote, put func(gittest.Files) types.Digest) {
		tree := put(gittest.Files{"a": "content"})
		file := assert.Must(r.local.Folder(tree))["a"].Digest
		assert.Equal(t, "damaging", os.WriteFile(r.local.path(file), []byte("damaged"), 0o600), nil)
		for _, err := range []error{r.Send(t.Context(), tree), r.Fetch(t.Context(), tree), r.Send(t.Context(), file)} {
			if !errors.Is(err, ErrMissing) {
				t.Errorf("got %v", err)
			}
		}
		assert.Equal(t, "uploads", slices.Collect(maps.Keys(f.blobs)), nil)
		f.blobs[file] = []byte("altered")
		if err := r.Fetch(t.Context(), tree); err == nil || r.local.Has(file) {
			t.Errorf("a blob with other content was taken: %v", err)
		}
	})
}
