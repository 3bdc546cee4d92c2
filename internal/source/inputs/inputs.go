// Package inputs picks a task's input files out of a checkout, and puts them in the content store.
//
// A checkout is a tree of Nodes: a git tree, or a stored tree that a prepare command made. Paths are
// resolved from the Workspace, the folder that holds the checkout, so that inputs with the root ".."
// can name both the checkout and what lies beside it.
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
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// Node is a file, a symbolic link or a folder.
type Node interface {
	// Children returns a folder's entries by name. It is empty for a file or a link.
	Children() (map[string]Node, error)
	// Store makes sure that the content store has the node and everything below it.
	Store(ctx context.Context) (cas.Entry, error)
}

// Workspace is the folder that holds a checkout.
type Workspace struct {
	Node
	// CheckoutName is the name of the checkout's folder in the workspace.
	CheckoutName string
	// Prepared is set if a prepare command made the workspace, which may then hold more than the checkout.
	Prepared bool
	// Memo may be set if the nodes are comparable, and equal nodes have equal content.
	Memo Memo
}

// Key returns a text that is equal for inputs that select the same paths. It is meant as a cache key.
func Key(inputs spec.Inputs) string {
	return fmt.Sprintf("%q %q %q %q", inputs.Root, inputs.Paths, inputs.Excludes, inputs.Omit)
}

// resolve returns the segments that lead from the workspace to one of the inputs' paths. Each segment is
// a name or a pattern.
func (w Workspace) resolve(inputs spec.Inputs, inputPath string) ([]string, error) {
	root := path.Join(w.CheckoutName, inputs.Root)
	segments := splitPath(path.Join(root, inputPath))
	switch {
	case path.IsAbs(inputs.Root) || path.IsAbs(inputPath) || slices.Contains(splitPath(path.Clean(inputPath)), "..") || slices.Contains(splitPath(root), ".."):
		return nil, retry.Permanent(fmt.Errorf("the input %q under the root %q lies outside the repository and the folder that holds it", inputPath, inputs.Root))
	case !w.Prepared && len(segments) > 0 && segments[0] != w.CheckoutName:
		return nil, retry.Permanent(fmt.Errorf(
			"the input %q under the root %q lies outside the repository, whose checkout is called %q; set its checkout_name, or a prepare command that makes the input",
			inputPath, inputs.Root, w.CheckoutName))
	}
	return segments, nil
}

// EnclosingPaths returns paths in the workspace that together hold everything the inputs can select: each of
// the inputs' paths, up to its first pattern.
func (w Workspace) EnclosingPaths(inputs spec.Inputs) []string {
	var places []string
	paths := slices.Clone(inputs.Paths)
	for _, omitted := range inputs.Omit {
		if glob.IsLiteral(omitted) {
			paths = append(paths, "!"+omitted)
		}
	}
	for _, inputPath := range paths {
		segments, err := w.resolve(inputs, inputPath)
		if err != nil {
			continue // Select reports the error.
		}
		if i := slices.IndexFunc(segments, func(segment string) bool { return !glob.IsLiteral(segment) }); i >= 0 {
			segments = segments[:i]
		}
		places = append(places, joinPath(segments))
	}
	return places
}

// Select stores the files that the inputs name, and returns the digest of their tree. Paths that do not
// exist are left out. An error that no retry can cure is marked permanent.
func (w Workspace) Select(ctx context.Context, store *cas.Store, inputs spec.Inputs) (types.Digest, error) {
	for _, inputPath := range inputs.Paths {
		if _, err := w.resolve(inputs, inputPath); err != nil {
			return types.Digest{}, err
		}
	}
	var trees []types.Digest
	err := walk(ctx, w.Node, compile(splitPath(path.Join(w.CheckoutName, inputs.Root))), func(root Node) error {
		taken, err := w.selectBelow(ctx, store, root, inputs)
		// A root that is a file cannot be a task's folder.
		if taken.found && taken.entry.Kind == cas.Directory {
			trees = append(trees, taken.entry.Digest)
		}
		return err
	})
	if err != nil {
		return types.Digest{}, err
	}
	tree, err := store.Overlay(trees...)
	if err != nil || len(inputs.Excludes) == 0 {
		return tree, err
	}
	return exclude(ctx, store, tree, inputs.Excludes)
}

func (w Workspace) selectBelow(ctx context.Context, store *cas.Store, root Node, inputs spec.Inputs) (selected, error) {
	inputs, err := withLiteralNames(ctx, root, inputs)
	if err != nil {
		return selected{}, err
	}
	s := &selector{store: store, key: Key(inputs), memo: w.Memo}
	for _, inputPath := range inputs.Paths {
		s.addPattern(inputPath)
	}
	return s.pick(ctx, root, ".", s.starts, glob.NewList([]string{"."}, inputs.Omit).At("."))
}

