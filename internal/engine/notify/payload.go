package notify

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// payload is a webhook's body, and what a Slack message is made from. Receivers rely on its field names, so fields may
// be added but not changed.
type payload struct {
	Type      EventType `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      struct {
		Summary string          `json:"summary"`
		URL     string          `json:"url"`
		Repo    types.Repo      `json:"repo"`
		RepoURL string          `json:"repo_url,omitempty"`
		Branch  string          `json:"branch,omitempty"`
		Tag     string          `json:"tag,omitempty"`
		Job     *jobJSON        `json:"job,omitempty"`
		Culprit *culpritJSON    `json:"culprit,omitempty"`
		Outage  *planner.Outage `json:"outage,omitempty"`
		Shift   *planner.Shift  `json:"shift,omitempty"`
		Step    *stepJSON       `json:"step,omitempty"`
		Change  *changeJSON     `json:"change,omitempty"`
		Revert  *revertJSON     `json:"revert,omitempty"`
	} `json:"data"`
}

type jobJSON struct {
	ID          types.JobID     `json:"id"`
	Name        types.JobName   `json:"name"`
	Commit      types.CommitID  `json:"commit"`
	Ref         types.Ref       `json:"ref,omitempty"`
	Status      types.JobStatus `json:"status"`
	Detail      string          `json:"detail,omitempty"`
	RequestedBy types.Actor     `json:"requested_by,omitempty"`
	AlsoFailsAt types.CommitID  `json:"also_fails_at,omitempty"`
}

type culpritJSON struct {
	planner.Culprit
	TaskID  types.TaskID `json:"task_id"`
	Subject string       `json:"subject"`
	Author  string       `json:"author"`
	Email   string       `json:"email"`
	// Message is the first test's own account of its failure.
	Message string `json:"message,omitempty"`
}

type stepJSON struct {
	measure.Step
	Subject string `json:"subject"`
	Author  string `json:"author"`
	Email   string `json:"email"`
}

// payloadOf words an event.
func (o *Outbox) payloadOf(e Event) payload {
	p := payload{Type: e.Type, Timestamp: time.Now().UTC().Truncate(time.Microsecond)}
	p.Data.Repo, p.Data.Branch, p.Data.Outage = e.Repo, e.Branch, e.Outage
	p.Data.Summary, p.Data.URL = e.Summary, o.BaseURL+cmp.Or(e.Page, "/")
	p.Data.RepoURL = o.MovedTo[e.Repo]
	place := "on " + e.Branch
	if j := e.Job; j != nil {
		if j.Kind == types.JobTag {
			p.Data.Tag = spec.TagName(j.Refs.Tag)
			place = "for the tag " + p.Data.Tag
		}
		p.Data.Job = &jobJSON{ID: j.ID, Name: j.Name, Commit: j.Commit, Ref: j.Patch.Ref, Status: j.Status, Detail: j.Detail, RequestedBy: j.RequestedBy, AlsoFailsAt: j.AlsoFailsAt}
		p.Data.URL = o.BaseURL + cmp.Or(e.Page, "/jobs/"+url.PathEscape(string(j.ID)))
	}
	if e.Revert != nil {
		p.Data.Revert = revertOf(e.Revert)
	}
	if e.Change != nil {
		p.Data.Change = changeOf(e.Change)
	}
	switch e.Type {
	case JobFailing:
		p.Data.Summary = fmt.Sprintf("%s fails %s at %s", e.Job.Name, place, e.Job.Commit.Short())
	case JobFixed:
		p.Data.Summary = fmt.Sprintf("%s passes again %s at %s", e.Job.Name, place, e.Job.Commit.Short())
	case TryFinished:
		p.Data.Summary = fmt.Sprintf("%s ended as %s for %s at %s", e.Job.Name, e.Job.Status, e.Job.Patch.Ref, e.Job.Commit.Short())
	case OutageBegan:
		p.Data.Summary, p.Data.URL = e.Outage.Headline(), o.BaseURL+"/tasks/"+url.PathEscape(string(e.Outage.Evidence))
	case OutageEnded:
		p.Data.Summary, p.Data.URL = fmt.Sprintf("the outage of %s is over", e.Outage.Task), o.BaseURL+"/?repo="+url.QueryEscape(string(e.Repo))
	case CulpritRetracted:
		p.Data.Summary = fmt.Sprintf("%s was not broken by commit %s after all", e.Culprit.Task, e.Culprit.Last().Short())
		p.Data.Culprit, p.Data.URL = &culpritJSON{Culprit: *e.Culprit}, o.commitURL(e.Repo, e.Culprit.Last())
	case FlakinessFound:
		p.Data.Summary, p.Data.Shift, p.Data.URL = e.Shift.Headline(), e.Shift, o.commitURL(e.Repo, e.Shift.Last())
	case FlakinessRetracted:
		p.Data.Summary = fmt.Sprintf("%s did not become flaky with commit %s after all", e.Shift.Task, e.Shift.Last().Short())
		p.Data.Shift, p.Data.URL = e.Shift, o.commitURL(e.Repo, e.Shift.Last())
	case MeasureStepped:
		p.Data.Summary, p.Data.Step = e.Step.Headline(), &stepJSON{Step: *e.Step}
		p.Data.URL = o.BaseURL + "/measures?" + url.Values{"repo": {string(e.Repo)}, "task": {string(e.Step.Task)}, "name": {string(e.Step.Measure)}}.Encode()
	case CulpritFound:
		p.Data.Summary, p.Data.Culprit = e.Culprit.Headline(), &culpritJSON{Culprit: *e.Culprit, TaskID: e.Evidence}
		p.Data.URL = o.BaseURL + "/tasks/" + url.PathEscape(string(e.Evidence))
	}
	if j := e.Job; j != nil && j.Status == types.JobFailure && j.Detail != "" {
		p.Data.Summary += ": " + j.Detail
	}
	return p
}

func (o *Outbox) commitURL(repo types.Repo, commit types.CommitID) string {
	return o.BaseURL + "/commits/" + string(commit) + "?repo=" + url.QueryEscape(string(repo))
}

// complete adds a commit's subject and author, and a test's message. It reports whether the payload has a place for
// them. This is left until the delivery, because the loop that creates a notice must not wait for git or for a disk.
func (o *Outbox) complete(ctx context.Context, p *payload) bool {
	if c := p.Data.Culprit; c != nil {
		d := o.Describe(ctx, c.Repo, c.Last())
		c.Subject, c.Author, c.Email = d.Subject, d.Author, d.Email
		if o.Message != nil && c.TaskID != "" {
			c.Message = o.Message(ctx, c.TaskID, c.Tests)
		}
	}
	if s := p.Data.Step; s != nil {
		d := o.Describe(ctx, s.Repo, s.Commit())
		s.Subject, s.Author, s.Email = d.Subject, d.Author, d.Email
	}
	return p.Data.Culprit != nil || p.Data.Step != nil
}
