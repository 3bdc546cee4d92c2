package cas

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// A worker can send such trees as a task's outputs. A walk over all of their paths would never end.
func TestTreesOfSharedFoldersAreNotExpanded(t *testing.T) {
	s := New(t.TempDir())
	sharedTree := func(links ...string) types.Digest {
		folder := Folder{}
		for _, name := range links {
			folder[name] = Entry{Kind: Symlink, Target: "target"}
		}
		for range 20 {
			below := Entry{Kind: Directory, Digest: assert.Must(s.PutFolder(folder))}
			folder = Folder{}
			for i := range 10 {
				folder[fmt.Sprint(i)] = below
			}
		}
		return assert.Must(s.PutFolder(folder))
	}
	a, b, both := sharedTree("a"), sharedTree("b"), sharedTree("a", "b")
	assert.Equal(t, "it is complete", s.Complete(a), true)
	assert.Equal(t, "union", assert.Must(s.Union(a, b)), both)
	assert.Equal(t, "overlay", assert.Must(s.Overlay(a, b)), both)
}
