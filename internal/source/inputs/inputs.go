// Package inputs picks a task's files out of a checkout, be that a git tree or a stored one.
//
// Paths start from the checkout's parent folder, so that a root of ".." has a meaning.
package inputs

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// Node is a file, a link or a folder.
type Node interface {
	// Children is empty unless it is a folder.
	Children() (map[string]Node, error)
	// Store sees to it that the content store has all of it.
	Store(ctx context.Context) (cas.Entry, error)
}

// Workspace is the folder that holds a checkout.
type Workspace struct {
	Node
	CheckoutName string
	// Prepared is set if it may hold more than the checkout.
	Prepared bool
}

// Key stands for a selection.
func Key(inputs spec.Inputs) string {
	return fmt.Sprintf("%q %q %q", inputs.Root, inputs.Paths, inputs.Excludes)
}

// steps leads from the workspace to one of the paths. Each is a name, or else a pattern.
func (w Workspace) steps(inputs spec.Inputs, p string) ([]string, error) {
	root := path.Join(w.CheckoutName, inputs.Root)
	steps := splitPath(path.Join(root, p))
	switch {
	case path.IsAbs(inputs.Root) || path.IsAbs(p) || slices.Contains(splitPath(path.Clean(p)), "..") || slices.Contains(splitPath(root), ".."):
		return nil, retry.Permanent(fmt.Errorf("the input %q under the root %q lies outside the repository and the folder that holds it", p, inputs.Root))
	case !w.Prepared && len(steps) > 0 && steps[0] != w.CheckoutName:
		return nil, retry.Permanent(fmt.Errorf(
			"the input %q under the root %q lies outside the repository, whose checkout is called %q; set its checkout_name, or a prepare command that makes the input",
			p, inputs.Root, w.CheckoutName))
	}
	return steps, nil
}

// Places returns the files and folders of the workspace that hold all that the inputs can select.
func (w Workspace) Places(inputs spec.Inputs) (places []string) {
	for _, p := range inputs.Paths {
		steps, err := w.steps(inputs, p)
		if i := slices.IndexFunc(steps, func(step string) bool { return strings.ContainsAny(step, `*?[\`) }); i >= 0 {
			steps = steps[:i]
		}
		if err == nil { // else Select reports it
			places = append(places, joinPath(steps))
		}
	}
	return places
}

// Select stores the files that inputs name. Paths that do not exist are left
// out. An error that no retry can cure is marked permanent.
func (w Workspace) Select(ctx context.Context, store *cas.Store, inputs spec.Inputs) (types.Digest, error) {
	rootDepth := len(splitPath(path.Join(w.CheckoutName, inputs.Root)))
	var parts []types.Digest
	for _, p := range inputs.Paths {
		steps, err := w.steps(inputs, p)
		if err == nil {
			err = walk(w.Node, steps, nil, func(at []string, found Node) error {
				entry, err := found.Store(ctx)
				if err != nil || len(at) == rootDepth && entry.Kind != cas.Directory {
					return err
				}
				part, err := store.Nest(joinPath(at[rootDepth:]), entry)
				parts = append(parts, part)
				return err
			})
		}
		if err != nil {
			return types.Digest{}, err
		}
	}
	tree, err := store.Overlay(parts...)
	if err != nil || len(inputs.Excludes) == 0 {
		return tree, err
	}
	return exclude(store, tree, inputs.Excludes)
}

func splitPath(clean string) []string {
	if clean == "." {
		return nil
	}
	return strings.Split(clean, "/")
}

func joinPath(steps []string) string { return path.Join(".", path.Join(steps...)) }

func walk(from Node, steps, at []string, visit func(at []string, found Node) error) error {
	if len(steps) == 0 {
		return visit(at, from)
	}
	children, err := from.Children()
	if err != nil {
		return err
	}
	_, literal := children[steps[0]]
	for name, child := range children {
		matches := name == steps[0]
		if !literal {
			matches, _ = path.Match(steps[0], name) // what is no pattern matches nothing
		}
		if matches {
			if err := walk(child, steps[1:], append(slices.Clip(at), name), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func exclude(store *cas.Store, tree types.Digest, patterns []string) (types.Digest, error) {
	var excludes []*regexp.Regexp
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return types.Digest{}, retry.Permanent(fmt.Errorf("excludes: %w", err))
		}
		excludes = append(excludes, re)
	}
	return store.Without(tree, func(path string) bool {
		return slices.ContainsFunc(excludes, func(re *regexp.Regexp) bool { return re.MatchString(path) })
	})
}

// Stored returns the Node of a tree in the content store.
func Stored(store *cas.Store, tree types.Digest) Node {
	return stored{store, cas.Entry{Kind: cas.Directory, Digest: tree}}
}

type stored struct {
	store *cas.Store
	entry cas.Entry
}

func (s stored) Store(context.Context) (cas.Entry, error) { return s.entry, nil }

func (s stored) Children() (map[string]Node, error) {
	if s.entry.Kind != cas.Directory {
		return nil, nil
	}
	folder, err := s.store.Folder(s.entry.Digest)
	children := map[string]Node{}
	for name, entry := range folder {
		children[name] = stored{s.store, entry}
	}
	return children, err
}
