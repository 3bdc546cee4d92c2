package gitlab

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// signingTokenPrefix begins each signing token that GitLab makes.
const signingTokenPrefix = "whsec_"

// ParseHook takes a secret that begins with "whsec_" as the webhook's signing token, and any other as its secret
// token, which GitLab sends as it is.
func (*Host) ParseHook(secret string, header http.Header, body []byte) (githost.Hint, error) {
	if !madeWith(secret, header, body) {
		return githost.Hint{}, githost.ErrBadSignature
	}
	// The library's types for events fail on fields whose format differs between GitLab's versions, such as times.
	type numbered struct {
		IID githost.Number `json:"iid"`
	}
	var event struct {
		Kind         string   `json:"object_kind"`
		Object       numbered `json:"object_attributes"`
		MergeRequest numbered `json:"merge_request"`
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return githost.Hint{}, fmt.Errorf("read GitLab's event: %w", err)
	}
	switch event.Kind {
	case "push", "tag_push":
		return githost.Hint{Refs: true}, nil
	case "merge_request":
		return githost.Hint{Refs: true, Change: event.Object.IID}, nil
	case "note":
		return githost.Hint{Change: event.MergeRequest.IID}, nil
	}
	return githost.Hint{}, nil
}

func madeWith(secret string, header http.Header, body []byte) bool {
	if !strings.HasPrefix(secret, signingTokenPrefix) {
		return secret != "" && subtle.ConstantTimeCompare([]byte(header.Get("X-Gitlab-Token")), []byte(secret)) == 1
	}
	verifier, err := standardwebhooks.NewWebhook(secret)
	return err == nil && secret != signingTokenPrefix && verifier.Verify(body, header) == nil
}
