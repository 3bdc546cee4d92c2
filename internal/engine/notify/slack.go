package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
)

// slackInterval is the time that Slack asks for between two messages to one webhook.
const slackInterval = time.Second

// Slack is a channel that receives events through one of Slack's incoming webhooks.
type Slack struct {
	// Name stands for the channel in logs and in the store, so waiting messages survive a change of the URL.
	Name string
	// URL is a secret, since whoever knows it can post to the channel.
	URL string
	Route
}

func (o *Outbox) addSlack() {
	// Several routes may lead to one webhook, and then share its allowance.
	limiters := map[string]*rate.Limiter{}
	for _, s := range o.Slack {
		if limiters[s.URL] == nil {
			limiters[s.URL] = rate.NewLimiter(rate.Every(slackInterval), 1)
		}
		limiter := limiters[s.URL]
		o.subscribe(Receiver("slack "+s.Name), s.Route, &queue{
			log: o.Log.With("slack", s.Name),
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error {
				return o.postToSlack(ctx, s, limiter, notice)
			},
		})
	}
}

func (o *Outbox) postToSlack(ctx context.Context, s Slack, limiter *rate.Limiter, notice *db.Notice) error {
	var p payload
	if err := json.Unmarshal([]byte(notice.Body), &p); err != nil {
		return retry.Permanent(fmt.Errorf("read the stored event: %w", err))
	}
	o.complete(ctx, &p)
	// The wait comes after git has answered, or else a slow answer could bring two messages close together.
	if !retry.Sleep(ctx, limiter.Reserve().Delay()) {
		return ctx.Err()
	}
	err := s.post(ctx, o.client, marshal(slackMessageOf(p)))
	if answer, _ := errors.AsType[responseError](err); answer.blamesRequest {
		// Slack's manual says not to repeat such a request. The webhook is gone, or may not post to its channel.
		return retry.Permanent(err)
	}
	return err
}

// Check asks Slack whether the webhook exists, without posting anything. It sends a message that has no text, which
// Slack refuses in another way than it refuses a wrong URL.
func (s Slack) Check(ctx context.Context) error {
	client := newClient(nil)
	defer client.CloseIdleConnections()
	err := s.post(ctx, client, "{}")
	if err == nil {
		return errors.New("it has accepted a message without text, which Slack's incoming webhooks do not")
	}
	answer, _ := errors.AsType[responseError](err)
	if slices.Contains([]string{"no_text", "invalid_payload", "missing_text_or_fallback_or_attachments"}, answer.body) {
		return nil
	}
	return err
}

// slackErrorCode matches Slack's own answers, such as "channel_is_archived".
var slackErrorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// post sends a message. Its errors hold nothing of the URL's path. A proxy's error page may repeat the path, and so may
// the error for a redirect or an answer that cannot be parsed.
func (s Slack) post(ctx context.Context, client *http.Client, message string) error {
	err := send(ctx, client, http.MethodPost, s.URL, http.Header{}, []byte(message))
	if answer, answered := errors.AsType[responseError](err); answered {
		answer.body = slackErrorCode.FindString(strings.TrimSpace(answer.body))
		return answer
	}
	u, parseErr := url.Parse(s.URL)
	if err == nil || parseErr != nil {
		return err
	}
	text := err.Error()
	for _, part := range strings.FieldsFunc(u.RequestURI(), func(r rune) bool { return strings.ContainsRune("/?&=", r) }) {
		text = strings.ReplaceAll(text, part, "***")
	}
	return errors.New(text)
}
