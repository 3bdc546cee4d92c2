package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// addSubmodules checks out the submodules of the checkout in dir, and theirs in turn.
func (c *checkout) addSubmodules(ctx context.Context, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, ".gitmodules")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := c.cloneSubmodules(ctx, dir); err != nil {
		return err
	}
	index, err := gitIn(dir).run(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return err
	}
	// Each entry is "MODE HASH STAGE", a tab, and the path.
	for entry := range strings.SplitSeq(index, "\x00") {
		rest, isSubmodule := strings.CutPrefix(entry, "160000 ")
		if !isSubmodule {
			continue
		}
		commit, _, _ := strings.Cut(rest, " ")
		_, path, _ := strings.Cut(rest, "\t")
		if !hasClone(dir, path) {
			continue // git has left it out, as it does for "update = none"
		}
		submodule := filepath.Join(dir, path)
		err := c.writeFiles(ctx, submodule, types.CommitID(commit))
		if err == nil {
			err = c.complete(ctx, submodule)
		}
		if err != nil {
			return fmt.Errorf("submodule %q: %w", path, err)
		}
	}
	return nil
}

// hasClone reports whether there is a clone at a path inside dir. On a file system that ignores case, a link in the
// commit can take the place of a submodule's folder, and must not lead us to a repository elsewhere.
func hasClone(dir, path string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	_, err = root.Stat(filepath.Join(path, ".git"))
	return err == nil
}

// cloneSubmodules fetches the commit of each submodule without writing its files, which must be measured first. Git
// has no option for that, but it can run a command in place of a submodule's checkout, and we give it "true".
func (c *checkout) cloneSubmodules(ctx context.Context, dir string) error {
	clone := gitIn(dir)
	if _, err := clone.run(ctx, "submodule", "--quiet", "init"); err != nil {
		return err
	}
	settings, err := clone.run(ctx, "config", "--list", "--null")
	if err != nil {
		return err
	}
	gitDir, err := clone.run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	// The settings go through a file, since a submodule's name may have an "=", which the option "-c" would misread.
	overrides := filepath.Join(gitDir, "without-checkouts")
	if err := os.WriteFile(overrides, []byte(updatesWithoutCheckout(settings)), 0o600); err != nil {
		return err
	}
	clone = clone.with("include.path=" + overrides)
	if c.localOrigin {
		// By default git refuses submodules at local paths, which an untrusted repository could abuse. A local origin
		// is the user's own.
		clone = clone.with("protocol.file.allow=always")
	}
	_, err = clone.run(ctx, "submodule", "--quiet", "update")
	return errors.Join(err, os.Remove(overrides))
}

// updatesWithoutCheckout takes the output of "git config --list --null". It returns a configuration file that replaces
// the checkout of each submodule, except for those that are not to be fetched at all.
func updatesWithoutCheckout(settings string) string {
	values := map[string]string{}
	for setting := range strings.SplitSeq(settings, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		values[key] = value
	}
	var file strings.Builder
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for key := range values {
		section, isURL := strings.CutSuffix(key, ".url")
		name, isSubmodule := strings.CutPrefix(section, "submodule.")
		if isURL && isSubmodule && values[section+".update"] != "none" {
			fmt.Fprintf(&file, "[submodule \"%s\"]\nupdate = !true\n", escaper.Replace(name))
		}
	}
	return file.String()
}
