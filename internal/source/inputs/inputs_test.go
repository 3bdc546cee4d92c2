package inputs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// folder is a Node in memory. A nil one is a file.
type folder map[string]Node

func (f folder) Children() (map[string]Node, error)     { return f, nil }
func (folder) Store(context.Context) (cas.Entry, error) { return cas.Entry{}, nil }

func find(root Node, pattern string) []string {
	var found []string
	_ = walk(context.Background(), root, compile(splitPath(pattern)), nil, func(foundAt []string, _ Node) error {
		found = append(found, joinPath(foundAt))
		return nil
	})
	slices.Sort(found)
	return found
}

func TestTheMostLiteralReadingOfAPathWins(t *testing.T) {
	file := folder(nil)
	root := folder{
		"go.mod": file, "go.sum": file, "[id].js": file, "i.js": file, "{a,b}.txt": file, "a.txt": file, "b.md": file,
		"src": folder{"a.c": file, "a.h": file, "deep": folder{"b.c": file}},
	}
	for pattern, want := range map[string][]string{
		"go.*":         {"go.mod", "go.sum"},
		"go.{mod,sum}": {"go.mod", "go.sum"},
		"*/*.{c,h}":    {"src/a.c", "src/a.h"},
		"**/*.c":       {"src/a.c"},
		"[id].js":      {"[id].js"},
		"[hi].js":      {"i.js"},
		"{a,b}.txt":    {"{a,b}.txt"},
		"{a,b}.*":      {"{a,b}.txt"},
		"{a,b}.md":     {"b.md"},
		"{src}":        nil,
		"[":            nil,
	} {
		assert.Equal(t, pattern, find(root, pattern), want)
	}
}

func TestPlacesEndBeforeTheFirstPattern(t *testing.T) {
	inputs := spec.Inputs{Root: ".", Paths: []string{"a/{b}", "c/*/d", "e/{f,g}", "../h"}}
	assert.Equal(t, "places", Workspace{CheckoutName: "app"}.EnclosingPaths(inputs), []string{"app/a/{b}", "app/c", "app/e"})
}

// cancelingNode ends a context when it has been stored, which is the step before the excludes are applied.
type cancelingNode struct {
	Node
	cancel context.CancelFunc
}

func (n cancelingNode) Store(ctx context.Context) (cas.Entry, error) {
	defer n.cancel()
	return n.Node.Store(ctx)
}

func TestASelectionEndsWithItsContext(t *testing.T) {
	// The tree has so many paths that no walk over them would ever end.
	store, entry := cas.New(t.TempDir()), cas.Entry{Kind: cas.Symlink, Target: "target"}
	for range 60 {
		entry = cas.Entry{Kind: cas.Directory, Digest: assert.Must(store.PutFolder(cas.Folder{"a": entry, "b": entry}))}
	}
	ctx, cancel := context.WithCancel(t.Context())
	workspace := Workspace{Node: folder{"app": cancelingNode{Stored(store, entry.Digest), cancel}}, CheckoutName: "app"}
	for _, inputs := range []spec.Inputs{
		{Root: ".", Paths: []string{"."}, Excludes: []string{"absent"}},
		{Root: ".", Paths: []string{strings.Repeat("*/", 59) + "absent"}},
	} {
		_, err := workspace.Select(ctx, store, inputs)
		assert.Equal(t, "it is canceled", errors.Is(err, context.Canceled), true)
	}
}

func BenchmarkWalk(b *testing.B) {
	files, root := folder{}, folder{}
	for i := range 200 {
		files[fmt.Sprint("file", i, []string{".go", ".txt", ".md", ".json"}[i%4])] = folder(nil)
		root[fmt.Sprint("package", i)] = files
	}
	for _, pattern := range []string{"package7/file8.go", "*/file8.go", "*/*_test.go"} {
		b.Run(pattern, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				find(root, pattern)
			}
		})
	}
}
