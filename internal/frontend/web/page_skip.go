package web

import (
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// skipPage lists the skip rules, and has the forms that add and delete them.
type skipPage struct{ api pb.SchedulerServiceHandler }

func (p skipPage) show(r *request) error {
	list, err := p.api.ListSkipRules(r.ctx, &pb.ListSkipRulesRequest{})
	if err != nil {
		return err
	}
	return render(r, "skip", list.SkipRules)
}

func (p skipPage) addRule(r *request) error {
	rule := &pb.AddSkipRuleRequest{
		Name: r.Field("name"), TaskPatterns: r.fieldLines("patterns"), Commits: strings.Fields(r.Field("commits")),
		Description: r.Field("description"), Repo: r.Field("repo"),
	}
	if text := r.Field("for"); text != "" {
		lifetime, err := document.ParseDuration(text)
		if err != nil {
			return p.show(r.withError(connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the rule's life %w", err))))
		}
		rule.Expires = timestamppb.New(time.Now().Add(lifetime))
	}
	added, err := p.api.AddSkipRule(r.ctx, rule)
	if err != nil {
		return p.show(r.withError(err))
	}
	if added.MatchedTasks == 0 {
		return r.redirect("/skip?unmatched=1")
	}
	return r.redirect("/skip")
}

func (p skipPage) deleteRule(r *request) error {
	// Field would trim the name, and a rule that was added through the API may have spaces around its name.
	if _, err := p.api.DeleteSkipRule(r.ctx, &pb.DeleteSkipRuleRequest{Name: r.http.FormValue("rule")}); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/skip")
}
