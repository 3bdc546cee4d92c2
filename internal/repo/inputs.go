package repo

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

// selection is some inputs taken from one git tree.
type selection struct {
	tree   ObjectID
	inputs string
}

// Inputs stores the files that inputs select from a commit. Seen from a root of
// "..", the commit's tree is a folder called checkoutName. Paths that the commit
// lacks are left out. An error that no retry can cure is marked permanent.
func (m *Mirror) Inputs(ctx context.Context, commit types.CommitID, inputs spec.Inputs, checkoutName string) (digest types.Digest, err error) {
	if len(inputs.Paths) == 0 {
		return inputs.Digest, nil
	}
	err = m.reading(ctx, func() error {
		tree, err := m.lookups.require(string(commit)+"^{tree}", nil)
		if err == nil {
			digest, err = m.trees.choose(ctx, treeEntry{name: checkoutName, kind: cas.Directory, id: tree.id}, inputs)
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("read the inputs from commit %s: %w", commit.Short(), err)
	}
	return digest, err
}

// ForgetInputs has trees copied anew, after the content store was found to lack a blob.
func (m *Mirror) ForgetInputs() {
	m.trees.mutex.Lock()
	defer m.trees.mutex.Unlock()
	m.trees.forget()
}

func (c *treeConverter) choose(ctx context.Context, checkout treeEntry, inputs spec.Inputs) (types.Digest, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.digests == nil || len(c.digests)+len(c.selections) > maxRemembered {
		c.forget()
	}
	key := selection{checkout.id, fmt.Sprintf("%q %q %q %q", checkout.name, inputs.Root, inputs.Paths, inputs.Excludes)}
	if digest, known := c.selections[key]; known {
		return digest, nil
	}
	root := path.Join(checkout.name, inputs.Root)
	var parts []types.Digest
	for _, p := range inputs.Paths {
		steps := splitPath(path.Join(root, p))
		if path.IsAbs(inputs.Root) || path.IsAbs(p) || slices.Contains(splitPath(path.Clean(p)), "..") || len(steps) > 0 && steps[0] != checkout.name {
			return types.Digest{}, retry.Permanent(fmt.Errorf(
				"the input %q under the root %q lies outside the repository, whose checkout is called %q (see checkout_name)", p, inputs.Root, checkout.name))
		}
		if len(steps) == 0 {
			steps = []string{checkout.name}
		}
		err := c.walk(checkout, steps[1:], []string{checkout.name}, func(at []string, found treeEntry) error {
			entry, err := c.convert(ctx, found, 0)
			if err != nil {
				return err
			}
			part, err := c.store.Nest(path.Join(append([]string{"."}, at[len(splitPath(root)):]...)...), entry)
			parts = append(parts, part)
			return err
		})
		if err != nil {
			return types.Digest{}, err
		}
	}
	digest, err := c.store.Overlay(parts...)
	if err == nil && len(inputs.Excludes) > 0 {
		digest, err = c.exclude(digest, inputs.Excludes)
	}
	if err == nil {
		c.selections[key] = digest
	}
	return digest, err
}

func splitPath(clean string) []string {
	if clean == "." {
		return nil
	}
	return strings.Split(clean, "/")
}

// walk visits what some steps lead to. A step is a name, or else a pattern.
func (c *treeConverter) walk(from treeEntry, steps, at []string, visit func(at []string, found treeEntry) error) error {
	if len(steps) == 0 {
		return visit(at, from)
	}
	if from.kind != cas.Directory {
		return nil
	}
	entries, err := c.list(from.id)
	if err != nil {
		return err
	}
	literal := slices.ContainsFunc(entries, func(e treeEntry) bool { return e.name == steps[0] })
	for _, entry := range entries {
		matches := entry.name == steps[0]
		if !literal {
			matches, _ = path.Match(steps[0], entry.name) // what is no pattern matches nothing
		}
		if matches {
			if err := c.walk(entry, steps[1:], append(slices.Clip(at), entry.name), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *treeConverter) exclude(tree types.Digest, patterns []string) (types.Digest, error) {
	var excludes []*regexp.Regexp
	for _, pattern := range patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return types.Digest{}, retry.Permanent(fmt.Errorf("excludes: %w", err))
		}
		excludes = append(excludes, re)
	}
	return c.store.Without(tree, func(path string) bool {
		return slices.ContainsFunc(excludes, func(re *regexp.Regexp) bool { return re.MatchString(path) })
	})
}
