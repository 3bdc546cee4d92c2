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
	var major, minor int
	// A version in an unknown form is given the benefit of the doubt.
	_, err = fmt.Sscanf(version, "%d.%d", &major, &minor)
	if err == nil && (major < minGitMajor || major == minGitMajor && minor < minGitMinor) {
		return version, fmt.Errorf("git %s is too old: install %d.%d or later", version, minGitMajor, minGitMinor)
	}
	return version, nil
}
