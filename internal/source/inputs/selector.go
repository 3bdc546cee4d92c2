package inputs

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/storage/cas"
)

// Memo remembers what some inputs select from a folder, so that a pattern with "**" costs a new commit only as much as
// that has changed. It is not safe for concurrent use, and must be cleared when the content store loses blobs.
type Memo map[memoKey]selected

type memoKey struct {
	// inputs is the Key of the inputs.
	inputs string
	folder Node
	// place names the folder's path, and how far the patterns have come there.
	place string
}

// selected is what is taken of one node.
type selected struct {
	entry cas.Entry
	// found is false if nothing is taken.
	found bool
}

// selector picks what some patterns match below the inputs' root, in one walk. It reads only the folders in which a
// pattern may match, and stores only what it takes.
type selector struct {
	store *cas.Store
	// segments holds the segments of all patterns in a row. Each pattern is followed by a nil.
	segments []*segment
	// starts holds the index of each pattern's first segment.
	starts []int
	// key is the Key of the inputs, and memo may be nil.
	key  string
	memo Memo
}

func (s *selector) addPattern(pattern string) {
	s.starts = append(s.starts, len(s.segments))
	for _, compiled := range compile(glob.Names(pattern)) {
		s.segments = append(s.segments, &compiled)
	}
	s.segments = append(s.segments, nil)
}

// pick returns what is taken of the node at a path. reached holds the indexes of the segments that come next there,
// and kept is the path's cursor in a list of all that is not omitted.
func (s *selector) pick(ctx context.Context, node Node, at string, reached []int, kept glob.Cursor) (selected, error) {
	if ctx.Err() != nil || kept.SelectsNothing() {
		return selected{}, ctx.Err()
	}
	reached, matched := s.settle(reached)
	if matched && kept.SelectsAll() {
		return takeWhole(ctx, node)
	}
	var key memoKey
	if s.memo != nil {
		key = memoKey{s.key, node, fmt.Sprint(at, reached)}
		if result, known := s.memo[key]; known {
			return result, nil
		}
	}
	children, err := node.Children()
	switch {
	case err != nil || len(children) == 0 && !matched:
		return selected{}, err
	case len(children) == 0:
		return takeWhole(ctx, node)
	}
	result, err := s.pickChildren(ctx, children, at, reached, kept)
	if err == nil && s.memo != nil {
		s.memo[key] = result
	}
	return result, err
}

func takeWhole(ctx context.Context, node Node) (selected, error) {
	entry, err := node.Store(ctx)
	return selected{entry, true}, err
}

// settle adds the segment after each "**", since that may match no folder at all, and drops repeats. If a pattern has
// come to its end, the others no longer matter, and only that end is returned.
func (s *selector) settle(reached []int) (settled []int, matched bool) {
	for _, i := range reached {
		if s.segments[i] == nil {
			return []int{i}, true
		}
		settled = append(settled, i)
		if s.segments[i].text == glob.AnyFolders {
			settled = append(settled, i+1)
		}
	}
	slices.Sort(settled)
	return slices.Compact(settled), false
}

// pickChildren is pick for a folder. One of which nothing is taken is left out.
func (s *selector) pickChildren(ctx context.Context, children map[string]Node, at string, reached []int, kept glob.Cursor) (selected, error) {
	next := map[string][]int{}
	for _, i := range reached {
		if segment := s.segments[i]; segment != nil && segment.text != glob.AnyFolders {
			for _, name := range segment.matches(children) {
				next[name] = append(next[name], i+1)
			}
			continue
		}
		for name := range children {
			next[name] = append(next[name], i)
		}
	}
	folder := cas.Folder{}
	for name, reached := range next {
		child, err := s.pick(ctx, children[name], path.Join(at, name), reached, kept.Enter(name))
		if err != nil {
			return selected{}, err
		}
		if child.found {
			folder[name] = child.entry
		}
	}
	if len(folder) == 0 {
		return selected{}, nil
	}
	tree, err := s.store.PutFolder(folder)
	return selected{cas.Entry{Kind: cas.Directory, Digest: tree}, true}, err
}
