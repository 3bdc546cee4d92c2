package githost

import (
	"net/http"
	"strings"
	"time"
)

const (
	callTimeout  = 20 * time.Second
	maxRedirects = 3
)

// NewHTTPClient returns the client that a host's library should use. transport is nil for the default.
//
// It follows a redirect only within the same scheme, host and port, because a request carries the token. Nor does it
// follow one that turns a write into a GET, which would seem to succeed. Such a redirect is returned as the response.
func NewHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		first := via[0]
		sameOrigin := next.URL.Scheme == first.URL.Scheme && strings.EqualFold(next.URL.Host, first.URL.Host)
		if !sameOrigin || next.Method != first.Method || len(via) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}
