package doctor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/app/service/githosts"
	"github.com/scheduler/scheduler/internal/source/githost"
)

func hostChecks(o service.Options) (checks []check) {
	for _, r := range o.Repos {
		if r.Host != nil {
			checks = append(checks, check{string(r.Host.Kind), r.Host.Repository, func(ctx context.Context) Finding { return checkHost(ctx, r) }})
		}
	}
	return checks
}

func checkHost(ctx context.Context, r config.Repo) Finding {
	host, err := githosts.NewOpener(slog.New(slog.DiscardHandler)).Open(r.Host)
	if err != nil {
		return failed(err, "provide its credentials")
	}
	return sumUpRights(host.CheckRights(ctx, needsOf(r)))
}

func needsOf(r config.Repo) githost.Needs {
	needs := githost.Needs{Propose: r.Revert == config.RevertPropose}
	if r.Queue != nil {
		needs.Targets = r.Queue.Branches
	}
	return needs
}

// sumUpRights names every right that is missing, or else every warning, or else every right that was checked.
func sumUpRights(checks []githost.RightCheck) Finding {
	var missing, warnings, held, unproven, fixes, cautions []string
	for _, c := range checks {
		right := string(c.Right)
		if c.Branch != "" {
			right += " (" + c.Branch + ")"
		}
		switch {
		case c.Err != nil:
			missing, fixes = append(missing, "to "+right+": "+c.Err.Error()), append(fixes, c.Advice)
		case c.Warning != "":
			warnings, cautions = append(warnings, c.Warning), append(cautions, c.Advice)
		case c.Unproven:
			unproven = append(unproven, right)
		case c.Right != githost.RightRead:
			held = append(held, right)
		}
	}
	if missing != nil {
		return failed(errors.New(strings.Join(missing, "; ")), strings.Join(slices.Compact(fixes), "; "))
	}
	if warnings != nil {
		return warning(strings.Join(warnings, "; "), strings.Join(slices.Compact(cautions), "; "))
	}
	found := "the token can see the repository"
	if held != nil {
		found += ", and may " + strings.Join(held, ", ")
	}
	if unproven != nil {
		found += "; the host does not tell whether it may " + strings.Join(unproven, ", ")
	}
	return ok(found)
}