// withLiteralNames turns the exclusion "!x" back into a path if the root has something that is really named "!x".
func withLiteralNames(ctx context.Context, root Node, inputs spec.Inputs) (spec.Inputs, error) {
	var names, omit []string
	for _, omitted := range inputs.Omit {
		if !glob.IsLiteral(omitted) {
			omit = append(omit, omitted)
			continue
		}
		exists := false
		err := walk(ctx, root, compile(splitPath("!"+omitted)), func(Node) error {
			exists = true
			return nil
		})
		switch {
		case err != nil:
			return inputs, err
		case exists:
			names = append(names, "!"+omitted)
		default:
			omit = append(omit, omitted)
		}
	}
	if len(names) > 0 && len(omit) == 0 && slices.Equal(inputs.Paths, []string{glob.AnyFolders}) {
		inputs.Paths = nil // That pattern only stood for what the exclusions would leave.
	}
	inputs.Paths, inputs.Omit = slices.Concat(inputs.Paths, names), omit
	return inputs, nil
}

func splitPath(clean string) []string {
	if clean == "." {
		return nil
	}
	return strings.Split(clean, "/")
}

func joinPath(segments []string) string { return path.Join(".", path.Join(segments...)) }

// segment is the part of a path between two slashes.
type segment struct {
	text string
	// patterns are the ways to read the text as a pattern, in order of preference.
	patterns []glob.Pattern
}

func compile(texts []string) []segment {
	segments := make([]segment, len(texts))
	for i, text := range texts {
		segments[i].text = text
		if !glob.IsLiteral(text) {
			segments[i].patterns = append(segments[i].patterns, glob.Compile(text))
		}
		if glob.HasAlternatives(text) {
			segments[i].patterns = append(segments[i].patterns, glob.CompileAlternatives(text))
		}
	}
	return segments
}

// matches returns the names in a folder that the segment selects. The most literal reading that finds
// anything wins, so that files with names such as "[id].js" or "{a,b}" can be named as they are.
func (s segment) matches(folder map[string]Node) []string {
	if _, exists := folder[s.text]; exists {
		return []string{s.text}
	}
	var names []string
	for _, pattern := range s.patterns {
		for name := range folder {
			if pattern.Match(name) {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			break
		}
	}
	return names
}

// walk calls visit for each node that the segments lead to from a node. It reads only the folders on the way, and
// takes "**" for "*".
func walk(ctx context.Context, node Node, segments []segment, visit func(Node) error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if len(segments) == 0 {
		return visit(node)
	}
	children, err := node.Children()
	if err != nil {
		return err
	}
	for _, name := range segments[0].matches(children) {
		if err := walk(ctx, children[name], segments[1:], visit); err != nil {
			return err
		}
	}
	return nil
}

// exclude returns a tree without the paths that one of the regular expressions matches.
func exclude(ctx context.Context, store *cas.Store, tree types.Digest, expressions []string) (types.Digest, error) {
	var excludes []*regexp.Regexp
	for _, expression := range expressions {
		re, err := regexp.Compile(expression)
		if err != nil {
			return types.Digest{}, retry.Permanent(fmt.Errorf("excludes: %w", err))
		}
		excludes = append(excludes, re)
	}
	// Once ctx has ended, every path is excluded, so that the walk goes no deeper. Its result is then discarded.
	tree, err := store.Without(tree, func(path string) bool {
		return ctx.Err() != nil || slices.ContainsFunc(excludes, func(re *regexp.Regexp) bool { return re.MatchString(path) })
	})
	if ctx.Err() != nil {
		return types.Digest{}, ctx.Err()
	}
	return tree, err
}

// Stored returns the Node of a tree that is in the content store already.
func Stored(store *cas.Store, tree types.Digest) Node {
	return storedNode{store, cas.Entry{Kind: cas.Directory, Digest: tree}}
}

type storedNode struct {
	store *cas.Store
	entry cas.Entry
}

func (s storedNode) Store(context.Context) (cas.Entry, error) { return s.entry, nil }

func (s storedNode) Children() (map[string]Node, error) {
	if s.entry.Kind != cas.Directory {
		return nil, nil
	}
	folder, err := s.store.Folder(s.entry.Digest)
	children := map[string]Node{}
	for name, entry := range folder {
		children[name] = storedNode{s.store, entry}
	}
	return children, err
}
