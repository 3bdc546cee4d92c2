package repo

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// The oldest git that works is 2.30, which added "rev-parse --end-of-options".
const (
	minGitMajor = 2
	minGitMinor = 30
)

// CheckGit returns the version of the git in PATH, or an error if there is none or it is too old.
func CheckGit(ctx context.Context) (version string, _ error) {
	if _, err := exec.LookPath("git"); err != nil {
		return "", errors.New("git is not in PATH: install it")
	}
	out, err := git{}.run(ctx, "version")
	if err != nil {
		return "", err
	}
	version = strings.TrimPrefix(out, "git version ")
	if isOlder(version, minGitMajor, minGitMinor) {
		return version, fmt.Errorf("git %s is too old: install %d.%d or later", version, minGitMajor, minGitMinor)
	}
	return version, nil
}

// minMergingGitMinor is that of git 2.38, which added "merge-tree --write-tree".
const minMergingGitMinor = 38

// CheckGitCanMerge returns an error if the git in PATH is too old for Mirror.Apply and Mirror.Revert.
func CheckGitCanMerge(ctx context.Context) error {
	version, err := CheckGit(ctx)
	if err == nil && isOlder(version, minGitMajor, minMergingGitMinor) {
		return fmt.Errorf("git %s cannot merge without a working tree: install %d.%d or later", version, minGitMajor, minMergingGitMinor)
	}
	return err
}

// isOlder gives a version in an unknown form the benefit of the doubt.
func isOlder(version string, thanMajor, thanMinor int) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major < thanMajor || major == thanMajor && minor < thanMinor)
}
