package gitea

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// ParseHook implements githost.Host. Forgejo sends Gitea's headers beside its own.
func (h *Host) ParseHook(secret string, header http.Header, body []byte) (githost.Hint, error) {
	signed, err := sdk.VerifyWebhookSignature(secret, cmp.Or(header.Get("X-Gitea-Signature"), header.Get("X-Forgejo-Signature")), body)
	if secret == "" || err != nil || !signed {
		return githost.Hint{}, githost.ErrBadSignature
	}
	var event struct {
		Repository struct {
			FullName string `json:"full_name"`
		} `json:"repository"`
		Pull struct {
			Number githost.Number `json:"number"`
		} `json:"pull_request"`
		Issue struct {
			Number githost.Number `json:"number"`
		} `json:"issue"`
		IsPull bool   `json:"is_pull"`
		Action string `json:"action"`
		Ref    string `json:"ref"`
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return githost.Hint{}, fmt.Errorf("the webhook's content type must be application/json: %w", err)
	}
	if !strings.EqualFold(event.Repository.FullName, h.options.Repository) {
		return githost.Hint{}, nil
	}
	hint := githost.Hint{Change: event.Pull.Number}
	hint.Refs = event.Ref != "" || hint.Change != 0 && (event.Action == "opened" || event.Action == "synchronized")
	if event.IsPull {
		hint.Change = event.Issue.Number
	}
	return hint, nil
}
