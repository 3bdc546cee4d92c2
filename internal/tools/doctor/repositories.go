package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
)

func repositoryChecks(o service.Options) (checks []check) {
	for _, r := range o.Repos {
		checks = append(checks, check{"repository", repo.WithoutCredentials(r.URL), func(ctx context.Context) Finding { return checkRepository(ctx, r) }})
	}
	return checks
}

func checkGit(ctx context.Context, c *config.Config) Finding {
	version, err := repo.CheckGit(ctx)
	if err == nil {
		err = c.CheckGitCanMerge(ctx)
	}
	if err != nil {
		return failed(err, "put a recent git in the service's PATH")
	}
	return ok("version " + version)
}

func checkRepository(ctx context.Context, r config.Repo) Finding {
	origin, err := repo.Locate(ctx, r.URL)
	if err == nil {
		err = origin.CheckWhole(ctx)
	}
	if err != nil {
		return failed(err, "correct its url, or give --repo")
	}
	branches, err := origin.ListBranches(ctx)
	if err != nil {
		return failed(err, `correct its url, or give the service's user credentials with which "git ls-remote" works without a prompt`)
	}
	if len(branches) == 0 {
		return warning("it has no branch", "push one")
	}
	for _, pattern := range r.Branches {
		if !slices.ContainsFunc(branches, func(name string) bool { return repowatch.MatchBranch(pattern, name) }) {
			return warning(fmt.Sprintf("no branch matches %q", pattern), "correct its branches; it has "+strings.Join(branches[:min(5, len(branches))], ", "))
		}
	}
	if r.Queue != nil {
		for _, target := range r.Queue.Branches {
			if !slices.Contains(branches, target) {
				return warning(fmt.Sprintf("it has no branch %q, so no change can land there", target), "correct the branches of its queue, or push that branch")
			}
		}
	}
	return ok("it can be read")
}
