package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/scheduler/scheduler/db"
)

// Webhook is a URL that receives events, signed as the Standard Webhooks specification describes.
type Webhook struct {
	URL    string
	Signer *standardwebhooks.Webhook
	Route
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

func (o *Outbox) addWebhooks() {
	for _, w := range o.Webhooks {
		q := &queue{log: o.Log, deliver: func(ctx context.Context, id string, notice *db.Notice) error { return o.call(ctx, w, id, notice) }}
		if u, err := url.Parse(w.URL); err == nil {
			q.log = o.Log.With("webhook", u.Host)
		}
		o.subscribe(Receiver(w.target()), w.Route, q)
	}
}

func (o *Outbox) call(ctx context.Context, w Webhook, id string, notice *db.Notice) error {
	body := []byte(notice.Body)
	if p := new(payload); json.Unmarshal(body, p) == nil && o.complete(ctx, p) {
		body = []byte(marshal(p))
	}
	sent := time.Now()
	signature, err := w.Signer.Sign(id, sent, body)
	if err == nil {
		err = send(ctx, o.client, http.MethodPost, w.URL, http.Header{
			"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(sent.Unix(), 10)}, "Webhook-Signature": {signature},
		}, body)
	}
	return err
}
