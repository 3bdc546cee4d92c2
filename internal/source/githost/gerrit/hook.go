package gerrit

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// ParseHook reads an event from Gerrit's plugin "webhooks". That plugin cannot sign, so the secret comes as the password
// of basic authentication, which the plugin takes from its URL.
func (h *Host) ParseHook(secret string, header http.Header, body []byte) (githost.Hint, error) {
	_, password, _ := (&http.Request{Header: header}).BasicAuth()
	if secret == "" || subtle.ConstantTimeCompare([]byte(password), []byte(secret)) != 1 {
		return githost.Hint{}, githost.ErrBadSignature
	}
	var event struct {
		Type   string `json:"type"`
		Change struct {
			Project string         `json:"project"`
			Number  githost.Number `json:"number"`
		} `json:"change"`
		RefUpdate struct {
			Project string `json:"project"`
			Ref     string `json:"refName"`
		} `json:"refUpdate"`
	}
	if err := json.Unmarshal(body, &event); err != nil {
		return githost.Hint{}, fmt.Errorf("read Gerrit's event: %w", err)
	}
	// Projects inherit their webhooks, so the event can be about another.
	switch h.options.Repository {
	case event.Change.Project:
		return githost.Hint{Change: event.Change.Number, Refs: event.Type == "patchset-created" || event.Type == "change-merged"}, nil
	case event.RefUpdate.Project:
		// Each message and vote moves its change's ref "meta".
		return githost.Hint{Refs: !strings.HasPrefix(event.RefUpdate.Ref, "refs/changes/")}, nil
	}
	return githost.Hint{}, nil
}
