package github

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strings"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// event has the fields that we read, of all kinds of event. The header that names the kind is not signed, so the
// fields alone decide.
type event struct {
	Action      string          `json:"action"`
	Ref         string          `json:"ref"`
	Repository  repositoryName  `json:"repository"`
	Sender      *gh.User        `json:"sender"`
	PullRequest *gh.PullRequest `json:"pull_request"`
	Issue       *gh.Issue       `json:"issue"`
	CheckRun    *gh.CheckRun    `json:"check_run"`
	CheckSuite  *gh.CheckSuite  `json:"check_suite"`
}

type repositoryName struct {
	FullName string `json:"full_name"`
}

// ParseHook implements githost.Host.
func (h *Host) ParseHook(secret string, header http.Header, body []byte) (githost.Hint, error) {
	// With an empty secret, the library would accept a request without a signature.
	contentType, _, err := mime.ParseMediaType(header.Get("Content-Type"))
	if secret == "" || err != nil {
		return githost.Hint{}, githost.ErrBadSignature
	}
	payload, err := gh.ValidatePayloadFromBody(contentType, bytes.NewReader(body), header.Get(gh.SHA256SignatureHeader), []byte(secret))
	if err != nil {
		return githost.Hint{}, githost.ErrBadSignature
	}
	var e event
	if err := json.Unmarshal(payload, &e); err != nil {
		return githost.Hint{}, fmt.Errorf("read the webhook's event: %w", err)
	}
	// An App has one webhook for all its repositories.
	if !strings.EqualFold(e.Repository.FullName, h.options.Repository) {
		return githost.Hint{}, nil
	}
	hint := githost.Hint{Change: githost.Number(e.PullRequest.GetNumber()), Rerun: h.rerunOf(e)}
	hint.Refs = e.Ref != "" || hint.Change != 0 && (e.Action == "opened" || e.Action == "synchronize")
	if e.Issue != nil && e.Issue.IsPullRequest() {
		hint.Change = githost.Number(e.Issue.GetNumber())
	}
	return hint, nil
}

func (h *Host) rerunOf(e event) *githost.Rerun {
	by := githost.User(e.Sender.GetLogin())
	switch {
	case e.Action != "rerequested" || h.app == nil:
		return nil
	case e.CheckRun.GetApp().GetID() == h.options.AppID:
		return &githost.Rerun{Commit: types.CommitID(e.CheckRun.GetHeadSHA()), Context: e.CheckRun.GetName(), Token: e.CheckRun.GetExternalID(), By: by}
	case e.CheckSuite.GetApp().GetID() == h.options.AppID:
		rerun := &githost.Rerun{Commit: types.CommitID(e.CheckSuite.GetHeadSHA()), By: by}
		if pulls := e.CheckSuite.PullRequests; len(pulls) > 0 {
			rerun.Token = string(githost.PullRef(githost.Number(pulls[0].GetNumber())))
		}
		return rerun
	}
	return nil
}
