package server

import (
	"errors"
	"io"
	"net/http"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// HostHook takes the webhooks of one repository's git host.
type HostHook struct {
	// Kind is the end of the path that the host calls, such as "github".
	Kind string
	// Take checks a request's signature, and acts on it without waiting. Its errors are those of githost.Host.ParseHook.
	Take func(header http.Header, body []byte) error
}

// serveHostHook offers a request to every repository of its kind, because a GitHub App has one webhook for all of them.
func (s *Server) serveHostHook(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, "the request is too large or incomplete; polling will find what it says", http.StatusRequestEntityTooLarge)
		return
	}
	code, message := http.StatusNotFound, "no repository has this kind of git host and a webhook_secret"
	for _, hook := range s.HostHooks {
		if hook.Kind != r.PathValue("host") {
			continue
		}
		err := hook.Take(r.Header, body)
		switch {
		case err == nil:
			code, message = http.StatusAccepted, "accepted"
		case code == http.StatusAccepted:
		case !errors.Is(err, githost.ErrBadSignature):
			code, message = http.StatusBadRequest, err.Error()
		case code == http.StatusNotFound:
			code, message = http.StatusUnauthorized, err.Error()
		}
	}
	if code == http.StatusUnauthorized {
		// Gerrit sends its secret as a password, and only once it has been asked for one.
		w.Header().Set("WWW-Authenticate", `Basic realm="webhook"`)
	}
	http.Error(w, message, code)
}
