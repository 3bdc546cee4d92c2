package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/types"
)

// EventType is a kind of event.
type EventType string

// The events that a webhook can receive.
const (
	JobFailing       EventType = "job.failing"
	JobFixed         EventType = "job.fixed"
	CulpritFound     EventType = "culprit.found"
	TryFinished      EventType = "try.finished"
	OutageBegan      EventType = "outage.began"
	OutageEnded      EventType = "outage.ended"
	CulpritRetracted EventType = "culprit.retracted"
	FlakinessFound   EventType = "flakiness.found"
	MeasureStepped   EventType = "measure.stepped"
)

// EventTypes lists every kind of event.
func EventTypes() []EventType {
	return []EventType{JobFailing, JobFixed, CulpritFound, TryFinished, CulpritRetracted, FlakinessFound, OutageBegan, OutageEnded, MeasureStepped}
}

// Event is something that has happened. CulpritFound has a Culprit and its Evidence, which is a task that failed
// there. OutageBegan and OutageEnded have an Outage. MeasureStepped has a Step. The other kinds have a Job.
type Event struct {
	Type     EventType
	Repo     types.Repo
	Branch   string
	Job      *types.Job
	Culprit  *planner.Culprit
	Evidence types.TaskID
	Outage   *planner.Outage
	Step     *measure.Step
	// Shift is set for FlakinessFound. CulpritRetracted has the Culprit's task, kind and last commit.
	Shift *planner.Shift
}

// Webhook is a URL that receives events, signed as the Standard Webhooks specification describes.
type Webhook struct {
	URL    string
	Signer *standardwebhooks.Webhook
	// Events are the kinds that it wants. If it is empty, it wants all.
	Events []EventType
}

// NewSigner makes a signer from a secret. In the specification's form, that is "whsec_" followed by the key in
// base64. Any other text is used as the key itself.
func NewSigner(secret string) (*standardwebhooks.Webhook, error) {
	if strings.HasPrefix(secret, "whsec_") {
		return standardwebhooks.NewWebhook(secret)
	}
	return standardwebhooks.NewWebhookRaw([]byte(secret))
}

// target identifies the webhook in the store. It is a hash, because the URL may hold a secret.
func (w Webhook) target() string { return fmt.Sprintf("webhook %.8x", sha256.Sum256([]byte(w.URL))) }

// payload is a webhook's body. Receivers rely on its field names, so fields may be added but not changed.
type payload struct {
	Type      EventType `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      struct {
		Summary string          `json:"summary"`
		URL     string          `json:"url"`
		Repo    types.Repo      `json:"repo"`
		Branch  string          `json:"branch,omitempty"`
		Job     *jobJSON        `json:"job,omitempty"`
		Culprit *culpritJSON    `json:"culprit,omitempty"`
		Outage  *planner.Outage `json:"outage,omitempty"`
		Shift   *planner.Shift  `json:"shift,omitempty"`
		Step    *stepJSON       `json:"step,omitempty"`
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

// Announce returns an event's notices, one for each webhook that wants it.
func (o *Outbox) Announce(e Event) (notices []*db.Notice) {
	p := payload{Type: e.Type, Timestamp: time.Now().UTC().Truncate(time.Microsecond)}
	p.Data.Repo, p.Data.Branch, p.Data.Outage = e.Repo, e.Branch, e.Outage
	if j := e.Job; j != nil {
		p.Data.Job = &jobJSON{ID: j.ID, Name: j.Name, Commit: j.Commit, Ref: j.Patch.Ref, Status: j.Status, Detail: j.Detail, RequestedBy: j.RequestedBy}
		p.Data.URL = o.BaseURL + "/jobs/" + url.PathEscape(string(j.ID))
	}
	switch e.Type {
	case JobFailing:
		p.Data.Summary = fmt.Sprintf("%s fails on %s at %s", e.Job.Name, e.Branch, e.Job.Commit.Short())
	case JobFixed:
		p.Data.Summary = fmt.Sprintf("%s passes again on %s at %s", e.Job.Name, e.Branch, e.Job.Commit.Short())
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
	for _, w := range o.Webhooks {
		if len(w.Events) == 0 || slices.Contains(w.Events, e.Type) {
			notices = append(notices, &db.Notice{Target: w.target(), Body: marshal(p), Created: p.Timestamp})
		}
	}
	return notices
}

func (o *Outbox) commitURL(repo types.Repo, commit types.CommitID) string {
	return o.BaseURL + "/commits/" + string(commit) + "?repo=" + url.QueryEscape(string(repo))
}

func (o *Outbox) addWebhooks() {
	for _, w := range o.Webhooks {
		q := &queue{log: o.Log, deliver: func(ctx context.Context, id string, notice *db.Notice) error { return o.call(ctx, w, id, notice) }}
		if u, err := url.Parse(w.URL); err == nil {
			q.log = o.Log.With("webhook", u.Host)
		}
		o.queues[w.target()] = q
	}
}

func (o *Outbox) call(ctx context.Context, w Webhook, id string, notice *db.Notice) error {
	body := []byte(notice.Body)
	// The culprit's author and message are added only now, because the loop that created the notice must not wait for them.
	if p := (payload{}); json.Unmarshal(body, &p) == nil && p.Data.Culprit != nil {
		c := p.Data.Culprit
		d := o.Describe(ctx, c.Repo, c.Commits[len(c.Commits)-1])
		c.Subject, c.Author, c.Email = d.Subject, d.Author, d.Email
		if o.Message != nil && c.TaskID != "" {
			c.Message = o.Message(ctx, c.TaskID, c.Tests)
		}
		body = []byte(marshal(p))
	} else if s := p.Data.Step; s != nil {
		d := o.Describe(ctx, s.Repo, s.Commit())
		s.Subject, s.Author, s.Email = d.Subject, d.Author, d.Email
		body = []byte(marshal(p))
	}
	sent := time.Now()
	signature, err := w.Signer.Sign(id, sent, body)
	if err == nil {
		_, err = send(ctx, o.client, http.MethodPost, w.URL, http.Header{
			"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(sent.Unix(), 10)}, "Webhook-Signature": {signature},
		}, body)
	}
	return err
}
