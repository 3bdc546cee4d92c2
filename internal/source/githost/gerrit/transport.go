package gerrit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// placeholderHost stands in the URLs that LUCI's client makes. The transport replaces it, so it is never looked up.
	placeholderHost = "gerrit.invalid"
	// jsonPrefix begins each JSON answer, so that a browser cannot run it as a script.
	jsonPrefix = ")]}'"
	// maxRefusalBytes is how much of a refusal's text goes into an error.
	maxRefusalBytes = 500
)

// transport makes up for what LUCI's client lacks. That client knows only HTTPS at the top of a host, does not sign
// in, and drops the status, the headers and mostly the text of a refusal.
type transport struct {
	// base is the URL below which the API serves callers who have signed in.
	base     string
	user     string
	password githost.TokenSource
	client   *http.Client
}

// refusalKey finds, in a request's context, where to put the answer if it is a refusal.
type refusalKey struct{}

// refusal is an answer that is no success.
type refusal struct {
	response *http.Response
	text     string
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	signed, err := http.NewRequestWithContext(request.Context(), request.Method, t.base+request.URL.RequestURI(), request.Body)
	if err != nil {
		return nil, err
	}
	signed.Header, signed.ContentLength, signed.GetBody = request.Header.Clone(), request.ContentLength, request.GetBody
	signed.Header.Set("Accept", "application/json")
	signed.SetBasicAuth(t.user, t.password())
	response, err := t.client.Do(signed)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the status says enough without it
	if into, found := request.Context().Value(refusalKey{}).(*refusal); found {
		*into = refusal{response, strings.Join(strings.Fields(strings.ToValidUTF8(string(text), "")), " ")}
	}
	return nil, errors.New(response.Status)
}

// attempt makes one call, and classifies its error. doing completes "cannot", as in "read change 7".
func (h *Host) attempt(ctx context.Context, doing string, call func(context.Context) error) error {
	var refused refusal
	err := call(context.WithValue(ctx, refusalKey{}, &refused))
	switch {
	case err == nil:
		return nil
	case refused.response != nil:
		err = fmt.Errorf("Gerrit answered %s: %s", refused.response.Status, refused.text) //nolint:staticcheck // Gerrit is a name
	default:
		err = errors.New(strings.ReplaceAll(err.Error(), "https://"+placeholderHost, h.options.URL+"/a"))
	}
	return githost.Classify(refused.response, fmt.Errorf("cannot %s: %w", doing, err))
}

// get reads a part of the API that LUCI's client does not cover. answer is a pointer.
func (h *Host) get(ctx context.Context, doing, path string, answer any) error {
	return h.call(ctx, doing, http.MethodGet, path, nil, answer)
}

// call is like get, with any method and a body of JSON.
func (h *Host) call(ctx context.Context, doing, method, path string, body []byte, answer any) error {
	return h.attempt(ctx, doing, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, method, "https://"+placeholderHost+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		if body != nil {
			request.Header.Set("Content-Type", "application/json")
		}
		response, err := h.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		data, found := bytes.CutPrefix(data, []byte(jsonPrefix))
		if !found {
			return errors.New("the answer is not from Gerrit's API, so check url")
		}
		return json.Unmarshal(data, answer)
	})
}

// projectPath returns the path of the project in the API.
func (h *Host) projectPath() string { return "/projects/" + url.PathEscape(h.options.Repository) }
