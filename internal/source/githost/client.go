package githost

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// CallTimeout limits one call to a host.
	CallTimeout  = 20 * time.Second
	maxRedirects = 3
)

var errRedirect = errors.New("the redirect is not followed")

// NewHTTPClient returns the client that a host's library should use. transport is nil for the default.
//
// It follows a redirect only within the same scheme, host and port, because a request carries the token.
func NewHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, Timeout: CallTimeout, CheckRedirect: checkRedirect}
}

func checkRedirect(next *http.Request, via []*http.Request) (err error) {
	first := via[0]
	if next.URL.Scheme != first.URL.Scheme || !strings.EqualFold(next.URL.Host, first.URL.Host) {
		return fmt.Errorf("%w, since it leaves %s", errRedirect, first.URL.Host)
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("%w, since %d came before it", errRedirect, maxRedirects)
	}
	// After a 301 or a 302, net/http turns a write into a GET, which would seem to succeed.
	if next.Method != first.Method && first.GetBody != nil {
		next.Header.Set("Content-Type", first.Header.Get("Content-Type"))
		next.ContentLength, next.GetBody = first.ContentLength, first.GetBody
		next.Body, err = first.GetBody()
	}
	next.Method = first.Method
	return err
}

// TokenSource returns the token for the next call. It is safe for concurrent use.
type TokenSource func() string

// NewTokenSource reads a token for each call, so that a renewed one takes effect without a reload. Only the first
// reading must succeed. After that, a token that cannot be read, as while its file is being replaced, stays as it was.
func NewTokenSource(read func() (string, error)) (TokenSource, error) {
	last, err := read()
	if err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	return func() string {
		mutex.Lock()
		defer mutex.Unlock()
		if token, err := read(); err == nil {
			last = token
		}
		return strings.TrimSpace(last)
	}, nil
}
