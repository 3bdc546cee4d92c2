package inputs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// folder is a Node in memory. A nil one is a file.
type folder map[string]Node

func (f folder) Children() (map[string]Node, error)     { return f, nil }
func (folder) Store(context.Context) (cas.Entry, error) { return cas.Entry{}, nil }

// treeOf stores empty files at some paths, and returns them as the checkout "app".
func treeOf(store *cas.Store, paths ...string) Workspace {
	entries := map[string]cas.Entry{}
	for _, path := range paths {
		entries["app/"+path] = cas.Entry{Kind: cas.File, Digest: assert.Must(store.Put(strings.NewReader(""), 0))}
	}
	return Workspace{Node: Stored(store, assert.Must(store.NestAll(entries))), CheckoutName: "app", Memo: Memo{}}
}

// find returns the files and the empty folders that a list of inputs selects, in order.
func find(store *cas.Store, w Workspace, list ...string) (found []string) {
	wanted := spec.Inputs{Root: "."}
	wanted.Paths, wanted.Omit = glob.SplitList(list)
	var visit func(at string, node Node)
	visit = func(at string, node Node) {
		children := assert.Must(node.Children())
		if len(children) == 0 && at != "" {
			found = append(found, at)
		}
		for name, child := range children {
			visit(path.Join(at, name), child)
		}
	}
	visit("", Stored(store, assert.Must(w.Select(context.Background(), store, wanted))))
	slices.Sort(found)
	return found
}

func TestTheMostLiteralReadingOfAPathWins(t *testing.T) {
	store := cas.New(t.TempDir())
	w := treeOf(store, "go.mod", "go.sum", "[id].js", "i.js", "{a,b}.txt", "a.txt", "b.md", "!b.md", "src/a.c", "src/a.h", "src/deep/b.c")
	for list, want := range map[string][]string{
		"go.*":             {"go.mod", "go.sum"},
		"go.{mod,sum}":     {"go.mod", "go.sum"},
		"*/*.{c,h}":        {"src/a.c", "src/a.h"},
		"**/*.c":           {"src/a.c", "src/deep/b.c"},
		"[id].js":          {"[id].js"},
		"**/[id].js":       {"[id].js"},
		"[hi].js":          {"i.js"},
		"{a,b}.txt":        {"{a,b}.txt"},
		"{a,b}.*":          {"{a,b}.txt"},
		"{a,b}.md":         {"b.md"},
		"{src}":            nil,
		"[":                nil,
		"src !**/*.c":      {"src/a.h"},
		"b.md !b.md":       {"!b.md", "b.md"},
		"** !b.md":         {"!b.md"},
		"*.txt ./!* !a.*":  {"!b.md", "{a,b}.txt"},
		"*.md go.mod !*md": {"go.mod"},
	} {
		assert.Equal(t, list, find(store, w, strings.Fields(list)...), want)
	}
}

func TestInputsSelectWhatAListMatches(t *testing.T) {
	random, store, memo := rand.New(rand.NewPCG(1, 2)), cas.New(t.TempDir()), Memo{}
	pathFrom := func(names ...string) string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	for range 15 {
		var list []string
		for _, start := range []string{"", "", "!", "!"}[:1+random.IntN(4)] {
			list = append(list, start+pathFrom("a", "b", "*", "**", "**", "*.go"))
		}
		// The trees share some folders, and one memo.
		for range 5 {
			var files []string
			for range 10 {
				files = append(files, strings.TrimPrefix(pathFrom("a", "b")+"/"+[]string{"x.go", "y.md"}[random.IntN(2)], "b/"))
			}
			slices.Sort(files)
			w := treeOf(store, files...)
			w.Memo = memo
			want := slices.DeleteFunc(slices.Compact(files), func(file string) bool { return !glob.CompileList(list).Match(file) })
			assert.Equal(t, fmt.Sprint(list), fmt.Sprint(find(store, w, list...)), fmt.Sprint(want))
		}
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

func BenchmarkSelect(b *testing.B) {
	var paths []string
	for i := range 200 * 200 {
		paths = append(paths, fmt.Sprint("package", i/200, "/file", i%200, []string{".go", ".txt", ".md", ".json"}[i%4]))
	}
	store := cas.New(b.TempDir())
	w := treeOf(store, paths...)
	w.Memo = nil
	for _, list := range []string{"package7/file8.go", "*/file8.go", "*/*_test.go", "**/*.go", "** !**/*.md"} {
		b.Run(list, func(b *testing.B) {
			wanted := spec.Inputs{Root: "."}
			wanted.Paths, wanted.Omit = glob.SplitList(strings.Fields(list))
			for b.ReportAllocs(); b.Loop(); {
				assert.Must(w.Select(b.Context(), store, wanted))
			}
		})
	}
}
