package doctor

import (
	"context"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
)

func slackChecks(o service.Options) (checks []check) {
	for _, s := range o.Slack {
		checks = append(checks, check{"slack", s.Name, func(ctx context.Context) Finding { return checkSlack(ctx, s) }})
	}
	return checks
}

func checkSlack(ctx context.Context, settings config.Slack) Finding {
	channel, err := settings.Open()
	if err != nil {
		return failed(err, "provide the URL of its incoming webhook")
	}
	if err := channel.Check(ctx); err != nil {
		return failed(err, "check that Slack can be reached, and that the webhook and its channel still exist")
	}
	return ok("Slack knows the webhook")
}
