package doctor

import (
	"context"
	"strings"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
)

func gitHubChecks(o service.Options) (checks []check) {
	for _, r := range o.Repos {
		if r.GitHub != nil {
			checks = append(checks, check{"github", r.GitHub.Repository, func(ctx context.Context) Finding { return checkGitHub(ctx, r.GitHub) }})
		}
	}
	return checks
}

func checkGitHub(ctx context.Context, settings *config.GitHub) Finding {
	gitHub, err := service.OpenGitHub(settings)
	if err != nil {
		return failed(err, "provide its token")
	}
	name, err := gitHub.CurrentName(ctx)
	if err != nil {
		return failed(err, "check its repository and api_url, and give it a token that has not expired and may write the repository's commit statuses")
	}
	if !strings.EqualFold(name, settings.Repository) {
		return warning("it has been renamed to "+name, "put the new name in the configuration, since GitHub redirects the old one only until that is used again")
	}
	return ok("the token can see the repository")
}
