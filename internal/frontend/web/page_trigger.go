package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// A form that is refused is shown again as it was filled in, with the reason.

// read makes sure that a form which is too large or garbled is not taken for an empty one.
func (v *visit) read() error {
	err := v.r.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); err != nil && !large {
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the form cannot be read: %w", err))
	}
	return err
}

// lines returns a field's lines, less the empty ones.
func (v *visit) lines(key string) (lines []string) {
	for line := range strings.Lines(v.Get(key)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func (v *visit) triggerForm() error {
	c, err := v.api.GetCommit(v.ctx, &pb.GetCommitRequest{Repo: v.repoOrFirst(), Commit: v.Get("commit")})
	if err != nil {
		// The head's jobs are mostly the same.
		c, _ = v.api.GetCommit(v.ctx, &pb.GetCommitRequest{Repo: v.repoOrFirst()})
		if v.Problem == "" && v.Get("commit") != "" {
			v.refused(err)
		}
	}
	return render(v, "trigger", c)
}

func (v *visit) trigger() error {
	made, err := v.api.TriggerJobs(v.ctx, &pb.TriggerJobsRequest{Repo: v.Get("repo"), Commit: v.Get("commit"), Jobs: v.r.Form["job"]})
	return v.showJobs(made.GetJobs(), err)
}

func (v *visit) try() error {
	made, err := v.api.TryJobs(v.ctx, &pb.TryJobsRequest{Repo: v.Get("repo"), Ref: v.Get("ref"), Jobs: v.lines("jobs")})
	return v.showJobs(made.GetJobs(), err)
}

func (v *visit) showJobs(jobs []*pb.Job, err error) error {
	switch {
	case err != nil:
		return v.refused(err).triggerForm()
	case len(jobs) == 1:
		return v.goTo("/jobs/" + jobs[0].Id)
	}
	return v.goTo(link("/commits/"+jobs[0].Commit, url.Values{}, "repo", jobs[0].Repo, "ref", jobs[0].Ref))
}

func (v *visit) cancel() error {
	canceled, err := v.api.CancelJob(v.ctx, &pb.CancelJobRequest{Id: v.r.PathValue("id"), Reason: v.Get("reason")})
	if err != nil {
		return v.refused(err).job()
	}
	return v.goTo("/jobs/" + canceled.Job.Id)
}

func (v *visit) addSkipRule() error {
	request := &pb.AddSkipRuleRequest{
		Name: v.Get("name"), TaskPatterns: v.lines("patterns"), Commits: strings.Fields(v.Get("commits")), Description: v.Get("description"), Repo: v.Get("repo"),
	}
	if text := v.Get("for"); text != "" {
		life, err := document.ParseDuration(text)
		if err != nil {
			return v.refused(connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the rule's life %w", err))).skipRules()
		}
		request.Expires = timestamppb.New(time.Now().Add(life))
	}
	added, err := v.api.AddSkipRule(v.ctx, request)
	if err != nil {
		return v.refused(err).skipRules()
	} else if added.MatchedTasks == 0 {
		return v.goTo("/skip?unmatched=1")
	}
	return v.goTo("/skip")
}

func (v *visit) deleteSkipRule() error {
	if _, err := v.api.DeleteSkipRule(v.ctx, &pb.DeleteSkipRuleRequest{Name: v.r.FormValue("rule")}); err != nil {
		return v.refused(err).skipRules()
	}
	return v.goTo("/skip")
}

func (v *visit) pause() error {
	if _, err := v.api.PausePool(v.ctx, &pb.PausePoolRequest{Pool: v.Get("pool"), Reason: v.Get("reason")}); err != nil {
		return v.refused(err).pools()
	}
	return v.goTo("/pools")
}

func (v *visit) resume() error {
	if _, err := v.api.ResumePool(v.ctx, &pb.ResumePoolRequest{Pool: v.Get("pool")}); err != nil {
		return v.refused(err).pools()
	}
	return v.goTo("/pools")
}

func (v *visit) manageMachine() error {
	if _, err := v.api.ManageMachine(v.ctx, &pb.ManageMachineRequest{Machine: v.Get("machine"), Action: v.Get("do")}); err != nil {
		return v.refused(err).pools()
	}
	return v.goTo("/pools")
}

func (v *visit) send() error {
	if _, err := v.api.SendCommand(v.ctx, &pb.SendCommandRequest{TaskId: v.r.PathValue("id"), Text: v.Get("text")}); err != nil {
		return v.refused(err).task()
	}
	return v.goTo("/tasks/" + url.PathEscape(v.r.PathValue("id")))
}
